"""Finds the upkeep that is due, and does it in chunks that fit between batches of traffic."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from polyarm.errors import ApiError
from polyarm.jobs import end as ending
from polyarm.jobs.analyse import Analyst
from polyarm.jobs.close_windows import close_windows
from polyarm.jobs.fit import Fitter
from polyarm.jobs.retain import retain
from polyarm.jobs.rewind import TOLERANCE, Leads, rewind
from polyarm.outages import log_job_failure
from polyarm.serving.reader import Reader
from polyarm.serving.transaction import Transaction
from polyarm.serving.writer import Writer
from polyarm.storage import alarms, catalog
from polyarm.storage.session import Session

T = TypeVar("T")

PAUSE_SECONDS = 0.2
EXPERIMENTS_PER_JOB = 20
JOBS_IN_A_ROW = 50


class Work(NamedTuple):
    now: int
    due: list[str]
    ahead: list[str]
    deleted: int | None
    to_trim: list[tuple[str, int]]


class Upkeep:
    def __init__(self, reader: Reader, writer: Writer, database_url: str) -> None:
        self._reader = reader
        self._writer = writer
        self._leads = Leads()
        self._ending = asyncio.Lock()
        self.analyst = Analyst(reader, writer)
        self.fitter = Fitter(reader, writer, database_url)

    async def run_forever(self) -> None:
        analyse = partial(self.analyst.catch_up, gently=True)
        await asyncio.gather(
            _repeat(self._keep_house),
            _repeat(analyse),
            _repeat(self.fitter.catch_up),
            _repeat(self._end_what_is_due),
        )

    async def catch_up(self) -> None:
        await self._keep_house()
        await self.analyst.catch_up()
        await self.fitter.catch_up()
        await self._end_what_is_due()

    async def _keep_house(self) -> None:
        more = True
        while more:
            now, due, ahead, deleted, to_trim = await self._reader.run(_find_work)
            more = False
            # Closing a window writes as much as a reward does, so it goes lightly unless it must share turns.
            close = partial(self._close, lightly=deleted is None and not to_trim)
            for id in self._leads.lasting(ahead, now):
                await self._attempt(f"Rewinding {id!r}", self._writer.run(partial(rewind, id)))
            for start in range(0, len(due), EXPERIMENTS_PER_JOB):
                for id in await close(due[start : start + EXPERIMENTS_PER_JOB]):
                    more |= await _work_off(partial(close, [id]))
            if deleted is not None:
                purge = partial(_purge, self._writer.chunk)
                more |= bool(await self._attempt("Purging", self._writer.run(purge)))
            for id, _ in to_trim:
                more |= await _work_off(partial(self._trim, id))

    async def _trim(self, id: str) -> bool | None:
        job = partial(retain, self._writer.chunk)
        return await self._attempt(f"Trimming {id!r}", self._writer.change(id, job))

    async def _end_what_is_due(self) -> None:
        async with self._ending:
            for id, _ in await self._reader.run(lambda session: alarms.due(session, "end", session.now())):
                with suppress(ApiError):  # one that cannot be read must not hold up the others
                    await self._attempt(f"Ending {id!r}", self._consider_ending(id))

    async def _consider_ending(self, id: str) -> None:
        look = await self._reader.run(partial(ending.Look.at, id))
        await self._writer.change(id, partial(ending.act, look))

    async def _close(self, ids: list[str], *, lightly: bool) -> list[str]:
        chunk = self._writer.light_chunk if lightly else self._writer.chunk
        job = partial(close_windows, self._writer.gentle_lock(ids), chunk // len(ids))
        still_due = await self._attempt(f"Closing the windows of {', '.join(ids)}", self._writer.run(job))
        if still_due is None and len(ids) > 1:  # one of them is at fault
            return [id for alone in ids for id in await self._close([alone], lightly=lightly)]
        return still_due or []

    async def _attempt(self, what: str, job: Awaitable[T]) -> T | None:
        """None if the job fails for a reason of its own, which must not stop the other jobs."""
        try:
            return await job
        except ApiError:
            raise
        except Exception as error:
            log_job_failure(what, error)
            return None


async def _work_off(chunk: Callable[[], Awaitable[object]]) -> bool:
    """Give a busy experiment whole chunks, but not so many that the others wait. True if more is due."""
    for _ in range(JOBS_IN_A_ROW):
        if not await chunk():
            return False
    return True


async def _repeat(work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            with suppress(ApiError):  # an outage, which is logged where it is found
                await work()
        except Exception as error:
            log_job_failure("Upkeep", error)
        await asyncio.sleep(PAUSE_SECONDS)


def _find_work(session: Session) -> Work:
    now = session.now()
    due, ahead = catalog.with_windows_due(session, now), catalog.ahead_of(session, now + TOLERANCE)
    return Work(now, due, ahead, catalog.any_deleted(session), alarms.due(session, "trim", now))


def _purge(chunk: int, transaction: Transaction) -> bool:
    if (serial := catalog.lock_any_deleted(transaction.session)) is not None:
        catalog.purge(transaction.session, serial, chunk)
    return serial is not None
