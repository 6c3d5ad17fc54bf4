"""Reads that go through a whole log, which run in processes of their own so that they hold up no request."""

import asyncio
from collections.abc import Callable

from polyarm import limits
from polyarm.outages import OVERLOADED, unavailable
from polyarm.storage.database import Database
from polyarm.storage.failures import WorkFailedError
from polyarm.storage.reading_process import ReadingProcess

PROCESSES = 2
CANNOT_READ = "The log could not be read. Nothing changed; see the service's log."


class Scanner:
    def __init__(self, database_url: str) -> None:
        self._all = [ReadingProcess(database_url) for _ in range(PROCESSES)]
        self._free = asyncio.LifoQueue[ReadingProcess]()  # so that a second process starts only if it must
        for process in self._all:
            self._free.put_nowait(process)

    async def run[T](self, scan: Callable[[Database], T]) -> T:
        try:
            process = await asyncio.wait_for(self._free.get(), limits.SCAN_SECONDS)
        except TimeoutError:
            raise unavailable(OVERLOADED) from None
        try:
            return await process.call(scan)
        except WorkFailedError as failure:
            raise unavailable(CANNOT_READ, failure) from None
        finally:
            self._free.put_nowait(process)

    async def stop(self) -> None:
        for process in self._all:
            await process.stop()
