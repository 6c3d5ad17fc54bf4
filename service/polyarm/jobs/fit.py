"""Has an experiment's context model fitted as its log grows, and puts the new model in use."""

import logging
import secrets
import time
from functools import partial

from polyarm import monitoring
from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import PolyarmError
from polyarm.learning.fit import StoredFit
from polyarm.learning.fitters import PROCESSES, Fitters
from polyarm.outages import log_now_and_then
from polyarm.scheduling.job import Job, Run
from polyarm.scheduling.scheduler import RETRY
from polyarm.stats.context.fitting import next_fit
from polyarm.storage import models
from polyarm.storage.jobs import AT_ONCE, Schedule

# While traffic is too slow to make a fit due, the next comes after this many times as long as the last took.
PATIENCE, SHORTEST_WAIT, LONGEST_WAIT = 10, SECOND, 60 * SECOND
SLOW_FIT = 2 * SECOND
SLOW = "slow"  # the note that a slow fit leaves for the next


def _when(state: ExperimentState) -> Schedule | None:
    return AT_ONCE if state.row.uses_context else None


async def _run(fitters: Fitters, run: Run) -> Schedule | None:
    was_slow = run.note == SLOW
    now, began = await run.read(lambda session, _: session.now()), time.monotonic()
    if was_slow and fitters.is_fitting_slowly:  # the other process is kept for the quick fits
        return Schedule(at=now + SHORTEST_WAIT)
    try:
        fit = await fitters.fit(run.serial, now, is_slow=was_slow)
    except PolyarmError as failure:
        fit = None
        message = f"Fitting the model of {run.id!r} failed, so the last good one stays in use: {failure}"
        log_now_and_then(logging.ERROR, message)
    took = round((time.monotonic() - began) * SECOND)
    monitoring.fits.labels("succeeded" if fit else "failed").inc()
    run.note = SLOW if took > SLOW_FIT else None
    if fit is None:
        return Schedule(at=now + took + RETRY)
    await run.write(partial(_put_in_use, fit))
    wait = min(max(PATIENCE * took, SHORTEST_WAIT), LONGEST_WAIT)
    return Schedule(at_decision_count=next_fit(fit.decisions), at_if_updated=now + wait)


def _put_in_use(fit: StoredFit, unit: UnitOfWork, _: int) -> None:
    models.save(unit.session, unit.state.row.serial, fit.model, fit.sample, fit.findings)
    unit.state.row.model_stamp = secrets.randbits(62) if fit.model else None


def job(fitters: Fitters) -> Job:
    return Job("fit", partial(_run, fitters), _when, side_by_side=1, lanes=PROCESSES)
