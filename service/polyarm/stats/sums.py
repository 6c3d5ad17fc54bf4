"""The sums over one cell: the decisions that one arm got in one period, from one offer.

Those decisions met the same kind of visitor at the same time as the other arms' in that period and offer,
which is what lets arms be compared fairly. The analysis, the report, the gain and the timeline read only
these sums, and never the log.
"""

from dataclasses import dataclass
from typing import NamedTuple

from polyarm.stats.arrays import Array
from polyarm.stats.contribution import Contribution

# A reward that is taken back leaves rounding errors in the sums. So this share of its square is left too. It
# outweighs those errors, which then read as noise and never as a difference between arms.
RESIDUE = 1e-14


class Moments(NamedTuple):
    """The sums of some values' weights, of the weighted values, and of the weighted squares."""

    weight: Array
    total: Array
    squares: Array

    def squares_around(self, centre: Array) -> Array:
        """The weighted sum of the squared distances from `centre`."""
        return self.squares - 2 * centre * self.total + centre**2 * self.weight


@dataclass(slots=True)
class Sums[V: (float, Array)]:
    """Each field is a plain sum over decisions, so cells can be added together and taken apart."""

    # The decisions and their rewards, as the log has them.
    selections: V
    pending: V
    rewards: V
    reward_total: V
    # The rewards that the arm is credited with, and the decisions that it has yet to learn from.
    awaited: V
    credits: V
    credit_total: V
    credit_squares: V
    # The same, each weighted by 1 over the probability of its draw.
    weights: V
    squared_weights: V
    weighted_total: V
    weighted_squares: V
    # For the gain: the same again, weighted by each decision's gain weight and by the square of that.
    gain_weights: V
    gain_total: V
    squared_gain_weights: V
    squared_gain_total: V
    squared_gain_squares: V
    divergence: V
    # The draws that a context model made, and the total of the rewards that it expected.
    predictions: V
    predicted_total: V

    def add(self, contribution: Contribution[V], sign: int, default: float | None) -> None:
        """Add a contribution, or with a `sign` of -1 take it out."""
        count, reward, credit = sign * contribution.count, contribution.reward, contribution.credit
        share_of_square = 1.0 if sign > 0 else 1 - RESIDUE
        self.selections += count
        if contribution.pending:
            self.pending += count
        if contribution.awaited:
            self.awaited += count
        if reward is not None:
            self.rewards += count
            self.reward_total += count * reward
        if credit is not None:
            self.credits += count
            self.credit_total += count * credit
            squares = count * credit * credit * share_of_square + sign * contribution.spread
            self.credit_squares += squares
            weight = count * contribution.draw_weight
            self.weights += weight
            self.squared_weights += weight * contribution.draw_weight
            self.weighted_total += weight * credit
            self.weighted_squares += contribution.draw_weight * squares

        if contribution.predicted is not None:
            self.predictions += count
            self.predicted_total += count * contribution.predicted
        self.divergence += count * contribution.divergence
        # In the gain a pending decision counts as the default, or rewards that come sooner would be favoured.
        earned = default if credit is None else credit
        if contribution.gain_weight is not None and earned is not None:
            weight = count * contribution.gain_weight
            squared_weight = weight * contribution.gain_weight
            self.gain_weights += weight
            self.squared_gain_weights += squared_weight
            self.gain_total += weight * earned
            self.squared_gain_total += squared_weight * earned
            self.squared_gain_squares += squared_weight * earned * earned * share_of_square


def no_sums() -> Sums[float]:
    """Counts are integers, as their columns are."""
    return Sums(0, 0, 0, 0.0, 0, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0, 0.0)


def credits_so_far(sums: Sums[Array], default: float | None) -> tuple[Array, Array]:
    """Each cell's count and total of credits, with its awaited decisions as the default if there is one."""
    if default is None:
        return sums.credits, sums.credit_total
    return sums.credits + sums.awaited, sums.credit_total + sums.awaited * default
