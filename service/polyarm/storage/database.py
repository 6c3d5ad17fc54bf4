"""Opening a database by its URL, and running transactions on it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from sqlalchemy.exc import DBAPIError

from polyarm.errors import PolyarmError
from polyarm.storage.failures import CommitUnknownError, DatabaseDownError, SchemaVersionError
from polyarm.storage.session import Backend, Clock, Prefetch, Session
from polyarm.storage.tables import REVISION
from polyarm.storage.urls import parse_url, without_secrets

READERS = 4


class Database:
    """Any thread may read. One thread at a time may write, on a connection that stays open.

    Its sessions tell the database's time, unless a clock is given.
    """

    def __init__(self, url_text: str, clock: Clock | None = None) -> None:
        url = parse_url(url_text)
        self.name = without_secrets(url)
        backend: type[Backend]
        if url.drivername == "sqlite":
            from polyarm.storage.sqlite import Sqlite

            backend = Sqlite
        else:
            from polyarm.storage.postgres import Postgres

            backend = Postgres
        # Sessions issue BEGIN and COMMIT themselves, each database in its own way. The pool has room for the
        # readers, the writer and the probe, so none waits for another's connection.
        self._backend = backend(
            url, clock, isolation_level="AUTOCOMMIT", hide_parameters=True, pool_size=READERS + 2
        )
        self._errors = (DBAPIError, self._backend.engine.dialect.loaded_dbapi.Error, OSError)
        self._writer: Session | None = None

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with closing(self._connect(self._backend.connect)) as session, self._transaction(session):
            self._check_schema(session.begin_reading())
            yield session

    @contextmanager
    def writing(self, prefetch: Prefetch | None = None) -> Iterator[Session]:
        if self._writer is None or self._writer.connection.invalidated:
            self._writer = self._connect(self._backend.connect)
        with self._transaction(self._writer, CommitUnknownError):
            self._check_schema(self._writer.begin_writing(prefetch))
            yield self._writer

    @contextmanager
    def probing(self) -> Iterator[Session]:
        """A transaction like the writer's, on another connection."""
        with closing(self._connect(self._backend.connect)) as session, self._transaction(session):
            self._check_schema(session.begin_writing())
            yield session

    @contextmanager
    def migrating(self) -> Iterator[Session]:
        with closing(self._connect(self._backend.connect_to_migrate)) as session, self._transaction(session):
            session.begin_migrating()
            yield session

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._backend.close()

    def _check_schema(self, revision: str | None) -> None:
        if revision != REVISION:
            raise SchemaVersionError(self.name, revision, newer=(revision or "") > REVISION)

    def _connect(self, connect: Callable[[], Session]) -> Session:
        try:
            return connect()
        except self._errors as error:
            raise DatabaseDownError(self._explain(error)) from None

    @contextmanager
    def _transaction(
        self, session: Session, outage_in_commit: type[PolyarmError] = DatabaseDownError
    ) -> Iterator[None]:
        outage: type[PolyarmError] = DatabaseDownError
        try:
            try:
                yield
            except PolyarmError:
                session.end("ROLLBACK")
                raise
            outage = outage_in_commit
            session.end("COMMIT")
        except PolyarmError:
            raise
        except BaseException as error:
            # Dropping the connection rolls back, and after a failover finds the new primary.
            session.drop()
            if isinstance(error, self._errors):
                failure = self._backend.refusal(_cause(error)) or outage
                raise failure(self._explain(error)) from None
            raise

    def _explain(self, error: BaseException) -> str:
        # Later lines can quote the statement, and with it users' keys.
        reason = str(_cause(error)).strip().partition("\n")[0]
        return f"cannot use the database {self.name}: {reason}"


def _cause(error: BaseException) -> BaseException:
    return error.orig if isinstance(error, DBAPIError) and error.orig else error
