"""Bringing back an experiment that was stamped by a clock which ran ahead.

An experiment's time never goes back, so its windows and its half-life would stand still until the clock had
caught up.
"""

import logging

import numpy as np

from polyarm.clock import SECOND
from polyarm.counting.unit_of_work import Ledger
from polyarm.learning import analysis
from polyarm.serving.transaction import Transaction
from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.rules import CountingRules
from polyarm.storage import alarms, catalog, restamping
from polyarm.storage.session import Session

logger = logging.getLogger(__name__)

# A smaller lead passes by itself. A larger one must also last this long, as it may be the clock that is wrong
# now, and the log's times right.
TOLERANCE = 60 * SECOND


class Leads:
    """Since when each experiment has been ahead of the clock."""

    def __init__(self) -> None:
        self._since: dict[str, int] = {}

    def lasting(self, ahead: list[str], now: int) -> list[str]:
        self._since = {id: min(self._since.get(id, now), now) for id in ahead}
        return [id for id, since in self._since.items() if now - since >= TOLERANCE]


def rewind(id: str, transaction: Transaction) -> None:
    for ledger in transaction.lock([], if_free=[id]).values():
        if (lead := ledger.state.row.last_event_at - ledger.now) > TOLERANCE:
            logger.warning(
                "The experiment %r is %d seconds ahead of the clock; moving its later times back to now",
                id,
                lead // SECOND,
            )
            _move_back(transaction.session, ledger)


def _move_back(session: Session, ledger: Ledger) -> None:
    state, row, now = ledger.state, ledger.state.row, ledger.now
    session.allow_slow_statements()
    if row.feed is not None:
        row.feed = restamping.enter_in_feed(session, row.serial, now, row.feed)
    row.last_event_at = restamping.restamp(session, row.serial, now)
    row.period = restamping.rename_periods(session, row.serial, now).get(row.period, row.period)
    row.closes_at = row.closes_at and min(row.closes_at, now)  # the next visit finds the true time
    for arm, stats in state.stats.items():
        if stats.as_of > now / SECOND:
            stats.as_of = row.last_event_at / SECOND
            _weigh_pending(stats, state.rules, restamping.pending_times(session, row.serial, arm))
            ledger.books.changed[arm] = stats
    analysis.adopt(session, ledger, None, state)
    catalog.update_definition(session, row.serial, leased_until=None)
    alarms.ring_all(session, row.serial)
    ledger.begin_recount()
    ledger.changed = True


def _weigh_pending(stats: ArmStats[float], rules: CountingRules, times: list[int]) -> None:
    """Give each pending decision just the weight that will be taken off when it is settled."""
    ages = stats.as_of - np.array(times) / SECOND
    weights = np.broadcast_to(rules.decay(ages), ages.shape)
    stats.waiting, stats.not_due = float(weights.sum()), float(weights @ np.exp(-ages / stats.delay))
