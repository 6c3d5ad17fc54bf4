"""Ends an experiment once a condition of its `end` is met, by pinning its winner, or else its favourite."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from pydantic import BaseModel

from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.experiments import edits
from polyarm.learning.context_model import context_model_of
from polyarm.learning.evidence import contending, evidence_on
from polyarm.results.report import Assessment
from polyarm.results.sentences import differs_by_segment, quoted
from polyarm.scheduling.job import Job, Run
from polyarm.stats.policies import Med
from polyarm.storage.jobs import AT_ONCE, NEVER, Schedule
from polyarm.storage.session import Session

# A winner must hold for a window, or this long if that is less, since a file of rewards may be half loaded.
LONGEST_HOLD = 600 * SECOND
READINGS_PER_HOLD = 10

_REASONS = {
    "on_winner": "it has a winner",
    "after_seconds": "its time is up",
    "after_decisions": "it has made all its decisions",
}

logger = logging.getLogger(__name__)


class _Streak(BaseModel):
    """The job's note: since when every reading of the report has named this winner."""

    winner: str
    since: int


@dataclass(frozen=True, slots=True)
class _Reading:
    """How an experiment stood, as read beside the writer."""

    state: ExperimentState
    now: int
    best: str  # the arm that an ending would pin
    best_has_won: bool

    @classmethod
    def take(cls, session: Session, state: ExperimentState) -> Self:
        assessment = Assessment(session, state)
        now, report = session.now(), assessment.verdict_alone()
        best = state.definition.pinned_arm or report.winner or _favourite(session, state, now)
        may_do_harm = assessment.doubtful_metrics() or any(
            each.beats_winner for each in report.metrics.values()
        )
        has_won = report.winner == best and not (may_do_harm or differs_by_segment(report.context))
        return cls(state, now, best, has_won)


def _favourite(session: Session, state: ExperimentState, now: int) -> str:
    """The best guess at the best arm, from all that has been learned and not only what can be proved."""
    arms = [arm for arm, contends in zip(state.arms, contending(state), strict=True) if contends]
    columns = state.columns_of(arms)
    if model := context_model_of(session, state):
        scores = model.evidence([None], evidence_on([state], now)).estimate[0, columns]
    else:  # med shrinks each estimate by its uncertainty, so that a lucky arm with few rewards is passed over
        scores = Med().preferences(evidence_on([state], now).among(columns))[0]
    return state.arms[arms[scores.argmax()]].name


def _when(state: ExperimentState) -> Schedule | None:
    return AT_ONCE if state.definition.end and state.ended_at is None else None


async def _run(run: Run) -> Schedule | None:
    reading = await run.read(_Reading.take)
    state, now, end = reading.state, reading.now, reading.state.definition.end
    if end is None or state.ended_at is not None or state.is_unfit_to_report:
        return None  # an edit, or the end of the recount, will bring the job back

    streak = _streak(reading, run.note) if end.on_winner and reading.best_has_won else None
    run.note = streak.model_dump_json() if streak else None
    hold = min(state.window, LONGEST_HOLD)
    # A metric may show harm only once the windows of the decisions that made the winner have closed.
    held_at = streak.since + (state.window if state.series else hold) if streak else NEVER
    deadline = state.created_at + round(end.after_seconds * SECOND) if end.after_seconds else NEVER
    excluded = state.row.decisions - state.counted_decisions
    enough_decisions = end.after_decisions + excluded if end.after_decisions else NEVER
    conditions = {
        "on_winner": now >= held_at,
        "after_seconds": now >= deadline,
        "after_decisions": state.row.decisions >= enough_decisions,
    }
    if reason := next((name for name, is_met in conditions.items() if is_met), None):
        return await run.write(partial(_end, reading, reason))

    schedule = Schedule(at=min(held_at, deadline), at_decision_count=enough_decisions)
    return replace(schedule, at_if_updated=now + hold // READINGS_PER_HOLD) if end.on_winner else schedule


def _streak(reading: _Reading, note: str | None) -> _Streak:
    earlier = _Streak.model_validate_json(note) if note else None
    since = earlier.since if earlier and earlier.winner == reading.best else reading.now
    return _Streak(winner=reading.best, since=min(since, reading.now))  # the clock may have been put back


def _end(reading: _Reading, reason: str, unit: UnitOfWork, _: int) -> Schedule | None:
    state, seen = unit.state, reading.state
    if state.revision != seen.revision:
        return AT_ONCE  # it has been edited since the reading
    edits.end_experiment(unit, reading.best, reason)
    unit.notify(
        "ended",
        f"It has ended, since {_REASONS[reason]}. {quoted(reading.best)} is pinned.",
        state.candidates[0],
    )
    logger.info("Ending %r (%s), and pinning %r", state.row.id, reason, reading.best)
    return None


JOB = Job("end", _run, _when, side_by_side=1)
