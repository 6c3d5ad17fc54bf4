"""Has context models fitted when they are due, by one replica at a time, and puts them in use."""

import asyncio
import logging
import secrets
import time
from functools import partial

from polyarm import monitoring
from polyarm.clock import SECOND
from polyarm.counting.unit_of_work import Ledger
from polyarm.learning.fit import Answer, Fit, Order
from polyarm.learning.fitting_process import FittingProcess
from polyarm.outages import log_now_and_then
from polyarm.serving.reader import Reader
from polyarm.serving.transaction import Transaction
from polyarm.serving.writer import Writer
from polyarm.stats.context.fitting import next_fit
from polyarm.storage import alarms, models

LEASE, RENEWAL_SECONDS = 15 * SECOND, 4
RETRY = 10 * SECOND
# While traffic is too slow to make a fit due, one comes after so many times as long as the last took.
PATIENCE, SHORTEST_WAIT, LONGEST_WAIT = 10, SECOND, 60 * SECOND
ADOPTION_TRIES = 20


class Fitter:
    def __init__(self, reader: Reader, writer: Writer, database_url: str) -> None:
        self._reader, self._writer, self._database_url = reader, writer, database_url
        self.process = FittingProcess()
        self._turn = asyncio.Lock()
        self._failed: set[int] = set()

    async def catch_up(self) -> None:
        async with self._turn:
            for id, serial in await self._reader.run(
                lambda session: alarms.due(session, "fit", session.now())
            ):
                await self._fit(id, serial)
            await self.process.stop_if_idle()

    async def _fit(self, id: str, serial: int) -> None:
        if not (lease := await self._writer.run(partial(_claim, serial))):
            return
        order = Order(
            database_url=self._database_url, serial=serial, now=lease - LEASE, afresh=serial in self._failed
        )
        began, asking = time.monotonic(), asyncio.create_task(self.process.ask(order))
        try:
            while not (await asyncio.wait([asking], timeout=RENEWAL_SECONDS))[0]:
                if not (lease := await self._writer.run(partial(_renew, serial, lease, LEASE))):
                    return  # it has been deleted, or another replica has taken over
        finally:
            asking.cancel()
            await asyncio.wait([asking])
        wait = min(max(round(PATIENCE * (time.monotonic() - began) * SECOND), SHORTEST_WAIT), LONGEST_WAIT)
        if fit := self._checked(id, serial, asking.result()):
            for _ in range(ADOPTION_TRIES):
                if (
                    await self._writer.change(id, partial(_adopt, serial, lease, fit, order.now + wait))
                    is not None
                ):
                    return
                await asyncio.sleep(0.02)  # another replica has the experiment locked
        await self._writer.run(partial(_renew, serial, lease, RETRY))  # it is due again when that runs out

    def _checked(self, id: str, serial: int, answer: Answer) -> Fit | None:
        monitoring.fits.labels("succeeded" if answer.fit else "failed").inc()
        if answer.fit:
            self._failed.discard(serial)
        else:
            self._failed.add(serial)
            log_now_and_then(
                logging.ERROR,
                f"Fitting the model of {id!r} failed, so the last good one stays in use: {answer.failure}",
            )
        return answer.fit


def _claim(serial: int, transaction: Transaction) -> int | None:
    """When the lease ends."""
    now = transaction.session.now()
    return now + LEASE if alarms.claim(transaction.session, serial, "fit", now, now + LEASE) else None


def _renew(serial: int, lease: int, length: int, transaction: Transaction) -> int | None:
    until = transaction.session.now() + length
    return until if alarms.change(transaction.session, serial, "fit", lease, leased_until=until) else None


def _adopt(serial: int, lease: int, fit: Fit, next_at: int, transaction: Transaction, ledger: Ledger) -> bool:
    session, row = transaction.session, ledger.state.row
    due = {"decisions": next_fit(fit.decisions), "if_active_at": next_at, "activity": fit.activity}
    if row.serial != serial or not alarms.change(session, serial, "fit", lease, leased_until=None, **due):
        return False
    models.save(session, serial, fit.model, fit.sample)
    row.fitted, ledger.changed = 1 + secrets.randbits(62) if fit.matters else 0, True
    return True
