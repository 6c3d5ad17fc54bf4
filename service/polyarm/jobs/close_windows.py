"""Closing the windows of decisions that got no reward in time."""

from collections.abc import Callable

from polyarm.counting.unit_of_work import Ledger
from polyarm.serving.transaction import Transaction
from polyarm.storage import statements


def close_windows(
    lock: Callable[[Transaction], dict[str, Ledger]], chunk: int, transaction: Transaction
) -> list[str]:
    """Look at each experiment's next `chunk` decisions, and return those with more due."""
    ledgers = {ledger.state.row.serial: ledger for ledger in lock(transaction).values()}
    wanted = []
    for serial, ledger in ledgers.items():
        row = ledger.state.row
        ledger.changed, row.closes_at = True, None
        any_removed = len(ledger.state.arms) < ledger.state.next_arm  # those have no statistics to ask
        if any_removed or any(stats.pending for stats in ledger.state.stats.values()):
            wanted.append((serial, row.closed_through, row.closed_through + chunk + 1))
        else:
            row.closed_through = row.decisions
    last = {serial: end for serial, _, end in wanted}
    for decision in statements.load_decisions(transaction.session, statements.BETWEEN, wanted):
        ledger = ledgers[decision.experiment]
        row, closes_at = ledger.state.row, decision.decided_at + ledger.state.window
        if closes_at <= ledger.now and decision.number < last[row.serial]:
            if decision.outcome == "pending":
                ledger.close_window(decision)
            row.closed_through = decision.number
        elif row.closes_at is None:  # the first one left sets the time of the next visit
            row.closes_at = closes_at
    return [id for id, ledger in transaction.ledgers.items() if _is_due(ledger)]


def _is_due(ledger: Ledger) -> bool:
    return ledger.state.row.closes_at is not None and ledger.state.row.closes_at <= ledger.now
