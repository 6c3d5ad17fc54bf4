"""PostgreSQL: few round trips, and no reliance on state outside a transaction, for PgBouncer's sake."""

import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from hashlib import blake2b
from typing import Any, Literal

import orjson
import psycopg
from psycopg.abc import RV, PQGen
from psycopg.pq import TransactionStatus
from sqlalchemy import URL, Connection, CursorResult, Executable, create_engine, event

from polyarm.errors import PolyarmError
from polyarm.storage.failures import DataRefusedError, StatementRefusedError
from polyarm.storage.session import Backend, Clock, Lookup, Prefetch, Query, Row, Session, Upsert
from polyarm.storage.tables import VERSION_TABLE

type Statement = tuple[str, list[str]]  # SQL, and its parameters

MIGRATION_LOCK = int.from_bytes(b"polyarm")
ALIAS_LOCK = MIGRATION_LOCK + 1

CONNECTION_DEFAULTS = {
    "application_name": "polyarm",
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}

# How long the server may be silent. Within a transaction that is longer than it lets us wait for a lock.
# Before one it has nothing to wait for, and the request still has time for a second connection.
SILENCE_IN_TRANSACTION_SECONDS = 5
SILENCE_BEFORE_TRANSACTION_SECONDS = 2

# SQLSTATE classes: the connection, a read-only or ended transaction, a deadlock, resources, a lock,
# the operator, and the system.
OUTAGES = ("08", "25", "40", "53", "55", "57", "58")
REFUSED_STATEMENTS = ("0A", "3F", "42")

# With fewer digits, the server rounds the floats that it sends. JIT is off because a lookup in a large log
# seems costly enough to compile, which takes a hundred times as long as running it.
_SETTINGS = "SET LOCAL extra_float_digits = 3; SET LOCAL jit = off"
_REVISION_AND_TIME = "max(version_num), (date_part('epoch', clock_timestamp()) * 1000000)::bigint"

# A frozen process must lose its locks before those who wait for them give up, whether it stopped between
# statements (the first timeout) or while reading a large result (the second). Behind a pooler each
# transaction may get another server connection, so each asks which statements are prepared there.
BEGIN_WRITING = f"""
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '3s';
SET LOCAL tcp_user_timeout = '3s';
SET LOCAL lock_timeout = '4s';
{_SETTINGS};
SELECT {_REVISION_AND_TIME},
    (SELECT coalesce(string_agg(name, ' '), '') FROM pg_prepared_statement()),
    CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
FROM {VERSION_TABLE}
"""
# The lock comes before the snapshot, or a read that waited for a migration would see the revision before it.
BEGIN_READING = f"""
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL idle_in_transaction_session_timeout = '10s';
SET LOCAL statement_timeout = '{SILENCE_IN_TRANSACTION_SECONDS}s';
{_SETTINGS};
LOCK {VERSION_TABLE} IN ACCESS SHARE MODE;
SELECT {_REVISION_AND_TIME} FROM {VERSION_TABLE}
"""
BEGIN_MIGRATING = f"""
BEGIN ISOLATION LEVEL READ COMMITTED;
{_SETTINGS};
SELECT pg_advisory_xact_lock({MIGRATION_LOCK})
"""
_LOCKS = {None: "", "wait": "FOR NO KEY UPDATE", "if free": "FOR NO KEY UPDATE SKIP LOCKED"}


class ImpatientConnection(psycopg.Connection[Row]):
    """A connection that gives up on a silent server.

    TCP's own timeouts cannot do that, since a stopped backend or a stalled proxy still acknowledges packets.
    """

    patient = False

    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        if not self.patient:
            idle = self.pgconn.transaction_status == TransactionStatus.IDLE
            timeout = SILENCE_BEFORE_TRANSACTION_SECONDS if idle else SILENCE_IN_TRANSACTION_SECONDS
        try:
            return super().wait(gen, interval, timeout)
        except psycopg.errors._WaitTimeout:
            self.close()
            raise psycopg.OperationalError(
                f"no answer in {timeout} seconds; dropped the connection"
            ) from None


class Postgres(Backend):
    def __init__(self, url: URL, clock: Clock | None, **engine_options: Any) -> None:
        url = url.set(drivername="postgresql+psycopg", query={**CONNECTION_DEFAULTS, **url.query})
        self.engine = create_engine(url, pool_pre_ping=True, **engine_options)
        event.listen(self.engine, "do_connect", _open_connection)
        self._clock = clock

    def connect(self) -> Session:
        return PostgresSession(self.engine.connect(), self._clock)

    def refusal(self, error: BaseException) -> type[PolyarmError] | None:
        state = error.sqlstate if isinstance(error, psycopg.Error) else None
        if state is None:  # the driver's own
            return DataRefusedError if isinstance(error, psycopg.DataError) else None
        if state.startswith(OUTAGES):
            return None
        return StatementRefusedError if state.startswith(REFUSED_STATEMENTS) else DataRefusedError


def _open_connection(_: object, __: object, arguments: list[str], options: dict[str, Any]) -> object:
    if "," in options.get("host", ""):  # or libpq would settle for the first that answers, even a standby
        options.setdefault("target_session_attrs", "read-write")
    # ClientCursor sends each statement as one message and prepares nothing. So the server is never left
    # waiting for half a statement, and keeps no look-up's plan that was made while a table was nearly empty.
    options |= {"cursor_factory": psycopg.ClientCursor, "prepare_threshold": None, "client_encoding": "utf8"}
    return ImpatientConnection.connect(*arguments, **options)


def _as_json(rows: Sequence[Row]) -> str:
    return orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _fields(types: Iterable[str]) -> list[str]:
    return [f"(given ->> {position})::{kind}" for position, kind in enumerate(types)]


@cache
def _lookup_sql(lookup: Lookup) -> str:
    fields = iter(_fields(lookup.types))
    sql = re.sub(r"\?", lambda _: next(fields), lookup.sql)
    # OFFSET 0 keeps the planner from trading the index look-ups for a scan.
    ending = f"OFFSET 0 {_LOCKS[lookup.lock]}"
    return f"SELECT found.* FROM jsonb_array_elements(%s) given, LATERAL ({sql} {ending}) found"


@cache
def _without_waiting(lookup: Lookup) -> Lookup:
    return replace(lookup, lock=lookup.lock and "if free")


def _statement(lookup: Lookup, wanted: Sequence[Row]) -> Statement:
    return _lookup_sql(lookup), [_as_json(wanted)]


@cache
def _upsert_sql(upserts: tuple[Upsert, ...]) -> tuple[str, str]:
    """One statement for all these upserts, with a name to prepare it under that follows from its text."""
    steps = []
    for position, upsert in enumerate(upserts, 1):
        types = [str(column.type).replace("DOUBLE", "float8") for column in upsert.columns]
        source = f"SELECT {', '.join(_fields(types))} FROM jsonb_array_elements(${position}) given"
        steps.append(f"step_{position} AS ({upsert.sql(source)})")
    sql = f"WITH {', '.join(steps)} SELECT"
    return f"polyarm_{blake2b(sql.encode(), digest_size=8).hexdigest()}", sql


class PostgresSession(Session):
    """A session that sends rows as one JSON parameter, much quicker than an array for each column."""

    def __init__(self, connection: Connection, clock: Clock | None) -> None:
        super().__init__(connection, clock)
        self._unsent: list[Statement] = []
        self._prefetched: dict[Lookup, tuple[Sequence[Row], list[Row]]] = {}  # what was wanted, and found

    def execute(self, statement: Executable, rows: list[dict[str, Any]] | None = None) -> CursorResult[Any]:
        self._prefetched.clear()
        self._send()
        return super().execute(statement, rows)

    def lookup(self, lookup: Lookup, wanted: Sequence[Row]) -> list[Row]:
        return self.lookup_together(Query(lookup, wanted))[0]

    def lookup_together(self, *queries: Query) -> list[list[Row]]:
        asked = [query for query in queries if query.wanted]
        prefetched = [self._prefetched.pop(query.lookup, ((), [])) for query in asked]
        if [wanted for wanted, _ in prefetched] == [query.wanted for query in asked]:
            answers = iter([rows for _, rows in prefetched])
        else:
            answers = iter(self._send(*(_statement(*query) for query in asked)))
        return [next(answers) if query.wanted else [] for query in queries]

    def upsert(self, changes: dict[Upsert, list[Row]]) -> None:
        if given := {upsert: _as_json(rows) for upsert, rows in changes.items() if rows}:
            self._prefetched.clear()
            # Planning this costs more than running it, and it has only one plan however the tables grow.
            name, sql = _upsert_sql(tuple(given))
            if name not in self._prepared:
                self._unsent.append((f"PREPARE {name} AS {sql}", []))
                self._prepared.append(name)
            self._unsent.append((f"EXECUTE {name}({', '.join(['%s'] * len(given))})", list(given.values())))

    def begin_reading(self) -> str | None:
        revision: str | None = self._begin(BEGIN_READING)[0][0]
        return revision

    def begin_writing(self, prefetch: Prefetch | None = None) -> str | None:
        # Only locks that are free go with the start, as a wait there could not be told from a silent server.
        asked = [query for query in prefetch() if query.wanted] if prefetch else []
        statements = [_statement(_without_waiting(query.lookup), query.wanted) for query in asked]
        try:
            began, *found = self._begin(BEGIN_WRITING, *statements)
        except psycopg.ProgrammingError:  # the look-ups may not fit another revision's tables
            if not asked:
                raise
            return self._begin_without_lock()
        revision: str | None = began[0]
        self._prepared: list[str] = began[2].split()
        if not asked:
            return revision
        to_lock, locked = asked[0].wanted, found[0]
        if len(locked) == len(to_lock):  # so the other queries were read under the locks
            for query, rows in zip(asked, found, strict=True):
                self._prefetched[query.lookup] = query.wanted, rows
        elif locked:  # to wait for the rest while holding these could deadlock
            return self._begin_without_lock()
        return revision

    def begin_migrating(self) -> None:
        [encoding] = self.cursor.execute("SHOW server_encoding").fetchone()
        if encoding != "UTF8":
            raise PolyarmError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
        self.allow_slow_statements()
        self.cursor.execute(BEGIN_MIGRATING)

    def exclude_replicas(self) -> None:
        # Every transaction begins by reading this table, and so holds a weaker lock on it to its end.
        self.cursor.execute(f"LOCK {VERSION_TABLE} IN ACCESS EXCLUSIVE MODE")

    def lock_aliases(self) -> None:
        self._unsent.append((f"SELECT pg_advisory_xact_lock({ALIAS_LOCK})", []))

    def allow_slow_statements(self) -> None:
        self.cursor.connection.patient = True

    def end(self, statement: Literal["COMMIT", "ROLLBACK"]) -> None:
        if statement == "ROLLBACK":
            self._unsent = []
        self._unsent.append((statement, []))
        self._send()
        self.cursor.connection.patient = False

    def _begin_without_lock(self) -> str | None:
        self.end("ROLLBACK")
        return self.begin_writing()

    def _begin(self, statements: str, *queries: Statement) -> list[Any]:
        """Begin a transaction.

        Returns the row that `statements` end with, and then the rows of each query.
        """
        self._unsent, self._prefetched = [], {}
        [began], *found = self._send((statements, []), *queries)
        self._clock_offset: int = began[1] - time.monotonic_ns() // 1000
        return [began, *found]

    def _send(self, *queries: Statement) -> list[list[Row]]:
        """Send what is waiting and these queries as one message, and return the rows of each query."""
        statements, self._unsent = [*self._unsent, *queries], []
        if statements:
            self.cursor.execute(
                ";".join(sql for sql, _ in statements),
                [value for _, values in statements for value in values],
            )
        return [self.cursor.set_result(at).fetchall() for at in range(-len(queries), 0)]

    def _database_time(self) -> int:
        """The server's time at the start, and what has passed since: a wait for a lock may lie between."""
        return self._clock_offset + time.monotonic_ns() // 1000
