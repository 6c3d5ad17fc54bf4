"""Has an experiment's context model fitted as its log grows, and puts the new model in use."""

import logging
import secrets
import time
from functools import partial

from polyarm import monitoring
from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.learning.fit import Fit, FitRequest
from polyarm.learning.fitting_process import FittingProcess
from polyarm.outages import log_now_and_then
from polyarm.scheduling.job import Job, Run
from polyarm.scheduling.scheduler import RETRY
from polyarm.stats.context.fitting import next_fit
from polyarm.storage import models
from polyarm.storage.jobs import AT_ONCE, Schedule

# While traffic is too slow to make a fit due, the next comes after this many times as long as the last took.
PATIENCE, SHORTEST_WAIT, LONGEST_WAIT = 10, SECOND, 60 * SECOND
FAILED = "failed"  # the note that a failed fit leaves for the next


def _when(state: ExperimentState) -> Schedule | None:
    return AT_ONCE if state.row.uses_context else None


async def _run(process: FittingProcess, run: Run) -> Schedule | None:
    now, began = await run.read(lambda session, _: session.now()), time.monotonic()
    reply = await process.fit(FitRequest(serial=run.serial, now=now, cold_start=run.note == FAILED))
    took = round((time.monotonic() - began) * SECOND)
    monitoring.fits.labels("succeeded" if reply.fit else "failed").inc()
    run.note = None if reply.fit else FAILED
    if reply.fit is None:
        message = (
            f"Fitting the model of {run.id!r} failed, so the last good one stays in use: {reply.failure}"
        )
        log_now_and_then(logging.ERROR, message)
        return Schedule(at=now + took + RETRY)
    await run.write(partial(_put_in_use, reply.fit))
    wait = min(max(PATIENCE * took, SHORTEST_WAIT), LONGEST_WAIT)
    return Schedule(at_decision_count=next_fit(reply.fit.decisions), at_if_updated=now + wait)


def _put_in_use(fit: Fit, unit: UnitOfWork, _: int) -> None:
    models.save(unit.session, unit.state.row.serial, fit.model, fit.sample)
    unit.state.row.model_stamp = secrets.randbits(62) if fit.serves else None


def job(process: FittingProcess) -> Job:
    return Job("fit", partial(_run, process), _when, side_by_side=1)
