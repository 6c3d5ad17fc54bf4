"""A quick test, after each batch, of whether an arm's rewards have begun to fall.

On a busy site a period can hold an hour of traffic, in which a fresh fall would be lost. So this raises an
alarm, which starts short periods and frequent analyses. It decides nothing itself, and a false alarm costs
only those.
"""

import math
from dataclasses import dataclass, field

from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.moves import scale_of_moves
from polyarm.stats.rules import CountingRules

FALL = 0.5  # the fall that the test is quickest to find, as a share of `scale_of_moves`
LEAST_EVIDENCE = 8.0  # a log-likelihood ratio. It grows as the logarithm of the traffic, to keep alarms rare.
# The usual mean is taken over this many times the rewards that such a fall needs to show, or the usual
# silence if that is longer.
MEMORY = 50
FEWEST_REWARDS = 100


@dataclass(slots=True)
class _ArmWatch:
    count: float  # of its rewards and overdue decisions at the last look
    total: float
    usual: float  # its mean lately
    shortfall: float = 0.0  # Page's CUSUM: the most by which its latest rewards fall short of a little less
    allowance: float = 0.0  # the shortfall that a usual silence would bring


@dataclass(slots=True)
class Watch:
    """The test's state for one experiment. It follows running totals, so it need not look at each reward."""

    decisions: int  # at the last look that found new rewards
    rewarded: int
    usual_silence: float = 0.0  # the longest run of decisions without any reward that keeps recurring
    arms: dict[int, _ArmWatch] = field(default_factory=dict)

    def note_traffic(self, decisions: int, rewarded: int) -> None:
        """Learn how rewards come. Where that is in batches or files, the silence between two is no fall."""
        if rewarded != self.rewarded:
            silence = decisions - self.decisions
            # Once rewards have begun, one outage can only double it. It fades as the traffic goes on.
            longest = min(silence, 2 * self.usual_silence + FEWEST_REWARDS) if self.rewarded else silence
            self.usual_silence = max(self.usual_silence - silence / 10, longest)
            self.decisions, self.rewarded = decisions, rewarded

    def has_fallen(self, arm: int, stats: ArmStats[float], overdue: float, rules: CountingRules) -> bool:
        count, total = stats.n + overdue, stats.n * stats.q + overdue * (rules.default or 0)
        mean, variance = stats.average(rules, overdue), stats.variance(rules, overdue)
        fall = FALL * scale_of_moves(mean, variance, rules)
        watch = self.arms.get(arm)
        if watch is None or count < FEWEST_REWARDS or fall <= 0:
            self.arms[arm] = _ArmWatch(count, total, usual=mean)
            return False

        added, earned = count - watch.count, total - watch.total
        watch.count, watch.total = count, total
        present_fall = FALL * scale_of_moves(watch.usual, variance, rules)
        watch.shortfall = max(watch.shortfall + (watch.usual - present_fall / 2) * added - earned, 0.0)
        memory = MEMORY * max(variance / fall**2, self.usual_silence)
        watch.usual += (earned - watch.usual * added) / (memory + abs(added))

        if not watch.shortfall and rules.default is not None:  # the silences of a fall must not excuse it
            watch.allowance = self.usual_silence * max(watch.usual - rules.default, 0)
        if watch.shortfall <= max(LEAST_EVIDENCE, math.log(count)) * variance / fall + watch.allowance:
            return False
        watch.shortfall, watch.usual = 0.0, watch.usual - present_fall
        return True
