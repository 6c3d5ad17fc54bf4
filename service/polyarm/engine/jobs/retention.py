"""Taking old decisions out of the log, a chunk at a time.

A decision is first trimmed: it is counted into the checkpoint, and no request finds it any more. Then it is
erased. Between the two it cannot change, so those who follow the feed have time to see how it ended.
"""

from dataclasses import asdict
from itertools import takewhile

from polyarm.engine.clock import SECOND
from polyarm.engine.ledger import Books, Ledger
from polyarm.engine.state import starting_stats
from polyarm.engine.transaction import Transaction
from polyarm.storage import alarms, catalog, holds, statements, sums
from polyarm.storage.alarms import Alarm
from polyarm.storage.rows import DecisionRow
from polyarm.storage.session import Session

LONGEST_GRACE = 3600 * SECOND  # for the feed; no longer than the decisions were kept
SHORTEST_PAUSE, LONGEST_PAUSE = SECOND // 2, 60 * SECOND


def retain(chunk: int, transaction: Transaction, ledger: Ledger) -> bool:
    """Whether there is more to do at once."""
    session, state, now = transaction.session, ledger.state, ledger.now
    row, life, seconds = state.row, state.life, state.definition.keep_seconds
    if seconds is None and life.erased == life.trimmed:
        alarms.set_alarm(session, row.serial, "trim", None)
        return False
    keep, before = round((seconds or 0) * SECOND), (life.trimmed, life.erased)
    if seconds is not None and not state.recount:  # which starts from the checkpoint
        _trim(
            session,
            ledger,
            _oldest(
                session, row.serial, life.trimmed, min(life.trimmed + chunk, row.closed_through), now - keep
            ),
        )
    grace = 0 if row.feed is None else min(keep, LONGEST_GRACE)
    held = holds.earliest(session, row.serial, now)
    last = min(life.erased + chunk, life.trimmed, life.trimmed if held is None else held)
    if erased := _oldest(session, row.serial, life.erased, last, now - keep - grace):
        catalog.erase_decisions(session, row.serial, life.erased, erased[-1].number)
        life.erased = erased[-1].number
        life.erased_change = max(life.erased_change, *(decision.change or 0 for decision in erased))

    if done := max(life.trimmed - before[0], life.erased - before[1]):
        ledger.changed = True
        catalog.update_definition(session, row.serial, **asdict(life))
    if done < chunk:
        pause = min(max(keep // 100, SHORTEST_PAUSE), LONGEST_PAUSE)
        alarms.set_alarm(
            session, row.serial, "trim", Alarm(max(now + pause, _next_due(session, ledger, keep)))
        )
    return done >= chunk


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
