"""Each arm's rewards in each stratum, as a fair sample of its visitors, and what two such samples say.

Arrays have the axes (..., stratum, arm). Where a method takes `anchors`, those name another arm for each.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.stats.arm_stats import Rules
from polyarm.stats.arrays import Array, Flags, Index, have_met, only_if, pick, ratio
from polyarm.stats.cells import Cells, comparable

MIXTURE_SIZE = 25  # tunes the boundary: it is tightest at some ten times this many rewards


def radius(size: Array, variance: Array, risk: float) -> Array:
    """Robbins's normal mixture boundary (1970): a mean ever strays further with a chance of about `risk`."""
    stretch = ratio(size + MIXTURE_SIZE, size**2) * (np.log1p(size / MIXTURE_SIZE) - 2 * np.log(risk))
    return np.where(size > 0, np.sqrt(variance * stretch), np.inf)


@dataclass(slots=True)
class Comparison:
    """Every arm against its anchor, over the strata that the two share."""

    size: Array  # how many rewards the difference is worth; 0 if they share no stratum
    difference: Array  # the arm's mean less the anchor's
    variance: Array  # of one reward
    bias: Array  # how much of the difference could be drift

    def margin(self, risk: float) -> Array:
        return radius(self.size, self.variance, risk) + self.bias


@dataclass(slots=True)
class Samples:
    visitors: Array  # of the whole stratum, with a last axis of length 1
    size: Array  # how many rewards the sample is worth, given the chances that they were drawn with
    chance: Array  # a typical one of those
    mean: Array
    square: Array  # the mean of the squared rewards
    floor: float  # what most rewards are, if they are mostly nothing

    @classmethod
    def of(cls, cells: Cells, rules: Rules) -> Self:
        sums = comparable(cells)
        # Rounding can swallow the variance of rewards far from zero, so allow for the most that it could.
        rounding = 1 + (sums.credits + 8) * np.finfo(float).eps
        chance = ratio(sums.weights, sums.squared_weights)
        return cls(
            visitors=sums.credits.sum(axis=-1, keepdims=True),
            size=chance * sums.weights,
            chance=chance,
            mean=ratio(sums.weighted_total, sums.weights),
            square=ratio(sums.weighted_squares, sums.weights) * rounding,
            floor=rules.low if math.isfinite(rules.low) else 0.0,
        )

    def met(self) -> Flags:
        """Whether two arms share a stratum, with the axes (..., arm, arm)."""
        return have_met(self.size)

    def over_all_visitors(self) -> tuple[Array, Array, Array]:
        """Each arm's size, mean and variance, with a stratum weighed by all its visitors.

        The arm's own sizes will not do: bad luck lowers its chance, and with that its size.
        """
        weights = only_if(self.size > 0, self.visitors)
        return ratio(_total(weights) ** 2, _total(ratio(weights**2, self.size))), *self._pool(weights)

    def unseen(self) -> Array:
        """The share of its own and its rivals' visitors that an arm's samples do not stand for.

        That is large if it took turns with them, or was all but left out for a time.
        """
        near = only_if((self.size > 0).astype(np.float32) @ self.met() > 0, self.visitors)
        return 1 - ratio(_total(np.minimum(ratio(self.size, self.chance), self.visitors)), _total(near))

    def purchases(self) -> Array:
        """How many rewards an arm's mean rests on. If most are nothing, about the number of others.

        Rewards on both sides of nothing cancel, but they are at least as many as the strata that have some.
        """
        squares = self.size * self._square_above_floor()
        by_mean = ratio(_total(self.size * (self.mean - self.floor)) ** 2, _total(squares))
        return np.maximum(by_mean, ratio(_total(squares) ** 2, _total(squares**2)))

    def largest(self) -> Array:
        """About the largest reward in each sample, above the floor."""
        above, square = self.mean - self.floor, self._square_above_floor()
        return np.minimum(only_if(above > 0, ratio(square, above)), np.sqrt(self.size * square))

    def skew(self) -> Array:
        """The most that any sample leans towards large rewards: its third moment over its variance."""
        leaning = self.largest() - 2 * (self.mean - self.floor)
        most: Array = only_if(self.size > 0, leaning).max(axis=(-2, -1), initial=0)[..., None]
        return most

    def drift(self) -> Array:
        """The standard deviation of an arm's true mean between strata, beyond what noise would explain."""
        mean, variance = self._pool(self.size)
        strata = (self.size > 0).sum(axis=-2)
        scatter = _total(self.size * (self.mean - mean[..., None, :]) ** 2)
        noise = variance * (strata + 2 * np.sqrt(2 * strata))  # chi-squared, two deviations up
        drift: Array = np.sqrt(ratio(np.maximum(scatter - noise, 0.0), _total(self.size)))
        return drift

    def compare(self, anchors: Index, drift: Array) -> Comparison:
        anchor, shared = self._beside(anchors)
        size, difference, variance = self._contrast(anchor, shared, _total)
        # Chances that add up to more than 1 mean that the arms took turns, as under UCB1, and were not drawn
        # side by side. No weighting can then cancel what drifts inside a stratum.
        in_turns = ratio(_total(shared * np.maximum(self.chance + anchor.chance - 1, 0.0)), size)
        return Comparison(
            size, difference, variance, only_if(anchors != np.arange(anchors.shape[-1]), in_turns * drift)
        )

    def ahead_lately(self, anchors: Index, risk: float) -> Flags:
        """Whether an arm beats its anchor over the strata from any one to the newest."""
        size, difference, variance = self._contrast(*self._beside(anchors), _totals_from_newest)
        return np.asarray((difference > radius(size, variance, risk)).any(axis=-2))

    def decisive_reward(self, anchors: Index, gap: Array) -> Array:
        """The anchor's largest reward, if that dwarfs its others and is all of its lead `gap`; else 0."""
        anchor, shared = self._beside(anchors)
        largest = anchor.largest()
        part = ratio(shared, _total(shared)[..., None, :] * anchor.size) * largest  # of the anchor's mean
        mean, variance = anchor._pool(shared)
        dwarfs = 2 * part * largest > (variance + (mean - self.floor) ** 2)[..., None, :]
        decisive: Array = only_if(dwarfs & (part >= gap[..., None, :]), largest).max(axis=-2, initial=0)
        return only_if(gap > 0, decisive)

    def _square_above_floor(self) -> Array:
        return np.maximum(self.square - self.mean**2, 0.0) + (self.mean - self.floor) ** 2

    def _beside(self, anchors: Index) -> tuple[Self, Array]:
        """The anchors' samples, and how many rewards each stratum is worth to the pair."""
        if (anchors == anchors[..., :1]).all():  # usually so, and one column is quicker than many alike
            anchors = anchors[..., :1]
        columns = (self.size, self.chance, self.mean, self.square)
        size, chance, mean, square = (pick(column, anchors[..., None, :]) for column in columns)
        anchor = type(self)(self.visitors, size, chance, mean, square, self.floor)
        return anchor, ratio(self.size * size, self.size + size)

    def _contrast(
        self, anchor: Self, shared: Array, add: Callable[[Array], Array]
    ) -> tuple[Array, Array, Array]:
        mean, variance = self._pool(shared, add)
        anchor_mean, anchor_variance = anchor._pool(shared, add)
        difference = mean - anchor_mean
        # The last term keeps a few rewards that happen to be alike from passing for certainty.
        return add(shared), difference, np.maximum(np.maximum(variance, anchor_variance), difference**2 / 4)

    def _pool(self, weights: Array, add: Callable[[Array], Array] | None = None) -> tuple[Array, Array]:
        """The mean and the variance over strata."""
        add = add or _total
        total = add(weights)
        mean, square = ratio(add(weights * self.mean), total), ratio(add(weights * self.square), total)
        return mean, np.maximum(square - mean**2, 0.0)


def _total(values: Array) -> Array:
    total: Array = np.einsum("...sa->...a", values)
    return total


def _totals_from_newest(values: Array) -> Array:
    return values[..., ::-1, :].cumsum(axis=-2)
