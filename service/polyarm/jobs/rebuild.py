"""Carries a rebuild through to its end, and then removes the generations that it has replaced."""

import logging
from collections.abc import Callable
from functools import partial

from polyarm.counting import rebuild
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.scheduling.job import Job, Run
from polyarm.storage.jobs import AT_ONCE, Schedule

# Fills in what the decisions after one number and through another lack, if an earlier version stored them.
type Upgrade = Callable[[UnitOfWork, int, int], None]

LOG_EVERY = 100_000  # decisions

logger = logging.getLogger(__name__)


def _when(state: ExperimentState) -> Schedule | None:
    return AT_ONCE if state.rebuild else None


async def _run(upgrade: Upgrade, run: Run) -> Schedule | None:
    return await run.repeat(lambda: run.write(partial(_rebuild_some, upgrade)))


def _rebuild_some(upgrade: Upgrade, unit: UnitOfWork, chunk: int) -> Schedule | None:
    state, row = unit.state, unit.state.row
    if state.rebuild is None:
        return None if rebuild.drop_replaced(unit, chunk) else AT_ONCE
    done = rebuild.counted_through(state)
    if done == state.retention.trimmed or done // LOG_EVERY < (done + chunk) // LOG_EVERY:
        logger.info("Recounting %r: %d of %d decisions", row.id, done, row.decisions)
    upgrade(unit, done, done + chunk)
    if rebuild.advance(unit, chunk):
        logger.info("Recounted %r", row.id)
    return AT_ONCE


def job(upgrade: Upgrade) -> Job:
    return Job("rebuild", partial(_run, upgrade), _when)
