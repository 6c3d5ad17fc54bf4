"""Finds the jobs that are due, takes a lease on each, runs it, and stores when it is next due."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeGuard

from polyarm.clock import SECOND
from polyarm.errors import ApiError
from polyarm.outages import log_job_failure
from polyarm.scheduling.job import Job, Run
from polyarm.scheduling.steps import ExperimentGoneError, ExperimentLockedError, LeaseLostError, Steps
from polyarm.serving.reader import Reader
from polyarm.serving.transaction import Transaction
from polyarm.serving.writer import Writer
from polyarm.storage import jobs
from polyarm.storage.jobs import AT_ONCE, Due, Finished, Schedule
from polyarm.storage.session import Session

POLL_SECONDS = 0.2
LEASE = 10 * SECOND  # if a replica dies, another takes its jobs over after this long
RENEWAL_SECONDS = 3
RETRY = 10 * SECOND  # after a failure
LONGEST_REST_SECONDS = 5


class Scheduler:
    """Each lane of a job has a task of its own, so that a slow one holds up no other."""

    def __init__(self, all_jobs: Sequence[Job], reader: Reader, writer: Writer) -> None:
        self._jobs = all_jobs
        self._reader, self._writer, self._steps = reader, writer, Steps(writer)
        self._tasks: dict[asyncio.Task[None], Job] = {}
        self._starting = asyncio.Lock()

    async def run_forever(self) -> None:
        try:
            while True:
                with _logging_failures("Looking for due jobs"):
                    await self._start_due()
                await asyncio.sleep(POLL_SECONDS)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def catch_up(self, names: Collection[str] | None = None) -> None:
        """Do all that is due, or only the jobs named, in a fixed order so that simulations repeat."""
        async with self._starting:
            if self._tasks:
                await asyncio.wait(self._tasks)
            locked: set[Due] = set()
            while due := await self._find_due(names, except_for=locked):
                job, serials = next(iter(due.items()))
                locked |= await self._run_for(job, serials, rests=False)

    async def _start_due(self) -> None:
        async with self._starting:
            self._tasks = {task: job for task, job in self._tasks.items() if not task.done()}
            busy = list(self._tasks.values())
            idle = [job.name for job in self._jobs if busy.count(job) < job.lanes]
            for job, serials in (await self._find_due(idle)).items():
                self._tasks[asyncio.create_task(self._run_in_background(job, serials))] = job

    async def _find_due(
        self, names: Collection[str] | None, except_for: Collection[Due] = ()
    ) -> dict[Job, list[int]]:
        """The serials of the experiments that each of these jobs is due for."""
        wanted = [job for job in self._jobs if names is None or job.name in names]
        found, due = await self._reader.run(partial(_look, wanted))
        if found:
            due = await self._writer.run(partial(_schedule, found))
        serials = defaultdict(list)
        for each in due:
            if each not in except_for:
                serials[each.job].append(each.serial)
        return {job: serials[job.name] for job in wanted if job.name in serials}

    async def _run_in_background(self, job: Job, serials: list[int]) -> None:
        with _logging_failures(f"Scheduling the job {job.name}"):
            await self._run_for(job, serials, rests=True)

    async def _run_for(self, job: Job, serials: list[int], *, rests: bool) -> set[Due]:
        """Run a job for these experiments. Returns those that had to be left because they are locked."""
        locked: set[Due] = set()
        for start in range(0, len(serials), job.side_by_side):
            began = time.monotonic()
            locked |= await self._run_side_by_side(job, serials[start : start + job.side_by_side])
            if rests and job.share_of_time < 1 and self._writer.recent_batch_size:
                rest = (time.monotonic() - began) * (1 / job.share_of_time - 1)
                await asyncio.sleep(min(rest, LONGEST_REST_SECONDS))
        return locked

    async def _run_side_by_side(self, job: Job, serials: list[int]) -> set[Due]:
        lease = secrets.randbits(62)
        running: dict[Run, asyncio.Task[Schedule | None]] = {}
        try:
            claims = await self._writer.run(
                lambda transaction: jobs.claim(transaction.session, job.name, serials, lease, LEASE)
            )
            for claim in claims:
                run = Run(job, claim, lease, self._reader, self._steps)
                running[run] = asyncio.ensure_future(job.run(run))
            while running and (await asyncio.wait(running.values(), timeout=RENEWAL_SECONDS))[1]:
                await self._writer.run(
                    lambda transaction: jobs.renew(transaction.session, job.name, serials, lease, LEASE)
                )
        finally:  # also when the service stops, so that the next replica need not wait for the lease
            for task in running.values():
                task.cancel()
            outcomes = await asyncio.gather(*running.values(), return_exceptions=True)
            by_run = dict(zip(running, outcomes, strict=True))
            for run, outcome in by_run.items():
                if _is_failure(outcome) and not isinstance(outcome, ApiError):  # those are logged where found
                    log_job_failure(f"The job {job.name} of {run.id!r}", outcome)
            await self._writer.run(partial(_release, job, serials, lease, by_run))
        taken = {
            run.serial for run, outcome in by_run.items() if not isinstance(outcome, ExperimentLockedError)
        }
        return {Due(job.name, serial) for serial in serials if serial not in taken}


def _look(wanted: list[Job], session: Session) -> tuple[dict[Due, Schedule], list[Due]]:
    """What the jobs find that they are needed for, and what is due already."""
    found = {Due(job.name, serial): when for job in wanted for serial, when in job.finds(session).items()}
    return found, jobs.find_due(session, LEASE)


def _schedule(found: dict[Due, Schedule], transaction: Transaction) -> list[Due]:
    jobs.bring_forward(transaction.session, found)
    return jobs.find_due(transaction.session, LEASE)


def _release(
    job: Job, serials: list[int], lease: int, outcomes: Mapping[Run, object], transaction: Transaction
) -> None:
    finished = dict.fromkeys(serials, Finished(AT_ONCE, None))  # for any that was claimed, but never began
    for run, outcome in outcomes.items():
        finished[run.serial] = Finished(_next_schedule(outcome, transaction.session.now()), run.note)
    jobs.release(transaction.session, job.name, lease, finished)


def _next_schedule(outcome: object, now: int) -> Schedule | None:
    if outcome is None or isinstance(outcome, ExperimentGoneError):
        return None
    if isinstance(outcome, Schedule):
        return outcome
    return Schedule(at=now + RETRY) if _is_failure(outcome) else AT_ONCE


def _is_failure(outcome: object) -> TypeGuard[Exception]:
    expected = ExperimentGoneError | ExperimentLockedError | LeaseLostError
    return isinstance(outcome, Exception) and not isinstance(outcome, expected)


@contextmanager
def _logging_failures(what: str) -> Iterator[None]:
    try:
        yield
    except ApiError:
        pass  # an outage, which is logged where it is found
    except Exception as error:
        log_job_failure(what, error)
