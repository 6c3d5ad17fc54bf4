"""Sums over an arm's decisions in one period: all that the report and the timeline read."""

from dataclasses import dataclass

from polyarm.bandits.stats import Values

LONGEST_PERIOD_SECONDS = 3600
# A reward that is taken back leaves rounding errors in the sums. It also leaves this share of its square,
# which outweighs them, so that they read as noise and never as a difference between arms.
RESIDUE = 1e-14


def period_length(active_arms: int, earlier_decisions: int) -> int:
    """How many decisions a period holds. Periods lengthen, so their number grows as a logarithm."""
    return max(10 * active_arms, earlier_decisions // 10)


@dataclass(slots=True)
class PeriodSums:
    """Each value is a float, or an array of them.

    The first four cover every decision. The rest weigh a counted reward y by its decision's probability p,
    and leave out decisions that were restricted, pinned or not drawn at all.
    """

    selections: Values = 0
    pending: Values = 0
    n: Values = 0
    total: Values = 0.0
    w: Values = 0.0  # the sum of 1 / p
    ww: Values = 0.0  # of 1 / p²
    wy: Values = 0.0  # of y / p
    wyy: Values = 0.0  # of y² / p

    def add_reward(self, reward: Values, weight: Values, count: Values = 1) -> None:
        """Count a reward whose `weight` is 1 / p, or 0 to leave it out. A count of -1 takes it back."""
        self.n += count
        self.total += count * reward
        counted = count * weight
        self.w += counted
        self.ww += counted * weight
        self.wy += counted * reward
        self.wyy += counted * reward * reward * (1 - RESIDUE * (count < 0))
