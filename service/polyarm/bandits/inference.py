"""Which arm is best, in a form that may be asked after every decision. docs/report.md explains the method.

Sums have the shape (..., periods, arms), and results (..., arms). Two arms are compared only inside a
period, where both met the same visitors, and never through their pooled means.
"""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polyarm.bandits.evidence import Array
from polyarm.bandits.periods import PeriodSums
from polyarm.bandits.stats import ratio

Flags: TypeAlias = NDArray[np.bool_]
Index: TypeAlias = NDArray[np.intp]

WINNER_RISK = 0.1  # two-sided, and a false winner errs on one side only
INTERVAL_RISK = 0.05
MIXTURE_SIZE = 25  # tunes the boundary: it is tightest at some ten times this many rewards
ENOUGH_REWARDS = 30  # for a mean to be roughly normal


@dataclass(slots=True)
class Comparison:
    """Every arm against one anchor, over the periods that the two share."""

    size: Array  # how many rewards the difference is worth; 0 if they share no period
    difference: Array  # the arm's mean less the anchor's
    variance: Array  # of one reward
    bias: Array  # how much of the difference could be drift


@dataclass(slots=True)
class Findings:
    """Each arm's value and interval, NaN while unknown, and how the leader stands against it."""

    value: Array
    low: Array
    high: Array
    leader: Index
    lead: Array  # the leader's mean less each arm's
    margin: Array  # how far `lead` may be off; infinite for arms that never met the leader
    decided: Flags  # whether the leader beats every other active arm


@dataclass(slots=True)
class Samples:
    """Each arm's rewards in each period, corrected for the chances that they were drawn with."""

    size: Array
    chance: Array  # a typical probability that the arm had when it was drawn
    mean: Array
    square: Array  # the mean of the squared rewards

    @classmethod
    def of(cls, sums: PeriodSums) -> Self:
        # While anything is pending, a period favours the arm whose rewards arrive sooner.
        settled = ~sums.pending.any(axis=-1, keepdims=True)
        per_weight = ratio(settled, sums.w)
        # Rounding can swallow the variance of rewards far from zero, so allow for the most that it could.
        rounding = 1 + (sums.n + 8) * np.finfo(float).eps
        chance = ratio(settled * sums.w, sums.ww)
        return cls(chance * sums.w, chance, sums.wy * per_weight, sums.wyy * per_weight * rounding)

    def arm(self, index: Index) -> Self:
        """One arm's samples, with a last axis of length 1."""
        columns = (self.size, self.chance, self.mean, self.square)
        return type(self)(*(np.take_along_axis(column, index[..., None, None], -1) for column in columns))

    def pool(self, weights: Array) -> tuple[Array, Array]:
        """The mean and the variance over all periods."""
        total = weights.sum(axis=-2)
        mean, square = ratio(_dot(weights, self.mean), total), ratio(_dot(weights, self.square), total)
        return mean, np.maximum(square - mean**2, 0.0)

    def foreseen(self) -> tuple[Array, Array]:
        """Weights for an arm's periods that its luck in them cannot sway, and the size that they give.

        Its sizes will not do: bad luck lowers an arm's chance, and with that its size in the same period.
        """
        before = np.concatenate([self.chance[..., :1, :], self.chance[..., :-1, :]], axis=-2)
        scale = np.where(before > 0, ratio(before, self.chance), 1.0)
        weights = scale * self.size
        return weights, ratio(weights.sum(axis=-2) ** 2, _dot(weights, scale))

    def drift(self) -> Array:
        """The standard deviation of an arm's true mean between periods, beyond what noise would explain."""
        mean, variance = self.pool(self.size)
        periods = (self.size > 0).sum(axis=-2)
        scatter = _dot(self.size, (self.mean - mean[..., None, :]) ** 2)
        noise = variance * (periods + 2 * np.sqrt(2 * periods))  # chi-squared, two deviations up
        drift: Array = np.sqrt(ratio(np.maximum(scatter - noise, 0.0), self.size.sum(axis=-2)))
        return drift

    def compare(self, anchor: Self, drift: Array) -> Comparison:
        shared = ratio(self.size * anchor.size, self.size + anchor.size)
        mean, variance = self.pool(shared)
        anchor_mean, anchor_variance = anchor.pool(shared)
        difference = mean - anchor_mean
        # The last term keeps a few rewards that happen to be alike from passing for certainty.
        variance = np.maximum(np.maximum(variance, anchor_variance), difference**2 / 4)
        # Chances that add up to more than 1 mean that the arms took turns, as under UCB1, and were not drawn
        # side by side. No weighting can then cancel what drifts inside a period.
        size, in_turns = shared.sum(axis=-2), np.maximum(self.chance + anchor.chance - 1, 0.0)
        return Comparison(size, difference, variance, ratio(_dot(shared, in_turns), size) * drift)


def radius(size: Array, variance: Array, risk: float) -> Array:
    """Robbins's normal mixture boundary (1970): a mean ever strays further with a chance of about `risk`."""
    stretch = ratio(size + MIXTURE_SIZE, size**2) * (np.log1p(size / MIXTURE_SIZE) - 2 * np.log(risk))
    return np.where(size > 0, np.sqrt(variance * stretch), np.inf)


def assess(sums: PeriodSums, active: Flags, low: float, high: float) -> Findings:
    """Judge arms whose rewards lie between `low` and `high`. At least one arm must be active."""
    samples = Samples.of(sums)
    arms = len(active)
    reference = _best(samples.size.sum(axis=-2), active)
    anchor = samples.arm(reference)
    drift = anchor.drift()
    comparison = samples.compare(anchor, drift)
    value, error = _values(anchor, comparison, np.arange(arms) == reference[..., None], low, high)

    # Arms meet in different periods, so the best against the reference can itself be beaten: ask twice.
    leader = reference
    for _ in range(2):
        challenger = _best(comparison.difference, active & (comparison.size > 0))
        if (challenger == leader).all():
            break
        leader = challenger
        comparison = samples.compare(samples.arm(leader), drift)

    lead = -comparison.difference
    margin = radius(comparison.size, comparison.variance, WINNER_RISK / arms) + comparison.bias
    rivals = active & (np.arange(arms) != leader[..., None])
    return Findings(
        value=value.clip(low, high),
        low=(value - error).clip(low, high),
        high=(value + error).clip(low, high),
        leader=leader,
        lead=lead,
        margin=margin,
        decided=rivals.any(axis=-1) & ((lead > margin) | ~rivals).all(axis=-1),
    )


def _values(
    reference: Samples, comparison: Comparison, is_reference: Flags, low: float, high: float
) -> tuple[Array, Array]:
    """Each arm's value, as the reference arm's plus their difference, and how far it may be off."""
    weights, size = reference.foreseen()
    mean, variance = reference.pool(weights)
    # The policy makes a lucky arm the reference, so the risk is spread over every arm and every pair.
    arms = is_reference.shape[-1]
    error = radius(
        np.where(is_reference, size, np.minimum(comparison.size, size)),
        np.where(is_reference, variance, np.maximum(comparison.variance, variance)),
        INTERVAL_RISK / (arms * (arms + 1) / 2),
    )
    error += np.where(is_reference, 0.0, comparison.bias)
    # Near a bound, as with rare clicks, the rewards that count are the few that lie away from it.
    room = np.minimum(mean - low, high - mean)
    enough = (size >= ENOUGH_REWARDS) & (room > np.sqrt(ratio(ENOUGH_REWARDS * variance, size)))
    value = np.where(comparison.size > 0, mean + comparison.difference, np.nan)
    return value, np.where(enough, error, np.nan)


def _dot(weights: Array, values: Array) -> Array:
    """Each arm's weighted sum over the periods."""
    total: Array = np.einsum("...pa,...pa->...a", weights, values)
    return total


def _best(scores: Array, among: Flags) -> Index:
    best: Index = np.where(among, scores, -np.inf).argmax(axis=-1)
    return best
