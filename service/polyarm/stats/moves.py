"""Where an arm's own mean has moved beyond chance. changes.py then asks whether that was the season.

Every start of a stretch of time is tried as the moment of a move. Arrays have the axes (..., stretch, arm),
and speak of the time before and after the start of each stretch.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, group_numbers, only_if, ratio
from polyarm.stats.rules import CountingRules

# Going back from now, each stretch reaches this much further than the last, from about this many decisions.
STRETCH_GROWTH, NEWEST_STRETCH = 1.3, 100
STRETCHES_BEFORE = 5  # an arm's own mean is set against that of so many stretches before, a few times as long

ROUNDING = 1e-9  # of a mean square; a variance below this may be nothing but rounding error
SMALLEST_MOVE = 0.2  # as a share of `scale_of_moves`


class Rewards(NamedTuple):
    """Sums over some decisions, in which a pending one counts as far as it is overdue."""

    weight: Array
    total: Array
    squares: Array
    predicted: Array  # the total that a context model expected of them, or 0 if none is in use

    def means(self) -> Self:
        """The same weight, with the mean of each other field."""
        return type(self)(self.weight, *(ratio(field, self.weight) for field in self[1:]))

    @property
    def variance(self) -> Array:
        """The variance of one reward, once `means` have been taken."""
        return np.maximum(self.squares - self.total**2, 0)


@dataclass(slots=True)
class Move:
    """How far each arm's own mean has moved."""

    size: Array  # 0 unless it is large, and beyond chance
    evidence: Array
    before: Array


def scale_of_moves[V: (float, Array)](mean: V, variance: V, rules: CountingRules) -> V:
    """What a move is measured against: the rewards' deviation, or their mean if most are nothing."""
    scale: V = np.minimum(variance**0.5, mean - rules.low)
    return scale


def stretches_back(decisions: Array) -> Index:
    """Each period's stretch, given how many decisions each period has."""
    reach = np.log1p(decisions[::-1].cumsum()[::-1] / NEWEST_STRETCH) / np.log(STRETCH_GROWTH)
    return group_numbers(-reach.astype(np.int64))


def own_moves(after: Rewards, enough_evidence: Array, rules: CountingRules) -> Move:
    earlier = np.maximum(np.arange(after.weight.shape[-2]) - STRETCHES_BEFORE, 0)
    old, new = Rewards(*(field[..., earlier, :] - field for field in after)).means(), after.means()
    move = new.total - old.total
    # Under a context model, an arm's mean also moves when it is given other visitors. That was predicted.
    unexplained = move - (new.predicted - old.predicted)
    is_unexplained = (unexplained * move > 0) & (abs(unexplained) >= abs(move) / 2)
    move = only_if(is_unexplained, np.sign(move) * np.minimum(abs(move), abs(unexplained)))

    variance = variance_of_both(old, new)
    evidence = evidence_of(move, shared_weight(old.weight, new.weight), variance)
    scale = scale_of_moves(np.maximum(old.total, new.total), variance, rules)
    is_suspect = (evidence >= enough_evidence) & (abs(move) >= SMALLEST_MOVE * scale) & _is_peak(evidence)
    return Move(only_if(is_suspect, move), evidence, old.total)


def evidence_of(move: Array, weight: Array, variance: Array) -> Array:
    """The log-likelihood ratio that a mean of so many values has moved this far, against its not having."""
    return ratio(move**2 * weight, 2 * variance)


def _is_peak(evidence: Array) -> Flags:
    """One move shows at the neighbouring moments too, but less clearly."""
    is_peak = np.full(evidence.shape, True)
    is_peak[..., 1:, :] &= evidence[..., 1:, :] >= evidence[..., :-1, :]
    is_peak[..., :-1, :] &= evidence[..., :-1, :] >= evidence[..., 1:, :]
    return is_peak


def from_each_on(values: Array) -> Array:
    """The sums over each stretch and all later ones."""
    return values[..., ::-1, :].cumsum(axis=-2)[..., ::-1, :]


def shared_weight(first: Array, second: Array) -> Array:
    """How many rewards the difference between two means of these weights is worth."""
    return ratio(np.maximum(first, 0) * np.maximum(second, 0), abs(first + second))


def variance_of_both(first: Rewards, second: Rewards) -> Array:
    """The variance of a reward drawn from either of two means, which allows for a lucky run of zeros."""
    mean_square = (first.squares + second.squares) / 2
    variance: Array = np.maximum(
        mean_square - ((first.total + second.total) / 2) ** 2, ROUNDING * mean_square
    )
    return variance
