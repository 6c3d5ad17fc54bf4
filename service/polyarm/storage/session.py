"""The interface to a database, which SQLite and PostgreSQL each implement in their own way."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from sqlalchemy import URL, Column, Connection, CursorResult, Engine, Executable, Table

from polyarm.errors import PolyarmError

type Row = tuple[Any, ...]
type Clock = Callable[[], int]  # whole microseconds since the Unix epoch


@dataclass(frozen=True, eq=False)
class Lookup:
    """A SELECT for one set of values, marked `?`, that a session runs for many sets at once."""

    sql: str
    types: tuple[str, ...] = ("bigint",)
    lock: Literal["wait", "if free"] | None = None


class Query(NamedTuple):
    """A look-up, and the sets of values to run it for."""

    lookup: Lookup
    wanted: Sequence[Row]


type Prefetch = Callable[[], list[Query]]  # see `Session.begin_writing`


@dataclass(frozen=True, eq=False)
class Upsert:
    """A statement that inserts rows, or changes those that exist.

    In those, the columns `replace` take the new value, `add` the sum of both, and `lower` the lesser. With
    none of those, the rows must be new.
    """

    table: Table
    replace: Sequence[str] = ()
    add: Sequence[str] = ()
    lower: Sequence[str] = ()
    only: Sequence[str] = ()  # the columns that a row gives, if it leaves the others empty

    @cached_property
    def columns(self) -> list[Column[Any]]:
        return [self.table.c[name] for name in self.only] or list(self.table.c)

    def sql(self, source: str) -> str:
        table = self.table.name
        changes = [f"{name} = excluded.{name}" for name in self.replace]
        changes += [f"{name} = {table}.{name} + excluded.{name}" for name in self.add]
        for name in self.lower:
            old, new = f"{table}.{name}", f"excluded.{name}"
            changes.append(f"{name} = CASE WHEN {new} < {old} THEN {new} ELSE {old} END")
        insert = f"INSERT INTO {table} ({', '.join(column.name for column in self.columns)}) {source}"
        key = ", ".join(self.table.primary_key.columns.keys())
        return f"{insert} ON CONFLICT ({key}) DO UPDATE SET {', '.join(changes)}" if changes else insert


class Session(ABC):
    """A connection to the database.

    Rare statements go through SQLAlchemy Core, by `execute`. Those that every batch needs go straight to the
    driver's cursor, by `lookup` and `upsert`, since SQLAlchemy would cost more than they do.
    """

    def __init__(self, connection: Connection, clock: Clock | None) -> None:
        self.connection = connection
        self._clock = clock
        self.cursor: Any = connection.connection.cursor()

    def now(self) -> int:
        return self._clock() if self._clock else self._database_time()

    def execute(self, statement: Executable, rows: list[dict[str, Any]] | None = None) -> CursorResult[Any]:
        return self.connection.execute(statement, rows)

    @abstractmethod
    def lookup(self, lookup: Lookup, wanted: Sequence[Row]) -> list[Row]:
        """The rows that the look-up finds for each set of values, in the order of the sets."""

    def lookup_together(self, *queries: Query) -> list[list[Row]]:
        """Run several look-ups, in one round trip where there are any."""
        return [self.lookup(*query) for query in queries]

    @abstractmethod
    def upsert(self, changes: dict[Upsert, list[Row]]) -> None:
        """Write rows. They may wait to be sent with the next statement or the commit, and so fail there."""

    @abstractmethod
    def begin_reading(self) -> str | None:
        """Begin a transaction that sees one snapshot, and return the schema's revision."""

    @abstractmethod
    def begin_writing(self, prefetch: Prefetch | None = None) -> str | None:
        """Begin a transaction whose commit is synced to disk, and return the schema's revision.

        `prefetch` gives the queries that are likely to come first, which may be sent along to save a round
        trip. The first of them must lock a row for each set of values.
        """

    @abstractmethod
    def begin_migrating(self) -> None:
        """Check the database, and begin a transaction that no other migration runs beside."""

    @abstractmethod
    def exclude_replicas(self) -> None:
        """Within a migration, make sure that no transaction which saw the old revision writes after it."""

    @abstractmethod
    def lock_aliases(self) -> None:
        """Wait until no other transaction is changing which keys belong together."""

    @abstractmethod
    def allow_slow_statements(self) -> None:
        """For the rest of this transaction, do not take a long silence for a stuck connection."""

    @abstractmethod
    def _database_time(self) -> int: ...

    def end(self, statement: Literal["COMMIT", "ROLLBACK"]) -> None:
        self.cursor.execute(statement)

    def drop(self) -> None:
        self.connection.invalidate()

    def close(self) -> None:
        self.connection.close()


class Backend(ABC):
    """Opens sessions on one database, and understands its driver's errors."""

    engine: Engine

    @abstractmethod
    def __init__(self, url: URL, clock: Clock | None, **engine_options: Any) -> None: ...

    @abstractmethod
    def connect(self) -> Session: ...

    def connect_to_migrate(self) -> Session:
        return self.connect()

    @abstractmethod
    def refusal(self, error: BaseException) -> type[PolyarmError] | None:
        """What kind of refusal the error is, or None if it is an outage, which waiting may mend."""

    def close(self) -> None:
        self.engine.dispose()
