"""Reading a long run of the log a page at a time, so that no transaction stays open."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from polyarm import limits
from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState
from polyarm.errors import ApiError
from polyarm.scheduling.steps import IDLE_CHUNK, chunk_size
from polyarm.serving.reader import Reader
from polyarm.serving.transaction import Transaction
from polyarm.serving.writer import Writer
from polyarm.storage import exports
from polyarm.storage.session import Session

RENEWAL_SECONDS = 30
LEASE = (limits.EXPORT_SEND_SECONDS + 2 * RENEWAL_SECONDS) * SECOND  # outlasts the slowest reader


@dataclass(frozen=True, slots=True)
class Span[T]:
    """A run of rows, and the function that reads a page of it.

    Rows are numbered as decisions, or as changes.
    """

    read: Callable[[int, int, Session], T]
    after: int
    last: int
    by_number: bool = True


class Pager:
    """Serves one export, and keeps retention from overtaking it."""

    def __init__(self, reader: Reader, writer: Writer, id: str) -> None:
        self._reader, self._writer, self._id = reader, writer, id
        self._token = secrets.randbits(62)
        self._leased_at: float | None = None

    async def protect(self, state: ExperimentState, rows: int, read_through: int) -> bool:
        """Lease the log after `read_through` if retention could reach it during the export.

        Returns whether it did. Retention may have moved on meanwhile, so the caller must then look again.
        """
        if rows > IDLE_CHUNK or (rows and state.definition.keep_seconds):
            await self._take_lease(read_through)
        return self._leased_at is not None

    async def pages[T](self, *spans: Span[T]) -> AsyncIterator[T]:
        """Read the spans a page at a time, and end the lease after the last."""
        try:
            for span in spans:
                start = span.after
                while start < span.last:
                    end, began = min(start + chunk_size(self._writer), span.last), time.monotonic()
                    if self._leased_at is not None and began - self._leased_at > RENEWAL_SECONDS:
                        await self._take_lease(start if span.by_number else 0)
                    yield await self._reader.run(partial(span.read, start, end))
                    start = end
                    if self._writer.recent_batch_size:  # leave live traffic at least half of the process
                        await asyncio.sleep(min(time.monotonic() - began, 0.05))
        finally:
            if self._leased_at is not None:
                with suppress(ApiError):  # it will run out
                    await self._writer.run(self._release)

    async def _take_lease(self, read_through: int) -> None:
        with suppress(ApiError):  # a database that cannot be written is not being trimmed either
            await self._writer.run(partial(self._store, read_through))
            self._leased_at = time.monotonic()

    def _store(self, read_through: int, transaction: Transaction) -> None:
        for serial in transaction.lock_without_loading([self._id]):
            exports.lease(
                transaction.session, serial, self._token, read_through, transaction.session.now() + LEASE
            )

    def _release(self, transaction: Transaction) -> None:
        for serial in transaction.lock_without_loading([self._id]):
            exports.release(transaction.session, serial, self._token, transaction.session.now())
