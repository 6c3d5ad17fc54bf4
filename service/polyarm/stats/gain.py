"""How much more an experiment has earned than an even split, or one arm, would have. See docs/methods.md.

A decision's importance weight is the alternative's probability of its arm over the policy's, and the sum of
the rewards with those weights estimates what the alternative would have earned. So the gain is the sum of the
rewards weighted by 1 less the importance weight, which is here called the gain weight.

A gain weight is 0 on average. Its variance is the chi-squared divergence of the alternative from the policy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyarm.confidence import boundary
from polyarm.stats.arrays import Array, Flags, Index, as_shares, group_numbers, ratio, sum_by
from polyarm.stats.cells import LARGEST_FAIR_DIVERGENCE
from polyarm.stats.evidence import Evidence
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import Moments, Sums, credits_so_far
from polyarm.stats.verdict import ENOUGH_REWARDS, INTERVAL_ERROR_RATE

LEAST_PROBABILITY = 1e-15  # stands for 0, so that a divergence stays finite
MIXTURE_SIZE = 100  # the confidence sequence is tightest at some ten times this many rewards
RECENT_REWARDS = 200  # how many the mean before a period is taken over
DRAWS_PER_DIVERGENCE = 1_000


def gain_weight[V: (float, Array)](probability: V, arms: int) -> V:
    """The gain weight of a draw among so many arms, against an even split."""
    return 1 - 1 / (arms * probability)


def importance_sums(sums: Sums[Array], default: float | None) -> tuple[Array, Array, Array]:
    """Each cell's sums of the importance weights, of their squares, and of the weighted rewards.

    They follow from the gain weights, so unlike the sums of draw weights they cover pending decisions too.
    """
    count, total = credits_so_far(sums, default)
    squared_weights = count - 2 * sums.gain_weights + sums.squared_gain_weights
    return count - sums.gain_weights, squared_weights, total - sums.gain_total


def divergence(probabilities: Array) -> Array:
    """The divergence of an even split from these probabilities, along the last axis."""
    arms: int = probabilities.shape[-1]
    total: Array = (1 / np.maximum(probabilities, LEAST_PROBABILITY)).sum(axis=-1)
    return total / (arms * arms) - 1


@dataclass(frozen=True, slots=True)
class GainSums:
    """One experiment's gain, in terms that add up over experiments."""

    gain: float
    observed_variance: float  # the variance of `gain`, as the rewards show it
    divergence: float  # and as the draws promise it, in units of `reward_variance`
    reward_variance: float
    count: float  # of the decisions that it covers
    earned: float
    shortfall: float = 0.0  # by how many visitors one arm's importance weights fall short; 0 on average

    @property
    def is_starved(self) -> bool:
        """Whether some arm had so little probability that an interval would say nothing."""
        is_unfair = self.divergence > LARGEST_FAIR_DIVERGENCE * self.count
        return is_unfair or _margin(self.divergence, 1.0) > max(self.count, MIXTURE_SIZE)


def in_fair_periods(period: Index, sums: Sums[Array]) -> Flags:
    """The cells of the periods in which every arm had enough of a chance to tell what it would have earned.

    That follows from the probabilities alone, so no lucky period is favoured. A long experiment has the
    traffic to make up for smaller chances.
    """
    divergence, draws = np.bincount(period, sums.divergence), np.bincount(period, sums.selections)
    largest = max(LARGEST_FAIR_DIVERGENCE, draws.sum() / DRAWS_PER_DIVERGENCE)
    return (divergence <= largest * draws)[period]


def against_even_split(period: Index, sums: Sums[Array], plain: Evidence) -> GainSums:
    """The gain over an even split, from the cells of an experiment's draws."""
    count, total = credits_so_far(sums, plain.rules.default)
    recent_mean = _recent_means(period, count, total)
    gain = sums.gain_total - recent_mean * sums.gain_weights
    squared = Moments(sums.squared_gain_weights, sums.squared_gain_total, sums.squared_gain_squares)
    counted_share = ratio(count.sum(), sums.selections.sum())  # without a default, only some draws count
    return GainSums(
        gain=gain.sum(),
        observed_variance=squared.squares_around(recent_mean).sum(),
        divergence=max(sums.divergence.sum() * counted_share, 0.0),
        reward_variance=_reward_variance(plain),
        count=count.sum(),
        earned=total.sum(),
    )


def against_one_arm(
    period: Index, offer: Index, offer_size: Index, is_own: Flags, sums: Sums[Array], plain: Evidence
) -> GainSums:
    """The gain over always showing one arm, whose cells `is_own` marks.

    `offer_size` is how many arms a cell was drawn among, or 0 if that arm was not one of them.
    """
    count, total = credits_so_far(sums, plain.rules.default)
    recent_mean, was_offered = _recent_means(period, count, total), offer_size > 0
    # The arm's own decisions weigh 1 over their probability, which is offer_size * their importance weight.
    own_size = offer_size * is_own
    weights, squared_weights, weighted_total = importance_sums(sums, plain.rules.default)
    weights, weighted_total = own_size * weights, own_size * weighted_total
    squared_weights = own_size**2 * squared_weights
    gain = (total - recent_mean * count) * was_offered - (weighted_total - recent_mean * weights)

    squares = Moments(sums.weights, sums.weighted_total, sums.weighted_squares).squares_around(recent_mean)
    pending_weights = weights - sums.weights
    squares += pending_weights * ((plain.rules.default or 0) - recent_mean) ** 2
    observed_variance = squares * (own_size > 0) * (ratio(squared_weights, weights) - 1)

    # The arm's probability is known only where it was drawn. If it was starved, its weights fall short.
    shortfalls = np.bincount(group_numbers(period, offer), count * was_offered - weights)
    divergence = max(
        (squared_weights - weights).sum(),
        float(shortfalls @ shortfalls),
        _divergence_of_shortfall(shortfalls.sum()),
    )
    return GainSums(
        gain=gain.sum(),
        observed_variance=observed_variance.sum(),
        divergence=divergence,
        reward_variance=_reward_variance(plain),
        count=count[was_offered].sum(),
        earned=total[was_offered].sum(),
        shortfall=shortfalls.sum(),
    )


def total_with_margin(gains: Sequence[GainSums], rules: CountingRules) -> tuple[float, float] | None:
    """The total of these gains, and the margin of its 95% interval. None while there are too few rewards."""
    count = sum(each.count for each in gains)
    mean = ratio(sum(each.earned for each in gains), count)
    variance = ratio(sum(each.count * each.reward_variance for each in gains), count)
    # Near an end of the range, as with rare clicks, the rewards that count are the few that lie away from it.
    room = min(mean - rules.low, rules.max_credit - mean)
    if variance <= 0 or count < ENOUGH_REWARDS * (1 + variance / max(room**2, variance * 1e-30)):
        return None
    variance_of_total = max(
        sum(
            max(each.observed_variance, max(each.reward_variance, variance) * each.divergence)
            for each in gains
        ),
        variance * _divergence_of_shortfall(sum(each.shortfall for each in gains)),
    )
    return float(sum(each.gain for each in gains)), _margin(variance_of_total, variance)


def _divergence_of_shortfall(shortfall: float) -> float:
    """Visitors whom no weight stands for may all err one way, so count them as three standard deviations."""
    return (float(shortfall) / 3) ** 2


def _margin(variance_of_total: float, reward_variance: float) -> float:
    return float(boundary(variance_of_total, MIXTURE_SIZE * reward_variance, INTERVAL_ERROR_RATE))


def _recent_means(period: Index, count: Array, total: Array) -> Array:
    """For each cell, the mean reward just before its period. Taking that off lessens noise, with no bias."""
    count, total = sum_by(period, np.array([count, total]), int(period.max(initial=-1)) + 1)
    means = ratio(total, count)
    earlier, memory = [], 0.0
    mean = means[(count > 0).argmax()] if len(count) else 0.0
    for size, own_mean in zip(count.tolist(), means.tolist(), strict=True):
        earlier.append(mean)
        memory = min(memory, RECENT_REWARDS) + size
        mean += ratio(size, memory) * (own_mean - mean)
    return np.array(earlier)[period]


def _reward_variance(plain: Evidence) -> float:
    """The variance of one reward, under the policy or under an even split, whichever is larger."""
    count, mean, variance = plain.count[0], plain.estimate[0], plain.variance[0]
    if not (tried := count > 0).any():
        return 0.0
    share = as_shares(count)
    squares = variance + (mean - share @ mean) ** 2
    return float(max(share @ squares, squares[tried].mean()))
