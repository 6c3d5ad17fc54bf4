"""SQLite: one file, one writer at a time."""

import fcntl
import os
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any, Literal

from sqlalchemy import URL, Engine, create_engine, event

from polyarm.storage.session import Lookup, Row, Session, Upsert

ROWS_PER_UPSERT = 16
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


def open_engine(url: URL, **options: Any) -> Engine:
    engine = create_engine(url, **options)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


@cache
def _upsert_sql(upsert: Upsert, rows: int) -> str:
    row = f"({', '.join('?' * len(upsert.table.c))})"
    return upsert.sql(f"VALUES {', '.join([row] * rows)}")


class SqliteSession(Session):
    """A statement costs no round trip here, so a lookup simply runs once for each set of values."""

    _turn: int | None = None

    def lookup(self, query: Lookup, wanted: Sequence[Row]) -> list[Row]:
        sql, execute = query.sql, self.cursor.execute
        return [row for values in wanted for row in execute(sql, values)]

    def upsert(self, changes: dict[Upsert, list[Row]]) -> None:
        for upsert, rows in changes.items():
            for start in range(0, len(rows), ROWS_PER_UPSERT):
                some = rows[start : start + ROWS_PER_UPSERT]
                self.cursor.execute(_upsert_sql(upsert, len(some)), [*chain.from_iterable(some)])

    def begin_reading(self) -> None:
        self.cursor.execute("BEGIN")

    def begin_writing(self) -> None:
        self._wait_for_turn()
        self.cursor.execute("BEGIN IMMEDIATE")

    def begin_migrating(self) -> None:
        self._wait_for_turn()
        self.cursor.execute("PRAGMA journal_mode = WAL").fetchall()
        self.cursor.execute("BEGIN IMMEDIATE")

    def end(self, statement: Literal["COMMIT", "ROLLBACK"]) -> None:
        super().end(statement)
        self._end_turn()

    def drop(self) -> None:
        self.cursor.close()  # an unfinished statement would keep the connection, and its locks, alive
        super().drop()
        self._end_turn()

    def _wait_for_turn(self) -> None:
        # SQLite's own lock makes writers poll for it, and one busy process then starves the others.
        self._turn = os.open(f"{self.connection.engine.url.database}-lock", os.O_CREAT | os.O_RDONLY, 0o644)
        fcntl.flock(self._turn, fcntl.LOCK_EX)

    def _end_turn(self) -> None:
        if self._turn is not None:
            os.close(self._turn)
            self._turn = None
