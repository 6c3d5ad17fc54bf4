"""SQLite: one file, one writer at a time."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import URL, Connection, create_engine, event

from polyarm.errors import PolyarmError
from polyarm.storage.failures import DataRefusedError, StatementRefusedError
from polyarm.storage.session import Backend, Clock, Lookup, Prefetch, Row, Session, Upsert
from polyarm.storage.sqlite_files import WatchedFiles
from polyarm.storage.tables import VERSION_TABLE

OLDEST_VERSION = (3, 35)  # the first with RETURNING
ROWS_PER_STATEMENT = 16
PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",
    "foreign_keys = ON",
    "busy_timeout = 3000",
    "temp_store = MEMORY",
    # A batch over many experiments changes a page of each. With the defaults, it would overflow the cache
    # and set off a checkpoint at every commit.
    "cache_size = -8000",
    "wal_autocheckpoint = 4000",
    "journal_size_limit = 33554432",
)
REFUSALS: dict[int, type[PolyarmError]] = {
    sqlite3.SQLITE_ERROR: StatementRefusedError,
    sqlite3.SQLITE_CONSTRAINT: DataRefusedError,
    sqlite3.SQLITE_CORRUPT: DataRefusedError,
    sqlite3.SQLITE_MISMATCH: DataRefusedError,
    sqlite3.SQLITE_TOOBIG: DataRefusedError,
}
_REVISION = f"SELECT max(version_num) FROM {VERSION_TABLE}"

# The driver binds a None only after failing to find an adapter for it, which takes five times as long.
sqlite3.register_adapter(type(None), {None: None}.get)


class Sqlite(Backend):
    def __init__(self, url: URL, clock: Clock | None, **engine_options: Any) -> None:
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise PolyarmError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and Polyarm needs "
                f"{'.'.join(map(str, OLDEST_VERSION))} or later; use a newer Python, or PostgreSQL"
            )
        self.engine = create_engine(url, connect_args={"cached_statements": 256}, **engine_options)
        event.listen(self.engine, "connect", _configure)
        self._path = Path(str(url.database))
        self._clock = clock
        self._files: WatchedFiles | None = None
        self._opening = threading.Lock()

    def connect(self) -> Session:
        with self._opening:
            self._files = self._files or WatchedFiles(self._path)
        self._files.check()  # or connecting would create an empty file, or open a stranger's
        return SqliteSession(self.engine.connect(), self._clock, self._files)

    def connect_to_migrate(self) -> Session:
        return SqliteSession(self.engine.connect(), self._clock, None)

    def refusal(self, error: BaseException) -> type[PolyarmError] | None:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        return REFUSALS.get(primary_code)

    def close(self) -> None:
        super().close()
        if self._files:
            self._files.close()


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _in_groups(rows: Sequence[Row], size: int) -> Iterator[tuple[int, list[Any]]]:
    """Split rows among statements. Yields how many rows each takes, and their values end to end."""
    for start in range(0, len(rows), size):
        some = rows[start : start + size]
        yield len(some), [*chain.from_iterable(some)]


@cache
def _lookup_sql(lookup: Lookup, sets: int) -> str:
    return " UNION ALL ".join([lookup.sql] * sets)


@cache
def _upsert_sql(upsert: Upsert, rows: int) -> str:
    row = f"({', '.join('?' * len(upsert.columns))})"
    return upsert.sql(f"VALUES {', '.join([row] * rows)}")


class SqliteSession(Session):
    """A session whose statements each take several rows, since a call costs more than a row does."""

    def __init__(self, connection: Connection, clock: Clock | None, files: WatchedFiles | None) -> None:
        super().__init__(connection, clock)
        self._files = files
        self._lock_file: int | None = None  # writers queue for its lock

    def lookup(self, lookup: Lookup, wanted: Sequence[Row]) -> list[Row]:
        found: list[Row] = []
        # A union need not keep the order within its parts.
        for count, values in _in_groups(wanted, 1 if "ORDER BY" in lookup.sql else ROWS_PER_STATEMENT):
            found += self.cursor.execute(_lookup_sql(lookup, count), values)
        return found

    def upsert(self, changes: dict[Upsert, list[Row]]) -> None:
        for upsert, rows in changes.items():
            for count, values in _in_groups(rows, ROWS_PER_STATEMENT):
                self.cursor.execute(_upsert_sql(upsert, count), values)

    def begin_reading(self) -> str | None:
        self.cursor.execute("BEGIN")
        return self._revision()

    def begin_writing(self, prefetch: Prefetch | None = None) -> str | None:
        self._wait_for_turn()
        self.cursor.execute("BEGIN IMMEDIATE")
        return self._revision()

    def begin_migrating(self) -> None:
        self._wait_for_turn()
        self.cursor.execute("PRAGMA journal_mode = WAL").fetchall()
        self.cursor.execute("BEGIN IMMEDIATE")

    def exclude_replicas(self) -> None:
        """Nothing is needed, as SQLite has only one writer at a time."""

    def lock_aliases(self) -> None:
        """Nothing is needed, as SQLite has only one writer at a time."""

    def allow_slow_statements(self) -> None:
        """Nothing is needed, as there is no connection that could be stuck."""

    def end(self, statement: Literal["COMMIT", "ROLLBACK"]) -> None:
        super().end(statement)
        if self._lock_file is not None:
            fcntl.flock(self._lock_file, fcntl.LOCK_UN)
        if self._files:  # only a check after the commit can vouch for it
            self._files.check()

    def drop(self) -> None:
        self.cursor.close()  # an unfinished statement would keep the connection, and its locks, alive
        super().drop()
        self._leave_queue()

    def close(self) -> None:
        super().close()
        self._leave_queue()

    def _leave_queue(self) -> None:
        if self._lock_file is not None:
            os.close(self._lock_file)
            self._lock_file = None

    def _database_time(self) -> int:
        return time.time_ns() // 1000

    def _revision(self) -> str | None:
        revision: str | None = self.cursor.execute(_REVISION).fetchone()[0]
        return revision

    def _wait_for_turn(self) -> None:
        # SQLite's own lock makes writers poll for it, and one busy process then starves the others.
        if self._lock_file is None:
            path = f"{self.connection.engine.url.database}-lock"
            self._lock_file = os.open(path, os.O_CREAT | os.O_RDONLY, 0o644)
        fcntl.flock(self._lock_file, fcntl.LOCK_EX)
