"""Running the quick test for a fall in an arm's rewards on the experiments that a transaction has changed."""

from cachetools import LRUCache

from polyarm.clock import SECOND
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.stats.watch import Watch

UPDATES_BETWEEN_LOOKS = 32
WATCHED_EXPERIMENTS = 10_000


class Alarms:
    """The test's state is kept only in memory, so a restart delays an alarm by a few hundred decisions."""

    def __init__(self) -> None:
        self._watches = LRUCache[int, Watch](WATCHED_EXPERIMENTS)  # by serial

    def check(self, unit: UnitOfWork) -> None:
        state, row = unit.state, unit.state.row
        if row.updates // UPDATES_BETWEEN_LOOKS == unit.updates_at_start // UPDATES_BETWEEN_LOOKS:
            return
        if state.rules.step_size or not state.definition.policy.follow_changes:
            return
        watch = self._watches.setdefault(row.serial, Watch(row.decisions, row.rewarded))
        watch.note_traffic(row.decisions, row.rewarded)
        for arm in state.live.changed_arms:
            stats = state.live.stats[arm]
            overdue = stats.overdue(state.rules, row.last_event_at / SECOND, state.live.delay)
            if watch.has_fallen(arm, stats, overdue, state.rules):
                unit.look_closely()
