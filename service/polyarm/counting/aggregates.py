"""One generation of all that is counted from an experiment's log: its arms' statistics and its sums.

Usually an experiment has one generation, the live one. A rebuild counts the log into the next beside it, and
the decisions that retention has removed are counted into the checkpoint.
"""

from collections import defaultdict

from polyarm.counting.metrics import Series
from polyarm.stats.apply import apply
from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.cells import UNKNOWN_OFFER
from polyarm.stats.contribution import Contribution
from polyarm.stats.delays import Delay, delay_of
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import Sums, no_sums
from polyarm.storage.rows import REWARD_METRIC, CellKey, DecisionRow
from polyarm.storage.statements import PendingWrites


class Aggregates:
    """One generation in memory: its arms' statistics, and the additions to its sums that are not saved."""

    __slots__ = (
        "changed_arms",
        "delay",
        "generation",
        "stats",
        "unsaved_sums",
    )

    delay: Delay[float]  # how long rewards take to come, over all arms

    def __init__(self, generation: int, stats: dict[int, ArmStats[float]], rules: CountingRules) -> None:
        self.generation = generation
        self.stats = stats  # by arm; a removed arm has none
        self.changed_arms: set[int] = set()
        self.unsaved_sums: dict[CellKey, Sums[float]] = defaultdict(no_sums)
        self.find_delay(rules)

    def apply(
        self,
        decision: DecisionRow,
        old: Contribution[float] | None,
        new: Contribution[float] | None,
        rules: CountingRules,
    ) -> None:
        """Replace what the decision used to add by what it adds now. None is nothing."""
        if old is None and new is None:
            return
        stats = self.stats.get(decision.arm)
        sums = self.unsaved_sums[REWARD_METRIC, decision.period, decision.offer, decision.arm]
        apply(old, new, stats, sums, rules, self.delay.mean)
        if stats is None:
            return
        self.changed_arms.add(decision.arm)
        if old is not None and (old.reward is not None or old.credit is not None):
            # Taking a reward back must not leave a mean of -1e-17 where rewards cannot be negative.
            stats.q = min(max(stats.q, rules.low), rules.high) if stats.n else stats.q
            stats.mean = min(max(stats.mean, rules.low), rules.high) if stats.weight else stats.mean

    def apply_to_series(
        self,
        series: Series,
        decision: DecisionRow,
        old: Contribution[float] | None,
        new: Contribution[float] | None,
        rules: CountingRules,
    ) -> None:
        """The same for one series of a metric, which has sums alone. A guardrail ignores the offer."""
        if old or new:
            offer = UNKNOWN_OFFER if series.guards else decision.offer
            sums = self.unsaved_sums[series.number, decision.period, offer, decision.arm]
            apply(old, new, None, sums, rules, self.delay.mean)

    def find_delay(self, rules: CountingRules) -> None:
        """Work out from the arms' statistics how long rewards take to come."""
        count = log_total = log_squares = 0.0
        for stats in self.stats.values():
            count += stats.delays
            log_total += stats.log_delays
            log_squares += stats.squared_log_delays
        self.delay = delay_of(count, log_total, log_squares, rules.window)

    def move_writes_to(self, writes: PendingWrites, serial: int) -> None:
        writes.add_stats(serial, self.generation, self.stats, self.changed_arms)
        writes.add_sums(serial, self.generation, self.unsaved_sums)
        self.changed_arms.clear()
        self.unsaved_sums.clear()
