"""Looks an experiment over for what a person should hear about: a winner, a changed arm, or amiss rewards."""

from functools import partial
from typing import NamedTuple

from pydantic import BaseModel

from polyarm.clock import SECOND
from polyarm.counting.state import ChangePoint, ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.results.caveats import on_change
from polyarm.results.report import Assessment
from polyarm.results.sentences import differs_by_segment, duration
from polyarm.scheduling.job import Job, Run
from polyarm.schemas.replies import Report
from polyarm.storage.jobs import AT_ONCE, Schedule
from polyarm.storage.session import Session

FEWEST_DECISIONS = 10
# A review waits for a tenth of the experiment's age or of its window, whichever is less, within these bounds.
SHORTEST_WAIT, LONGEST_WAIT = SECOND // 2, 60 * SECOND
# Before this many, no reward at all may well be chance: a rate of 1% gives none one time in twenty.
DECISIONS_WITHOUT_REWARD = 300
# Rewards are late once this share of a run of them is, and on time again once a run has less than the second.
LATE_SHARE, ON_TIME_SHARE = 0.2, 0.05
SHORTEST_RUN = 100


class _Mark(BaseModel):
    """The job's note: the counts of rewards at the start of the present run of them."""

    rewarded: int = 0
    late: int = 0


class _Review(NamedTuple):
    state: ExperimentState
    now: int
    report: Report
    silence: str  # the sentence that says that rewards have stopped, if they have


def _when(state: ExperimentState) -> Schedule:
    is_edited = (
        state.revision != state.incidents.reviewed_revision and state.row.decisions >= FEWEST_DECISIONS
    )
    return AT_ONCE if is_edited or _untold_changes(state) else _after_a_wait(state, state.row.last_event_at)


def _after_a_wait(state: ExperimentState, now: int) -> Schedule:
    if state.row.decisions < FEWEST_DECISIONS:
        return Schedule(at_decision_count=FEWEST_DECISIONS)
    wait = min(max(min(now - state.created_at, state.window) // 10, SHORTEST_WAIT), LONGEST_WAIT)
    return Schedule(at_if_updated=now + wait)


async def _run(run: Run) -> Schedule | None:
    if (review := await run.read(_read)) is None:
        return None  # the end of the recount will bring the job back
    state, mark = review.state, _Mark.model_validate_json(run.note or "{}")
    are_late, next_mark = _lateness(state, mark)
    winner, does_harm = _winner(state, review.report)
    found: dict[str, object] = {
        "winner": winner,
        "winner_does_harm": does_harm,
        "rewards_stopped": bool(review.silence),
        "rewards_late": are_late,
        "verdict": _verdict(review.report),
        "reviewed_revision": state.revision,
    }
    if state.incidents.model_copy(update=found) != state.incidents or _untold_changes(state):
        await run.write(partial(_tell, review, found))
    run.note = next_mark.model_dump_json()
    return _after_a_wait(state, review.now)


def _read(session: Session, state: ExperimentState) -> _Review | None:
    if state.is_unfit_to_report:
        return None
    assessment = Assessment(session, state)
    silence = assessment.caveats.silence(at_least=DECISIONS_WITHOUT_REWARD)
    return _Review(state, session.now(), assessment.verdict_alone(), silence)


def _winner(state: ExperimentState, report: Report) -> tuple[int | None, bool]:
    """The latest winner, and whether it has been found worse than another arm on a metric.

    A win that comes and goes is told once. But after an edit has overturned it, a new win is news.
    """
    told = state.incidents
    if report.winner is None and state.revision != told.reviewed_revision:
        return None, False
    does_harm = told.winner_does_harm or any(each.beats_winner for each in report.metrics.values())
    return state.numbers.get(report.winner or "", told.winner), does_harm


def _verdict(report: Report) -> str | None:
    if differs_by_segment(report.context):
        return "personalised"
    return None if report.winner is None else "winner"


def _lateness(state: ExperimentState, mark: _Mark) -> tuple[bool, _Mark]:
    """Whether many rewards come after the window, and where the run that will be judged next starts."""
    row, are_late = state.row, state.incidents.rewards_late
    rewarded, late = row.rewarded - mark.rewarded, row.late_rewards - mark.late
    # An incident ends only on a long run, so that a nightly file of rewards is not a new one each night.
    length = max(SHORTEST_RUN, row.rewarded // 10) if are_late else SHORTEST_RUN
    if late >= LATE_SHARE * max(rewarded, length):
        are_late = True
    elif rewarded < length:
        return are_late, mark
    elif late < ON_TIME_SHARE * rewarded:
        are_late = False
    return are_late, _Mark(rewarded=row.rewarded, late=row.late_rewards)


def _untold_changes(state: ExperimentState) -> dict[int, ChangePoint]:
    told = state.incidents.changes_told
    return {arm: change for arm, change in state.change_points.items() if change.found_at > told.get(arm, 0)}


def _tell(review: _Review, found: dict[str, object], unit: UnitOfWork, _: int) -> None:
    state, told = unit.state, unit.state.incidents
    changes_told = told.changes_told.copy()
    for arm, change in _untold_changes(state).items():
        changes_told[arm] = change.found_at
        if change.since > told.changes_dropped_at.get(arm, 0):  # otherwise it has been found a second time
            unit.notify("arm_changed", on_change(state, arm, change), arm)
    unit.note_incidents(changes_told=changes_told, **found)

    now = state.incidents
    is_news = now.winner != told.winner or now.winner_does_harm != told.winner_does_harm
    if is_news and now.winner in state.arms:
        unit.notify("winner", review.report.summary, now.winner)
    # Where rewards are known to come late, as in a nightly file, a silence is no news.
    if now.rewards_stopped and not (told.rewards_stopped or told.rewards_late):
        unit.notify("rewards_stopped", review.silence)
    if now.rewards_late and not told.rewards_late:
        advice = "Until they arrive, their decisions count as unrewarded. Lengthen the window to cover them."
        unit.notify(
            "rewards_late", f"Many rewards come after the {duration(state.rules.window)} window. {advice}"
        )


JOB = Job("review", _run, _when, side_by_side=1, share_of_time=0.02)
