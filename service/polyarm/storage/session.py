"""One connection, and the few operations that the two databases do differently."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from sqlalchemy import Connection, CursorResult, Executable, Table

Row: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Lookup:
    """A query for one set of values, marked `?`, that a session runs for many sets at once."""

    sql: str
    types: tuple[str, ...] = ("bigint",)
    locking: bool = False


@dataclass(frozen=True, eq=False)
class Upsert:
    """Inserts whole rows. A row that exists has the columns `replace` replaced and `add` added to."""

    table: Table
    replace: Sequence[str] = ()
    add: Sequence[str] = ()

    def sql(self, source: str) -> str:
        table = self.table.name
        changes = [f"{name} = excluded.{name}" for name in self.replace]
        changes += [f"{name} = {table}.{name} + excluded.{name}" for name in self.add]
        key = ", ".join(self.table.primary_key.columns.keys())
        return (
            f"INSERT INTO {table} ({', '.join(self.table.c.keys())}) {source} "
            f"ON CONFLICT ({key}) DO UPDATE SET {', '.join(changes)}"
        )


class Session(ABC):
    """Rare statements go through SQLAlchemy Core. Those of every batch go straight to its driver's cursor."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.cursor: Any = connection.connection.cursor()

    def execute(self, statement: Executable, rows: list[dict[str, Any]] | None = None) -> CursorResult[Any]:
        return self.connection.execute(statement, rows)

    @abstractmethod
    def lookup(self, query: Lookup, wanted: Sequence[Row]) -> list[Row]:
        """The rows that the query finds for each set of values, in the order of the sets."""

    @abstractmethod
    def upsert(self, changes: dict[Upsert, list[Row]]) -> None: ...

    @abstractmethod
    def begin_reading(self) -> None:
        """Begin a transaction that sees one snapshot."""

    @abstractmethod
    def begin_writing(self) -> None:
        """Begin a transaction whose commit is synced to disk."""

    @abstractmethod
    def begin_migrating(self) -> None:
        """Check the database, and begin a transaction that no other migration runs beside."""

    def end(self, statement: Literal["COMMIT", "ROLLBACK"]) -> None:
        self.cursor.execute(statement)

    def drop(self) -> None:
        self.connection.invalidate()
