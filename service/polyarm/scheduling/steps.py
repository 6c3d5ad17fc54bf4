"""The writes of background jobs, which are committed together between batches of traffic."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from polyarm.errors import ApiError
from polyarm.serving.transaction import Transaction
from polyarm.serving.writer import Writer
from polyarm.storage import jobs

IDLE_CHUNK, SMALLEST_CHUNK = 1_000, 40  # rows
SMALLEST_SHARE = 5  # of a chunk that several experiments share
LOCK_TRIES, LOCK_PAUSE_SECONDS = 20, 0.02


class ExperimentGoneError(Exception):
    """The experiment has been deleted."""


class ExperimentLockedError(Exception):
    """Another transaction has locked the experiment."""


class LeaseLostError(Exception):
    """The job's lease has run out, and another replica has taken the job over."""


@dataclass(frozen=True, slots=True)
class Step[T]:
    job: str
    serial: int
    id: str | None
    lease: int
    work: Callable[[Transaction, int], T]  # it is also given its chunk


def chunk_size(writer: Writer) -> int:
    """How many rows background work should take at a time.

    Under traffic it is twice a batch. Callers then hardly notice, and work that follows every decision, such
    as closing its window, still keeps up.
    """
    batch = writer.recent_batch_size
    return max(SMALLEST_CHUNK, 2 * batch) if batch else IDLE_CHUNK


class Steps:
    """Gathers the steps that jobs are waiting to take, and commits them in one transaction."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._waiting: list[tuple[Step[Any], asyncio.Future[Any]]] = []
        self._committing: asyncio.Task[None] | None = None

    async def take[T](self, step: Step[T]) -> T:
        for _ in range(LOCK_TRIES - 1):
            try:
                return await self._enqueue(step)
            except ExperimentLockedError:
                await asyncio.sleep(LOCK_PAUSE_SECONDS)
        return await self._enqueue(step)

    def _enqueue[T](self, step: Step[T]) -> asyncio.Future[T]:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((step, answer))
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._commit_waiting())
        return answer

    async def _commit_waiting(self) -> None:
        while self._waiting:
            waiting, self._waiting = self._waiting, []
            outcomes = await self._commit([step for step, _ in waiting])
            for (_, answer), outcome in zip(waiting, outcomes, strict=True):
                if answer.done():  # its run has been cancelled
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)
            await asyncio.sleep(0)  # so that those who have just been answered can join the next commit

    async def _commit(self, steps: list[Step[Any]]) -> list[Any]:
        """Each step's result, or the exception that it failed with."""
        lock = self._writer.gentle_lock([step.id for step in steps if step.id])
        try:
            return await self._writer.run(partial(_take_all, steps, lock, chunk_size(self._writer)))
        except Exception as error:
            is_outage = isinstance(error, ApiError) and error.code == "unavailable"
            if is_outage or len(steps) == 1:
                return [error] * len(steps)
        # One of them is at fault, and must not hold up the others.
        return [outcome for step in steps for outcome in await self._commit([step])]


def _take_all(
    steps: list[Step[Any]], lock: Callable[[Transaction], object], chunk: int, transaction: Transaction
) -> list[Any]:
    """Each job has a whole chunk, which its experiments share."""
    lock(transaction)
    leases = jobs.leases(transaction.session, {step.serial for step in steps})
    experiments = Counter(step.job for step in steps)
    outcomes: list[Any] = []
    for step in steps:
        if (step.serial, step.lease) not in leases:
            outcomes.append(LeaseLostError())
        elif leases[step.serial, step.lease] != step.id:
            outcomes.append(ExperimentGoneError())
        elif step.id is not None and step.id not in transaction.units:
            outcomes.append(transaction.unreadable.get(step.id) or ExperimentLockedError())
        else:
            outcomes.append(step.work(transaction, max(chunk // experiments[step.job], SMALLEST_SHARE)))
    return outcomes
