"""Slow thinking beside the writer: recounts, merging old periods, and analyses."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from polyarm.clock import SECOND
from polyarm.counting import rebuild
from polyarm.counting.state import Analysed, State
from polyarm.counting.unit_of_work import LONGEST_WAIT, Ledger
from polyarm.errors import ApiError
from polyarm.experiments.views import find_state
from polyarm.jobs import merge as merging
from polyarm.learning import analysis
from polyarm.outages import log_job_failure
from polyarm.serving.reader import Reader
from polyarm.serving.transaction import Transaction
from polyarm.serving.writer import Writer
from polyarm.storage import catalog, sums
from polyarm.storage.session import Session

T = TypeVar("T")
logger = logging.getLogger(__name__)

LEASE = 10 * SECOND  # if a replica dies at its analysis, another takes over after this
SECONDS_IN_A_ROW = 2  # for a recount, before analyses get their turn
REST = 9  # under traffic, so many times as long as an analysis took
PROGRESS_EVERY = 100_000
MERGING_ROUNDS = 5


class Analyst:
    def __init__(self, reader: Reader, writer: Writer) -> None:
        self._reader = reader
        self._writer = writer
        self._turn = asyncio.Lock()

    async def catch_up(self, *, gently: bool = False) -> None:
        """Do all that is due. An experiment that fails is logged, and holds up no other."""
        more = True
        while more:
            async with self._turn:
                recounts, analyses = await self._reader.run(_find_work)
            more, enough_at = False, time.monotonic() + SECONDS_IN_A_ROW
            for id in recounts:
                more |= bool(await self._attempt(f"Recounting {id!r}", self._recount(id, enough_at)))
            for id, serial in analyses:
                began = time.monotonic()
                await self._attempt(f"Analysing {id!r}", self._analyse(id, serial))
                if gently and self._writer.busy:
                    await asyncio.sleep(REST * min(time.monotonic() - began, 0.5))

    async def recounts_done(self, *, within: float) -> None:
        """Wait for the recounts and the analyses that follow them, but not for long."""
        with suppress(TimeoutError, ApiError):
            if await self._reader.run(catalog.being_recounted):
                await asyncio.wait_for(self.catch_up(), within)

    async def _attempt(self, what: str, work: Awaitable[T]) -> T | None:
        try:
            async with self._turn:
                return await work
        except ApiError:  # it has gone or cannot be read, or there is an outage; those are logged where found
            return None
        except Exception as error:
            log_job_failure(what, error)
            return None

    async def _recount(self, id: str, enough_at: float) -> bool:
        """Whether it has got any further."""
        while (left := await self._writer.change(id, partial(_advance, self._writer.chunk))) is not None:
            if not left:
                state = await self._reader.run(partial(find_state, id=id))
                if state.recount:
                    await self._merge(id, state, state.recount.edition)
                    if await self._writer.change(id, partial(_finish, state.recount.edition)):
                        logger.info("Recounted %r", id)
                return True
            if time.monotonic() > enough_at:
                return True
        return False

    async def _analyse(self, id: str, serial: int) -> None:
        if not await self._writer.run(partial(_claim, serial)):
            return
        state = await self._reader.run(partial(find_state, id=id))
        if not state.recount:  # which would be followed by an analysis anyway
            while await self._reader.run(partial(sums.any_before, serial=serial, edition=state.row.edition)):
                if await self._writer.change(id, partial(_drop_editions, self._writer.chunk)) is None:
                    break
            await self._merge(id, state, state.row.edition)
            if state.life.trimmed:
                await self._merge(id, state, sums.CHECKPOINT)
        found = await self._reader.run(partial(_think, id))
        if await self._writer.change(id, partial(_adopt, *found)) is None:
            await self._writer.run(lambda transaction: _release(transaction.session, serial))

    async def _merge(self, id: str, state: State, edition: int) -> None:
        serial = state.row.serial
        for _ in range(MERGING_ROUNDS):
            runs = merging.plan(await self._reader.run(partial(sums.sizes, serial=serial, edition=edition)))
            for run in runs:
                while (
                    await self._writer.change(id, partial(_merge, serial, edition, run, self._writer.chunk))
                    is False
                ):
                    pass
            if not runs:
                return


def _find_work(session: Session) -> tuple[list[str], list[tuple[str, int]]]:
    return catalog.being_recounted(session), catalog.with_analysis_due(session, session.now())


def _advance(chunk: int, transaction: Transaction, ledger: Ledger) -> int:
    """How many decisions are left."""
    row, progress = ledger.state.row, ledger.state.recount
    if progress is None:
        return 0
    done = progress.through
    rebuild.advance(transaction.session, ledger, progress, chunk)
    if done == 0 or done // PROGRESS_EVERY < progress.through // PROGRESS_EVERY:
        logger.info("Recounting %r: %d of %d decisions", row.id, progress.through, row.decisions)
    return row.decisions - progress.through


def _finish(edition: int, transaction: Transaction, ledger: Ledger) -> bool:
    """False if it has meanwhile been finished, or started again."""
    progress = ledger.state.recount
    if progress is None or progress.edition != edition:
        return False
    transaction.finish_recount(ledger)
    return True


def _claim(serial: int, transaction: Transaction) -> bool:
    now = transaction.session.now()
    return catalog.lease(transaction.session, serial, now, now + LEASE)


def _release(session: Session, serial: int) -> None:
    catalog.update_definition(session, serial, leased_until=None)


def _drop_editions(chunk: int, transaction: Transaction, ledger: Ledger) -> bool:
    sums.drop_editions(transaction.session, ledger.state.row.serial, ledger.state.row.edition, chunk)
    return True


def _merge(
    serial: int, edition: int, run: tuple[int, int], chunk: int, transaction: Transaction, ledger: Ledger
) -> bool:
    return ledger.state.row.serial != serial or merging.merge(
        transaction.session, ledger.state, edition, run, chunk
    )


def _think(id: str, session: Session) -> tuple[State, Analysed | None]:
    state = find_state(session, id)
    return state, analysis.think(session, state) if _is_ours(state) else None


def _adopt(source: State, analysed: Analysed | None, transaction: Transaction, ledger: Ledger) -> bool:
    row, ledger.changed = ledger.state.row, True
    if source.row.serial == row.serial:
        if _is_ours(source):
            analysis.adopt(transaction.session, ledger, analysed, source)
        row.analyse_at = None if row.changes == source.row.changes else ledger.now + LONGEST_WAIT
        _release(transaction.session, row.serial)
    return True


def _is_ours(state: State) -> bool:
    """A seeded experiment is analysed by the writer, and one that is being recounted when that is done."""
    return state.definition.seed is None and not state.recount
