"""Closes windows and purges deleted experiments, in chunks that fit between batches of traffic."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from polyarm.engine.clock import Clock
from polyarm.engine.jobs.windows import close_windows
from polyarm.engine.reader import Reader
from polyarm.engine.transaction import Transaction
from polyarm.engine.writer import Writer
from polyarm.errors import ApiError
from polyarm.storage import catalog
from polyarm.storage.session import Session

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 0.2
EXPERIMENTS_PER_JOB = 20
JOBS_IN_A_ROW = 50


class Upkeep:
    def __init__(self, reader: Reader, writer: Writer, clock: Clock) -> None:
        self._reader = reader
        self._writer = writer
        self._clock = clock

    async def run_forever(self) -> None:
        while True:
            try:
                with suppress(ApiError):  # an outage, which is logged where it is found
                    await self.catch_up()
            except Exception:
                logger.exception("Upkeep failed, and will be tried again")
            await asyncio.sleep(PAUSE_SECONDS)

    async def catch_up(self) -> None:
        more = True
        while more:
            due, deleted = await self._reader.run(self._find_work)
            more = deleted is not None
            for start in range(0, len(due), EXPERIMENTS_PER_JOB):
                for id in await self._close(due[start : start + EXPERIMENTS_PER_JOB]):
                    more |= await self._work_off(id)
            if deleted is not None:
                await self._writer.run(partial(purge, deleted, self._writer.chunk))

    async def _work_off(self, id: str) -> bool:
        """Give a busy experiment whole chunks, but not so many that the others wait. True if more is due."""
        for _ in range(JOBS_IN_A_ROW):
            if not await self._close([id]):
                return False
        return True

    async def _close(self, ids: list[str]) -> list[str]:
        return await self._writer.run(partial(close_windows, ids, self._writer.chunk // len(ids)))

    def _find_work(self, session: Session) -> tuple[list[str], int | None]:
        return catalog.with_windows_due(session, self._clock()), catalog.any_deleted(session)


def purge(serial: int, chunk: int, transaction: Transaction) -> None:
    catalog.purge(transaction.session, serial, chunk)
