"""Removes the rows of a deleted experiment, whose id was freed at once."""

from functools import partial

from polyarm.scheduling.job import Job, Run
from polyarm.scheduling.steps import ExperimentLockedError
from polyarm.serving.transaction import Transaction
from polyarm.storage import catalog
from polyarm.storage.jobs import AT_ONCE, Schedule
from polyarm.storage.session import Session


def _finds(session: Session) -> dict[int, Schedule]:
    return dict.fromkeys(catalog.deleted(session), AT_ONCE)


async def _run(run: Run) -> Schedule | None:
    return await run.repeat(lambda: run.transact(partial(_purge_some, run.serial)))


def _purge_some(serial: int, transaction: Transaction, chunk: int) -> Schedule | None:
    session = transaction.session
    if catalog.lock_if_free(session, serial):
        return None if catalog.purge(session, serial, chunk) else AT_ONCE
    if serial in catalog.deleted(session):
        raise ExperimentLockedError
    return None


JOB = Job("purge", _run, finds=_finds)
