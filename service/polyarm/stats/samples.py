"""Each arm's rewards in each stratum, as a fair sample of the stratum's visitors.

Strata are those of cells.py, and arrays have the axes (..., stratum, arm). Where a method takes `rivals`,
those name the arm to compare each arm with.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.confidence import boundary
from polyarm.stats.arrays import Array, Flags, Index, have_met, only_if, pick, ratio
from polyarm.stats.cells import Cells, comparable
from polyarm.stats.moves import from_each_on
from polyarm.stats.rules import CountingRules

MIXTURE_SIZE = 25  # the confidence sequence is tightest at some ten times this many rewards


def margin_of_mean(size: Array, variance: Array, error_rate: float) -> Array:
    """How far the mean of `size` rewards, each with this variance, can be from the truth."""
    margin = np.sqrt(variance) * ratio(boundary(size, MIXTURE_SIZE, error_rate, np.log1p), size)
    return np.where(size > 0, margin, np.inf)


@dataclass(slots=True)
class Comparison:
    """Every arm against its rival, over the strata that the two share."""

    size: Array  # how many rewards the difference is worth; 0 if they share no stratum
    difference: Array  # the arm's mean less the rival's
    variance: Array  # of one reward
    bias: Array  # how much of the difference could be drift

    def margin(self, error_rate: float) -> Array:
        return margin_of_mean(self.size, self.variance, error_rate) + self.bias


@dataclass(slots=True)
class Samples:
    """Each reward is weighted by 1 over the probability that its arm was drawn with."""

    visitors: Array  # how many the whole stratum had, with a last axis of length 1
    size: Array  # the effective sample size: how many unweighted rewards would tell as much
    probability: Array  # a typical probability of the arm's draws
    mean: Array
    square: Array  # the mean of the squared rewards
    nothing: float  # the reward of a visitor who does not buy: the bottom of the range, or else 0

    @classmethod
    def of(cls, cells: Cells, rules: CountingRules) -> Self:
        sums = comparable(cells)
        # Rounding can swallow the variance of rewards far from zero, so allow for the most that it could.
        rounding = 1 + (sums.credits + 8) * np.finfo(float).eps
        probability = ratio(sums.weights, sums.squared_weights)
        return cls(
            visitors=sums.credits.sum(axis=-1, keepdims=True),
            size=probability * sums.weights,
            probability=probability,
            mean=ratio(sums.weighted_total, sums.weights),
            square=ratio(sums.weighted_squares, sums.weights) * rounding,
            nothing=rules.low if math.isfinite(rules.low) else 0.0,
        )

    def met(self) -> Flags:
        """Whether two arms share a stratum, with the axes (..., arm, arm)."""
        return have_met(self.size)

    def over_all_visitors(self) -> tuple[Array, Array, Array]:
        """Each arm's size, mean and variance, with each stratum weighted by all of its visitors.

        Weighting by the arm's own sizes would be biased: bad luck lowers its probability, and so its size.
        """
        weights = only_if(self.size > 0, self.visitors)
        size = ratio(_total(weights) ** 2, _total(ratio(weights**2, self.size)))
        mean, variance = self._pool(weights)
        return size, mean, variance

    def share_unseen(self) -> Array:
        """The share of the visitors, to an arm and to the arms it has met, that its samples do not cover.

        That is large if the arm took turns with the others, or was all but left out for a time.
        """
        has_met_one = (self.size > 0).astype(np.float32) @ self.met() > 0
        covered = np.minimum(ratio(self.size, self.probability), self.visitors)
        return 1 - ratio(_total(covered), _total(only_if(has_met_one, self.visitors)))

    def purchases(self) -> Array:
        """How many rewards an arm's mean rests on. If most visitors buy nothing, about how many did buy.

        Gains and losses cancel in the mean, so the count is at least the number of strata that have any.
        """
        squares = self.size * self._square_above_nothing()
        by_mean = ratio(_total(self.size * (self.mean - self.nothing)) ** 2, _total(squares))
        by_strata = ratio(_total(squares) ** 2, _total(squares**2))
        return np.maximum(by_mean, by_strata)

    def largest(self) -> Array:
        """Roughly the largest reward in each sample, measured from `nothing`."""
        above, square = self.mean - self.nothing, self._square_above_nothing()
        return np.minimum(only_if(above > 0, ratio(square, above)), np.sqrt(self.size * square))

    def skew(self) -> Array:
        """The most that any sample leans towards large rewards: its third moment over its variance."""
        leaning = self.largest() - 2 * (self.mean - self.nothing)
        most: Array = only_if(self.size > 0, leaning).max(axis=(-2, -1), initial=0)[..., None]
        return most

    def drift(self) -> Array:
        """The standard deviation of an arm's true mean between strata, beyond what noise would explain."""
        mean, variance = self._pool(self.size)
        strata = (self.size > 0).sum(axis=-2)
        scatter = _total(self.size * (self.mean - mean[..., None, :]) ** 2)
        noise = variance * (strata + 2 * np.sqrt(2 * strata))  # chi-squared, two deviations above its mean
        drift: Array = np.sqrt(ratio(np.maximum(scatter - noise, 0.0), _total(self.size)))
        return drift

    def compare(self, rivals: Index, drift: Array) -> Comparison:
        rival, shared = self._beside(rivals)
        size, difference, variance = self._contrast(rival, shared, _total)
        # Probabilities that add up to more than 1 mean that the two arms took turns, as under UCB1, and were
        # not drawn side by side. No weighting can then cancel what drifts inside a stratum.
        excess = np.maximum(self.probability + rival.probability - 1, 0.0)
        share_in_turns = ratio(_total(shared * excess), size)
        is_another_arm = rivals != np.arange(rivals.shape[-1])
        return Comparison(size, difference, variance, only_if(is_another_arm, share_in_turns * drift))

    def ahead_lately(self, rivals: Index, error_rate: float) -> Flags:
        """Whether an arm beats its rival over some run of strata that ends with the newest."""
        size, difference, variance = self._contrast(*self._beside(rivals), from_each_on)
        return np.asarray((difference > margin_of_mean(size, variance, error_rate)).any(axis=-2))

    def decisive_reward(self, rivals: Index, gap: Array) -> Array:
        """The rival's largest reward, if that dwarfs its others and makes up its whole lead `gap`; else 0."""
        rival, shared = self._beside(rivals)
        largest = rival.largest()
        part_of_mean = ratio(shared, _total(shared)[..., None, :] * rival.size) * largest
        mean, variance = rival._pool(shared)
        mean_square = variance + (mean - self.nothing) ** 2
        dwarfs = 2 * part_of_mean * largest > mean_square[..., None, :]
        is_whole_lead = part_of_mean >= gap[..., None, :]
        decisive: Array = only_if(dwarfs & is_whole_lead, largest).max(axis=-2, initial=0)
        return only_if(gap > 0, decisive)

    def _square_above_nothing(self) -> Array:
        return np.maximum(self.square - self.mean**2, 0.0) + (self.mean - self.nothing) ** 2

    def _beside(self, rivals: Index) -> tuple[Self, Array]:
        """The rivals' samples, and how many rewards each stratum is worth to each pair."""
        if (rivals == rivals[..., :1]).all():  # usually so, and one column is quicker than many alike
            rivals = rivals[..., :1]
        columns = (self.size, self.probability, self.mean, self.square)
        size, probability, mean, square = (pick(column, rivals[..., None, :]) for column in columns)
        rival = type(self)(self.visitors, size, probability, mean, square, self.nothing)
        return rival, ratio(self.size * size, self.size + size)

    def _contrast(
        self, rival: Self, shared: Array, add_up: Callable[[Array], Array]
    ) -> tuple[Array, Array, Array]:
        """The size, the difference and the variance of a comparison."""
        mean, variance = self._pool(shared, add_up)
        rival_mean, rival_variance = rival._pool(shared, add_up)
        difference = mean - rival_mean
        # A few rewards that happen to be alike must not pass for certainty.
        least_variance = difference**2 / 4
        return add_up(shared), difference, np.maximum(np.maximum(variance, rival_variance), least_variance)

    def _pool(self, weights: Array, add_up: Callable[[Array], Array] | None = None) -> tuple[Array, Array]:
        """The mean and the variance over strata with these weights."""
        add_up = add_up or _total
        total = add_up(weights)
        mean = ratio(add_up(weights * self.mean), total)
        square = ratio(add_up(weights * self.square), total)
        return mean, np.maximum(square - mean**2, 0.0)


def _total(values: Array) -> Array:
    """The sum over strata."""
    total: Array = np.einsum("...sa->...a", values)
    return total
