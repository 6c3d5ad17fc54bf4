"""Ending an experiment by itself: pinning its winner, or else its leader."""

import logging
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from polyarm.clock import SECOND
from polyarm.counting.state import State
from polyarm.counting.unit_of_work import Ledger
from polyarm.experiments import edits
from polyarm.experiments.views import find_state
from polyarm.learning.evidence import evidence_on, highest
from polyarm.results.report import report_on
from polyarm.results.sentences import differs_by_segment
from polyarm.schemas.experiments import End
from polyarm.serving.transaction import Transaction
from polyarm.storage import alarms
from polyarm.storage.alarms import Alarm
from polyarm.storage.session import Session

logger = logging.getLogger(__name__)

AUTHOR = "polyarm"
# A verdict must hold for a window, or this long if that is less, since a file of rewards may be half loaded.
LONGEST_HOLD = 600 * SECOND
LOOKS_PER_HOLD = 10


class Verdict(BaseModel):
    winner: str
    since: int


@dataclass(frozen=True, slots=True)
class Look:
    """How an experiment stood, as read beside the writer."""

    state: State
    now: int
    winner: str | None
    best: str  # what would be pinned

    @classmethod
    def at(cls, id: str, session: Session) -> Self:
        state, now = find_state(session, id), session.now()
        report = report_on(session, state)
        likeliest = state.arms[highest(state, evidence_on([state], now), state.active)].name
        winner = None if differs_by_segment(report.context) else report.winner
        return cls(state, now, winner, state.definition.pinned_arm or report.leader or likeliest)


def act(look: Look, transaction: Transaction, ledger: Ledger) -> None:
    """End it, or set when to look again."""
    session, state, seen = transaction.session, ledger.state, look.state
    serial, end = state.row.serial, state.definition.end
    if end is None or state.life.ended_at is not None:
        return alarms.set_alarm(session, serial, "end", None)
    if (seen.row.serial, seen.definition, seen.active) != (serial, state.definition, state.active):
        return None  # it stays due
    if seen.recount:
        return alarms.set_alarm(session, serial, "end", Alarm(look.now + SECOND))
    verdict = _verdict(session, look) if end.on_winner and look.winner == look.best else None
    if reason := _reason(end, look, verdict):
        return _end(transaction, ledger, look.best, reason)

    alarm, hold = Alarm(_deadline(end, state), end.after_decisions), _hold(state)
    if end.on_winner:
        alarm.if_active_at, alarm.activity = look.now + hold // LOOKS_PER_HOLD, seen.row.activity
    if verdict:
        alarm.note = verdict.model_dump_json()
        alarm.due_at = min(filter(None, (alarm.due_at, verdict.since + hold)))
    return alarms.set_alarm(session, serial, "end", alarm)


def _hold(state: State) -> int:
    return min(state.window, LONGEST_HOLD)


def _deadline(end: End, state: State) -> int | None:
    return state.created_at + round(end.after_seconds * SECOND) if end.after_seconds else None


def _verdict(session: Session, look: Look) -> Verdict:
    note = alarms.note(session, look.state.row.serial, "end")
    earlier = Verdict.model_validate_json(note) if note else None
    return earlier if earlier and earlier.winner == look.best else Verdict(winner=look.best, since=look.now)


def _reason(end: End, look: Look, verdict: Verdict | None) -> str | None:
    if verdict and look.now - verdict.since >= _hold(look.state):
        return "on_winner"
    if (deadline := _deadline(end, look.state)) and look.now >= deadline:
        return "after_seconds"
    if end.after_decisions and look.state.row.decisions >= end.after_decisions:
        return "after_decisions"
    return None


def _end(transaction: Transaction, ledger: Ledger, arm: str, reason: str) -> None:
    state = ledger.state
    state.life.ended_at = ledger.tick()
    definition = state.definition.model_copy(update={"pinned_arm": arm})
    edits.redefine(transaction, ledger, definition, AUTHOR, {"pinned_arm": arm, "ended": reason})
    alarms.set_alarm(transaction.session, state.row.serial, "end", None)
    logger.info("Ending %r (%s), and pinning %r", state.row.id, reason, arm)
