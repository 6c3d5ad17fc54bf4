"""Taking old decisions out of the log, a chunk at a time.

A decision is first trimmed: it is counted into the checkpoint, and no request finds it any more. It is erased
once it has been trimmed and unchanged for a grace, so that those who follow the feed can see how it ended.
"""

from dataclasses import asdict, replace
from itertools import takewhile

from pydantic import BaseModel

from polyarm.clock import SECOND
from polyarm.counting.state import starting_stats
from polyarm.counting.unit_of_work import Books, Ledger
from polyarm.serving.transaction import Transaction
from polyarm.storage import alarms, catalog, holds, statements, sums
from polyarm.storage.alarms import Alarm
from polyarm.storage.rows import DecisionRow
from polyarm.storage.session import Session

LONGEST_GRACE = 3600 * SECOND  # for the feed; no longer than the decisions were kept
SHORTEST_PAUSE, LONGEST_PAUSE = SECOND // 2, 60 * SECOND


class Mark(BaseModel):
    """How far trimming and the feed had come at some moment."""

    at: int = 0
    trimmed: int = 0
    feed: int = 0


class Marks(BaseModel):
    ripe: Mark = Mark()  # at least a grace ago, so what lies within it may be erased
    next: Mark = Mark()


def retain(chunk: int, transaction: Transaction, ledger: Ledger) -> bool:
    """Whether there is more to do at once."""
    session, state, now = transaction.session, ledger.state, ledger.now
    row, life, seconds = state.row, state.life, state.definition.keep_seconds
    if seconds is None and life.erased == life.trimmed:
        alarms.set_alarm(session, row.serial, "trim", None)
        return False
    keep, before = round((seconds or 0) * SECOND), replace(life)
    if seconds is not None and not state.recount:  # which starts from the checkpoint
        last = min(life.trimmed + chunk, row.closed_through)
        _trim(session, ledger, _oldest(session, row.serial, life.trimmed, last, now - keep))
    marks = _marks(session, ledger, grace=0 if row.feed is None else min(keep, LONGEST_GRACE))
    _erase(session, ledger, marks.ripe, chunk)

    if life != before:
        ledger.changed = True
        catalog.update_definition(session, row.serial, **asdict(life))
    has_more = max(life.trimmed - before.trimmed, life.erased - before.erased) >= chunk
    pause = min(max(keep // 100, SHORTEST_PAUSE), LONGEST_PAUSE)
    due_at = now if has_more else max(now + pause, _next_due(session, ledger, keep))
    alarms.set_alarm(session, row.serial, "trim", Alarm(due_at, note=marks.model_dump_json()))
    return has_more


def _marks(session: Session, ledger: Ledger, grace: int) -> Marks:
    row, life = ledger.state.row, ledger.state.life
    marks = Marks.model_validate_json(alarms.note(session, row.serial, "trim") or "{}")
    present = Mark(at=ledger.now, trimmed=life.trimmed, feed=row.feed or 0)
    if not grace:
        return Marks(ripe=present, next=present)
    if marks.next.at + grace <= ledger.now:
        return Marks(ripe=marks.next, next=present)
    return marks if marks.next.trimmed > life.erased else Marks(ripe=marks.ripe, next=present)


def _erase(session: Session, ledger: Ledger, ripe: Mark, chunk: int) -> None:
    serial, life = ledger.state.row.serial, ledger.state.life
    held = holds.earliest(session, serial, ledger.now)
    last = min(life.erased + chunk, ripe.trimmed, ripe.trimmed if held is None else held)
    decisions = statements.load_decisions(session, statements.BETWEEN, [(serial, life.erased, last)])
    if erased := list(takewhile(lambda decision: (decision.change or 0) <= ripe.feed, decisions)):
        catalog.erase_decisions(session, serial, life.erased, erased[-1].number)
        life.erased = erased[-1].number
        life.erased_change = max(life.erased_change, *(decision.change or 0 for decision in erased))


def _oldest(session: Session, serial: int, after: int, through: int, until: int) -> list[DecisionRow]:
    decisions = statements.load_decisions(session, statements.BETWEEN, [(serial, after, through)])
    return list(takewhile(lambda decision: decision.decided_at <= until, decisions))


def _trim(session: Session, ledger: Ledger, decisions: list[DecisionRow]) -> None:
    if not decisions:
        return
    state, changes = ledger.state, statements.Changes()
    stats = sums.checkpoint_stats(session, state.row.serial)
    for arm in {decision.arm for decision in decisions} & (state.arms.keys() - stats.keys()):
        stats[arm] = starting_stats(state.arms[arm], state.rules)
    checkpoint = Books(stats)
    for decision in decisions:
        ledger.count(checkpoint, decision)
    checkpoint.hand_over(changes, state.row.serial, sums.CHECKPOINT)
    changes.save(session)
    state.life.trimmed = decisions[-1].number


def _next_due(session: Session, ledger: Ledger, keep: int) -> int:
    """When the oldest decision that is left on disk, or else the next to be made, has had its time."""
    serial, erased = ledger.state.row.serial, ledger.state.life.erased
    oldest = statements.load_decisions(session, statements.BY_NUMBER, [(serial, erased + 1)])
    return (oldest[0].decided_at if oldest else ledger.now) + keep
