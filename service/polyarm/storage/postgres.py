"""PostgreSQL: few round trips, and no state outside a transaction, so that PgBouncer can sit between."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from psycopg import ClientCursor
from pydantic_core import to_json
from sqlalchemy import URL, Engine, create_engine

from polyarm.errors import PolyarmError
from polyarm.storage.session import Lookup, Row, Session, Upsert

MIGRATION_LOCK = int.from_bytes(b"polyarm")

CONNECTION_DEFAULTS = {
    "application_name": "polyarm",
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}

# A frozen process must lose its locks before those who wait for them give up, whether it stopped between
# statements (the first timeout) or while reading a large result (the second). JIT is off because a lookup in
# a large log seems costly enough to compile, which takes a hundred times as long as running it.
BEGIN_WRITING = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '3s';
SET LOCAL tcp_user_timeout = '3s';
SET LOCAL lock_timeout = '4s';
SET LOCAL jit = off;
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'
"""
BEGIN_READING = """
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL idle_in_transaction_session_timeout = '10s';
SET LOCAL statement_timeout = '10s';
SET LOCAL jit = off
"""


def open_engine(url: URL, **options: Any) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**CONNECTION_DEFAULTS, **url.query})
    # ClientCursor sends each statement as one message and prepares nothing. So the server is never left
    # waiting for half a statement, and keeps no plan that was made while a table was nearly empty.
    driver = {"cursor_factory": ClientCursor, "prepare_threshold": None, "client_encoding": "utf8"}
    return create_engine(url, connect_args=driver, pool_pre_ping=True, **options)


def _fields(types: Iterable[str]) -> list[str]:
    return [f"(given ->> {position})::{kind}" for position, kind in enumerate(types)]


@cache
def _lookup_sql(query: Lookup) -> str:
    sql = query.sql.replace("?", "{}").format(*_fields(query.types))
    # OFFSET 0 keeps the planner from trading the index look-ups for a scan.
    ending = "OFFSET 0 FOR NO KEY UPDATE" if query.locking else "OFFSET 0"
    return f"SELECT found.* FROM jsonb_array_elements(%s) given, LATERAL ({sql} {ending}) found"


@cache
def _upsert_sql(upserts: tuple[Upsert, ...]) -> str:
    steps = []
    for upsert in upserts:
        types = [str(column.type).replace("DOUBLE", "float8") for column in upsert.table.c]
        source = f"SELECT {', '.join(_fields(types))} FROM jsonb_array_elements(%s) given"
        steps.append(f"new_{upsert.table.name} AS ({upsert.sql(source)})")
    return f"WITH {', '.join(steps)} SELECT"


class PostgresSession(Session):
    """Rows travel as one JSON parameter, which is much quicker to write than an array for each column."""

    def lookup(self, query: Lookup, wanted: Sequence[Row]) -> list[Row]:
        if not wanted:
            return []
        rows: list[Row] = self.cursor.execute(_lookup_sql(query), [to_json(wanted).decode()]).fetchall()
        return rows

    def upsert(self, changes: dict[Upsert, list[Row]]) -> None:
        if given := {upsert: to_json(rows).decode() for upsert, rows in changes.items() if rows}:
            self.cursor.execute(_upsert_sql(tuple(given)), list(given.values()))

    def begin_reading(self) -> None:
        self.cursor.execute(BEGIN_READING)

    def begin_writing(self) -> None:
        self.cursor.execute(BEGIN_WRITING)

    def begin_migrating(self) -> None:
        [encoding] = self.cursor.execute("SHOW server_encoding").fetchone()
        if encoding != "UTF8":
            raise PolyarmError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
        self.cursor.execute(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
        )
