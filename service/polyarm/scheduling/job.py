"""What a background job is, and what it is given to work with."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from polyarm.counting.state import ExperimentState, find_state
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import ApiError
from polyarm.scheduling.steps import ExperimentGoneError, Step, Steps
from polyarm.serving.reader import Reader
from polyarm.serving.transaction import Transaction
from polyarm.storage.jobs import AT_ONCE, Claim, Schedule
from polyarm.storage.session import Session

TURN_SECONDS = 2  # how long a job works on one experiment before the others get their turn


@dataclass(frozen=True, slots=True)
class Job:
    """Work that is done for one experiment at a time, by one replica at a time.

    A run may be cut off at any point and started again, so it keeps its progress in the database.
    """

    name: str
    # Does the work, and returns when it is next due, or None if it is finished.
    run: Callable[[Run], Awaitable[Schedule | None]]
    # When it is due for an experiment that has just been created or changed, or None if it is not needed.
    when: Callable[[ExperimentState], Schedule | None] = lambda state: None
    # For work that no change to an experiment announces: finds the experiments that need it, by serial.
    finds: Callable[[Session], dict[int, Schedule]] = lambda session: {}
    side_by_side: int = 20  # how many experiments it works on at the same time
    lanes: int = 1  # how many such groups of experiments may be under way, each at its own pace
    share_of_time: float = 1.0  # under traffic, it rests so as to work for only this share of the time


class Run:
    """One run of a job for one experiment."""

    def __init__(self, job: Job, claim: Claim, lease: int, reader: Reader, steps: Steps) -> None:
        self.serial, self.id = claim.serial, claim.id
        self.note = claim.note  # any text that is left here is handed to the next run
        self._job, self._lease, self._reader, self._steps = job, lease, reader, steps
        self._turn_ends = time.monotonic() + TURN_SECONDS

    async def read[T](self, query: Callable[[Session, ExperimentState], T]) -> T:
        """Look at the experiment beside the writer, which takes no lock and holds up no request."""
        id = self._existing_id()

        def with_state(session: Session) -> T:
            try:
                state = find_state(session, id)
            except ApiError as error:
                if error.code == "experiment_not_found":
                    raise ExperimentGoneError from None
                raise
            if state.row.serial != self.serial:  # its id has been given to another
                raise ExperimentGoneError
            return query(session, state)

        return await self._reader.run(with_state)

    async def write[T](self, work: Callable[[UnitOfWork, int], T]) -> T:
        """Change the experiment under its lock, between two batches of traffic.

        `work` is also told its chunk: how many rows it can take without holding requests up for long.
        """
        id = self._existing_id()

        def with_unit(transaction: Transaction, chunk: int) -> T:
            unit = transaction.units[id]
            unit.save()  # another job may have changed it in this transaction
            return work(unit, chunk)

        return await self.transact(with_unit)

    async def transact[T](self, work: Callable[[Transaction, int], T]) -> T:
        """Like `write`, but also for an experiment that has been deleted, and so has no unit of work."""
        return await self._steps.take(Step(self._job.name, self.serial, self.id, self._lease, work))

    async def repeat(self, step: Callable[[], Awaitable[Schedule | None]]) -> Schedule | None:
        """Take a step again and again while it answers AT_ONCE, until the run has had its turn."""
        while (schedule := await step()) == AT_ONCE and time.monotonic() < self._turn_ends:
            pass
        return schedule

    def _existing_id(self) -> str:
        if self.id is None:
            raise ExperimentGoneError
        return self.id
