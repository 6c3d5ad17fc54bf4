"""Analyses an experiment as its traffic grows, and stores the result for every replica to serve by."""

from functools import partial

from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.learning import analysis
from polyarm.learning.analysis import Findings
from polyarm.scheduling.job import Job, Run
from polyarm.stats.analysis import FEWEST_DECISIONS, FIRST_WHEN_STEADY
from polyarm.storage.jobs import Schedule
from polyarm.storage.session import Session

LONGEST_WAIT = 60 * SECOND  # however slow the traffic, a change waits no longer than this to be analysed
DECISIONS_WORTH_ANALYSING = FIRST_WHEN_STEADY // 2 + 1  # each is two changes, with its outcome


def _when(state: ExperimentState) -> Schedule | None:
    row = state.row
    if state.definition.seed is not None or state.is_unfit_to_report:
        return None  # the writer analyses a seeded experiment itself, and a rebuild will call for an analysis
    if _is_worth_analysing(state):
        return Schedule(after_changes=row.analyse_after, if_changed_at=row.last_event_at + LONGEST_WAIT)
    if row.changes >= row.analyse_after and not analysis.is_due(state):
        return Schedule(after_decisions=FEWEST_DECISIONS)
    return Schedule(after_changes=row.analyse_after, after_decisions=DECISIONS_WORTH_ANALYSING)


def _is_worth_analysing(state: ExperimentState) -> bool:
    return state.analysis is not None or state.row.decisions >= DECISIONS_WORTH_ANALYSING


async def _run(run: Run) -> Schedule | None:
    source, found = await run.read(_analyse)
    return await run.write(partial(_store, source, found)) if found else _when(source)


def _analyse(session: Session, state: ExperimentState) -> tuple[ExperimentState, Findings | None]:
    is_needed = _when(state) is not None and (analysis.is_due(state) or _is_worth_analysing(state))
    return state, analysis.analyse(session, state) if is_needed else None


def _store(source: ExperimentState, found: Findings, unit: UnitOfWork, _: int) -> Schedule | None:
    unit.tick()
    analysis.store(unit, found, source)
    return _when(unit.state)


JOB = Job("analyse", _run, _when, at_once=1, share_of_time=0.1)
