"""From a URL to transactions, with the drivers' many errors reduced to three."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from polyarm.errors import PolyarmError
from polyarm.storage.session import Session

READERS = 4
URL_FORMS = "use sqlite:///FILE or postgresql://USER:PASSWORD@HOST:PORT/NAME"


class DatabaseDownError(PolyarmError):
    """The database failed before the commit. Nothing was stored, so the work can be tried again."""


class CommitUnknownError(PolyarmError):
    """The database failed during the commit. The work may be stored, so it must not be tried again."""


class DataRefusedError(PolyarmError):
    """The database is well, but would not take some value. Nothing was stored."""


def parse_url(text: str) -> URL:
    """No message quotes the text, since it may hold a password."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise PolyarmError(f"the database URL cannot be read: {URL_FORMS}") from None
    match url.get_backend_name():
        case "sqlite" if url.host or url.query or url.database in (None, "", ":memory:"):
            raise PolyarmError("a SQLite URL must name a file and nothing else, as in sqlite:///polyarm.db")
        case "sqlite":
            return url.set(drivername="sqlite")
        case "postgres" | "postgresql" if text.count("@") > 1:
            raise PolyarmError("the database URL has more than one '@': in a name or password, write %40")
        case "postgres" | "postgresql":
            return url.set(drivername="postgresql")
    raise PolyarmError(f"the database URL names a kind of database that is not supported: {URL_FORMS}")


class Database:
    """Any thread may read. One thread at a time may write, on a connection that stays open."""

    def __init__(self, url_text: str) -> None:
        url = parse_url(url_text)
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._session_type: type[Session]
        if url.drivername == "sqlite":
            from polyarm.storage.sqlite import SqliteSession, open_engine

            self._session_type = SqliteSession
        else:
            from polyarm.storage.postgres import PostgresSession, open_engine

            self._session_type = PostgresSession
        # Sessions issue BEGIN and COMMIT themselves, each database in its own way.
        self._engine = open_engine(
            url, isolation_level="AUTOCOMMIT", hide_parameters=True, pool_size=READERS + 1
        )
        self._driver = self._engine.dialect.loaded_dbapi
        self._writer: Session | None = None

    @contextmanager
    def reading(self) -> Iterator[Session]:
        session = self._connect()
        with session.connection, self._transaction(session, session.begin_reading):
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        if self._writer is None or self._writer.connection.invalidated:
            self._writer = self._connect()
        with self._transaction(self._writer, self._writer.begin_writing, CommitUnknownError):
            yield self._writer

    @contextmanager
    def migrating(self) -> Iterator[Session]:
        session = self._connect()
        with session.connection, self._transaction(session, session.begin_migrating):
            yield session

    def close(self) -> None:
        if self._writer:
            self._writer.connection.close()
        self._engine.dispose()

    def _connect(self) -> Session:
        try:
            return self._session_type(self._engine.connect())
        except DBAPIError as error:
            raise self._explain(error, DatabaseDownError) from None

    @contextmanager
    def _transaction(
        self,
        session: Session,
        begin: Callable[[], None],
        commit_failure: type[PolyarmError] = DatabaseDownError,
    ) -> Iterator[None]:
        failure: type[PolyarmError] = DatabaseDownError
        try:
            try:
                begin()
                yield
            except PolyarmError:
                session.end("ROLLBACK")
                raise
            failure = commit_failure
            session.end("COMMIT")
        except PolyarmError:
            raise
        except BaseException as error:
            # Dropping the connection rolls back, and after a failover finds the new primary.
            session.drop()
            if isinstance(error, DBAPIError | self._driver.Error | OSError):
                raise self._explain(error, failure) from None
            raise

    def _explain(self, error: BaseException, failure: type[PolyarmError]) -> PolyarmError:
        cause = error.orig if isinstance(error, DBAPIError) else error
        if isinstance(cause, self._driver.DataError | self._driver.IntegrityError):
            failure = DataRefusedError
        # Later lines can quote the statement, and with it users' keys.
        reason = str(cause).strip().partition("\n")[0]
        return failure(f"cannot use the database {self.name}: {reason}")
