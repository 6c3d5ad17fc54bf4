"""Analyses an experiment as its traffic grows, and stores the result for every replica to serve by."""

from functools import partial

from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.learning import analysis
from polyarm.scheduling.job import Job, Run
from polyarm.stats.analysis import FEWEST_DECISIONS, UPDATES_BEFORE_FIRST_ANALYSIS
from polyarm.storage.jobs import Schedule
from polyarm.storage.session import Session

LONGEST_WAIT = 60 * SECOND  # however slow the traffic, an update waits no longer than this to be analysed
DECISIONS_WORTH_ANALYSING = UPDATES_BEFORE_FIRST_ANALYSIS // 2 + 1  # each is two updates, with its outcome


def _when(state: ExperimentState) -> Schedule | None:
    row = state.row
    if state.definition.seed is not None or state.is_unfit_to_report:
        return None  # the writer analyses a seeded experiment itself, and a rebuild will call for an analysis
    if _is_worth_analysing(state):  # then slow traffic does not wait for its next analysis either
        return Schedule(at_update_count=row.analyse_after, at_if_updated=row.last_event_at + LONGEST_WAIT)
    if row.updates >= row.analyse_after and not analysis.is_due(state):
        # A shift has called for an analysis, but there are too few decisions for one yet.
        return Schedule(at_decision_count=FEWEST_DECISIONS)
    # The experiment is young, and waits for its first analysis.
    return Schedule(at_update_count=row.analyse_after, at_decision_count=DECISIONS_WORTH_ANALYSING)


def _is_worth_analysing(state: ExperimentState) -> bool:
    return state.analysis is not None or state.row.decisions >= DECISIONS_WORTH_ANALYSING


async def _run(run: Run) -> Schedule | None:
    source, found = await run.read(_analyse)
    return await run.write(partial(_store, source, found)) if found else _when(source)


def _analyse(session: Session, state: ExperimentState) -> tuple[ExperimentState, analysis.Result | None]:
    is_needed = _when(state) is not None and (analysis.is_due(state) or _is_worth_analysing(state))
    return state, analysis.analyse(session, state) if is_needed else None


def _store(source: ExperimentState, found: analysis.Result, unit: UnitOfWork, _: int) -> Schedule | None:
    unit.tick()
    analysis.store(unit, found, source)
    return _when(unit.state)


JOB = Job("analyse", _run, _when, side_by_side=1, share_of_time=0.1)
