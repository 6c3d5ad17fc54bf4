"""Sums over the decisions that an arm got in one period, from one set of choices.

Those decisions met the same kind of visitor at the same time. That is what lets arms be compared fairly,
and these sums are all that the analysis, the report and the timeline read.
"""

from dataclasses import dataclass
from typing import Generic

from polyarm.stats.arrays import V

LONGEST_PERIOD_SECONDS = 3600
# A reward that is taken back leaves rounding errors in the sums. It also leaves this share of its square,
# which outweighs them, so that they read as noise and never as a difference between arms.
RESIDUE = 1e-14


def period_length(active_arms: int, earlier_decisions: int) -> int:
    """How many decisions a period holds. Periods lengthen, so their number grows as a logarithm."""
    return max(10 * active_arms, earlier_decisions // 10)


@dataclass(slots=True)
class PeriodSums(Generic[V]):
    # The decisions and their rewards, as the log has them.
    selections: V
    pending: V
    n: V
    total: V
    # The rewards that the arm is credited with.
    credits: V
    credit_total: V
    # The same, each weighted by 1 over the probability of its draw.
    weights: V
    squared_weights: V
    weighted_total: V
    weighted_squares: V

    def add_credit(
        self, credit: V | float, weight: V | float, count: V | float = 1, spread: V | float = 0.0
    ) -> None:
        self.credits += count
        self.credit_total += count * credit
        counted = count * weight
        self.weights += counted
        self.squared_weights += counted * weight
        self.weighted_total += counted * credit
        self.weighted_squares += counted * credit * credit + weight * spread

    def replace_credit(self, old: V | float, new: V | float, weight: V | float) -> None:
        self.credit_total += new - old
        self.weighted_total += weight * (new - old)
        self.weighted_squares += weight * (new * new - old * old * (1 - RESIDUE))
