"""Reads run beside the writer, each on one snapshot of the database."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from polyarm import limits
from polyarm.outages import DATABASE_FAILURES, OVERLOADED, TIMED_OUT, answer_to, unavailable
from polyarm.storage.database import READERS, Database
from polyarm.storage.session import Session


class Reader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads = ThreadPoolExecutor(READERS, "polyarm-reader")
        self._free_threads = asyncio.Semaphore(READERS)
        self._waiting = 0

    async def run[T](self, query: Callable[[Session], T]) -> T:
        if self._waiting >= limits.WAITING_REQUESTS:
            raise unavailable(OVERLOADED)
        self._waiting += 1
        try:
            async with asyncio.timeout(limits.DEADLINE_SECONDS):
                # Waiting here and not in the pool's queue means that a read which gives up leaves nothing
                # queued.
                await self._free_threads.acquire()
                reading = asyncio.get_running_loop().run_in_executor(self._threads, self._read, query)
                reading.add_done_callback(lambda _: self._free_threads.release())
                return await asyncio.shield(reading)
        except TimeoutError:
            raise unavailable(TIMED_OUT) from None
        except DATABASE_FAILURES as failure:
            raise answer_to(failure) from None
        finally:
            self._waiting -= 1

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _read[T](self, query: Callable[[Session], T]) -> T:
        with self._database.reading() as session:
            return query(session)
