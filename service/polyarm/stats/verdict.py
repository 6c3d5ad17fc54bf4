"""Which arm is best, in a form that may be asked after every decision. docs/methods.md explains the method.

Two arms are compared only inside a stratum, where both met the same kind of visitor, and never through their
overall means. Results have the axes (..., arm).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, pick, ratio
from polyarm.stats.rules import CountingRules
from polyarm.stats.samples import Comparison, Samples, margin_of_mean

WINNER_ERROR_RATE = 0.1  # two-sided, and a false winner errs on one side only
INTERVAL_ERROR_RATE = 0.05
ENOUGH_REWARDS = 30  # for a mean to be roughly normal

# A rare large reward that has yet to come could undo a lead. So a lead is trusted only once both arms have
# this many purchases or this many decisions,
ENOUGH_PURCHASES, ENOUGH_DECISIONS = 10, 2_000
UNSEEN_EXTREMES = 4  # or if it would survive this many more rewards at an end of the range


@dataclass(slots=True)
class Verdict:
    """Each arm's value and interval, NaN while unknown, and how it stands against its best rival."""

    value: Array
    low: Array
    high: Array
    rival: Index  # the best contending arm that the arm has met, which may be itself
    gap: Array  # the rival's mean less the arm's
    margin: Array  # how far `gap` may be off; infinite while the two cannot be compared
    catching_up: Flags  # whether the arm, though behind on the whole, may have overtaken its rival lately
    beaten: Flags
    leader: Index  # the unbeaten contending arm with the highest value, less an allowance for luck
    decided: Flags  # whether all other contending arms are beaten
    comparison: Comparison  # with its rival
    error_rate: float  # of each such comparison

    def risk(self, contending: Flags, rules: CountingRules) -> float:
        """How far one experiment's leader could be behind the best arm; infinite while that is unknown."""
        is_open_rival = contending & ~self.beaten & (np.arange(len(contending)) != self.leader)
        is_compared = (self.rival == self.leader) & ~self.catching_up
        could_lead_by = np.where(is_compared, self.margin - self.gap, np.inf)
        most = float(could_lead_by.max(where=is_open_rival, initial=0))
        return min(most, rules.max_credit - rules.low) if most < np.inf else most


def judge(
    samples: Samples,
    contending: Flags,
    rules: CountingRules,
    rechecked: Flags | bool = False,
    groups: int = 1,
) -> Verdict:
    """Judge all arms against the `contending` ones, which are those that could win.

    A `rechecked` arm may have overtaken its rival through a change, so it is not beaten by what went before.
    Where so many `groups` of visitors are each judged, they share the error rates.
    """
    met = samples.met() & contending
    # An arm's reference is the busiest arm that it has met. Arms on separate pages thus have separate ones.
    reference = _best_met(samples.size.sum(axis=-2), met)
    drift = pick(samples.drift(), reference)
    comparison = samples.compare(reference, drift)
    value, low, high = _values(samples, reference, comparison, drift, rules, groups)

    luck = _allowance_for_luck(samples, contending)
    rival, error_rate = _best_met(value - luck, met), WINNER_ERROR_RATE / len(contending) / groups
    if (rival != reference).any():
        comparison = samples.compare(rival, drift)
    # Arms meet in different strata, so the best by value can lose a direct comparison. Then that counts.
    upset = contending & (comparison.difference > comparison.margin(error_rate))
    if upset.any():
        value = np.where(upset, pick(value, rival) + comparison.difference, value)
        rival = _best_met(value - luck, met)
        comparison = samples.compare(rival, drift)

    gap, margin = -comparison.difference, comparison.margin(error_rate)
    trusted = _trusted(samples, rival, gap, rules)
    behind = (gap > margin) & trusted
    catching_up = behind & samples.ahead_lately(rival, error_rate) if behind.any() else behind
    catching_up = catching_up | (rechecked & (gap > 0))
    beaten = behind & ~catching_up
    left = contending & ~beaten
    return Verdict(
        value=value.clip(rules.low, rules.max_credit),
        low=np.minimum(low, value).clip(rules.low, rules.max_credit),
        high=np.maximum(high, value).clip(rules.low, rules.max_credit),
        rival=rival,
        gap=gap,
        margin=np.where(trusted, margin, np.inf),
        catching_up=catching_up,
        beaten=beaten,
        leader=_best_met(value - luck, left[..., None, :])[..., 0],
        decided=(left.sum(axis=-1) == 1) & (contending.sum() > 1),
        comparison=comparison,
        error_rate=error_rate,
    )


def judge_downwards(samples: Samples, contending: Flags, rules: CountingRules, groups: int = 1) -> Verdict:
    """Like `judge`, where a lower value is better. `gap` is then how much lower the rival's is."""
    upwards = judge(samples, contending, rules, groups=groups)
    mirrored_rules = CountingRules(low=-rules.max_credit, high=-rules.low)
    mirrored = replace(samples, mean=-samples.mean, nothing=-samples.nothing)
    verdict = judge(mirrored, contending, mirrored_rules, groups=groups)
    return replace(verdict, value=upwards.value, low=upwards.low, high=upwards.high)


def _allowance_for_luck(samples: Samples, contending: Flags) -> Array:
    """The most that the luckiest of these arms can be expected to gain by chance, if it is each arm in turn.

    Without this, one of many thinly tried arms would always have the highest value.
    """
    size, _, variance = samples.over_all_visitors()
    pooled_variance = ratio(np.vecdot(size, variance), size.sum(axis=-1))[..., None]
    return np.sqrt(
        2 * math.log(max(int(contending.sum()), 1)) * ratio(pooled_variance, samples.size.sum(axis=-2))
    )


def _values(
    samples: Samples,
    reference: Index,
    comparison: Comparison,
    drift: Array,
    rules: CountingRules,
    groups: int,
) -> tuple[Array, Array, Array]:
    """Each arm's value and its interval: its reference's mean over all visitors, plus their difference."""
    size, mean, variance = samples.over_all_visitors()
    # Near an end of the range, as with rare clicks, the rewards that count are the few that lie away from it.
    room = np.minimum(mean - rules.low, rules.max_credit - mean)
    enough = (size >= ENOUGH_REWARDS) & (room > np.sqrt(ratio(ENOUGH_REWARDS * variance, size)))

    # A reference may have a reference of its own, so values spread outwards from those that have none.
    arms = reference.shape[-1]
    placed = reference == np.arange(arms)
    value = np.where(placed & (size > 0), mean, np.nan)
    while (next_up := ~placed & np.take_along_axis(placed, reference, -1)).any():
        value = np.where(next_up, pick(value, reference) + comparison.difference, value)
        size = np.where(next_up, np.minimum(comparison.size, pick(size, reference)), size)
        variance = np.where(next_up, np.maximum(comparison.variance, pick(variance, reference)), variance)
        enough = np.where(next_up, np.take_along_axis(enough, reference, -1), enough)
        placed |= next_up

    # The policy makes a lucky arm the reference, so the error rate is shared among all arms and all pairs.
    error = margin_of_mean(size, variance, INTERVAL_ERROR_RATE / groups / (arms * (arms + 1) / 2))
    error += np.maximum(comparison.bias, pick(samples.share_unseen(), reference) * drift)
    enough &= (size > 0) & (samples.size.sum(axis=-2) >= ENOUGH_REWARDS)
    error = np.where(enough, error, np.nan)
    if (rules.low, rules.high) == (0, 1):
        return value, value - error, value + error

    # Rare large rewards leave a mean too low more often than too high, so the interval reaches further up.
    error = np.where(samples.purchases() >= ENOUGH_PURCHASES, error, np.nan)
    skew = samples.skew() if rules.low > -np.inf else 0.0
    shift = ratio(skew * error**2, 2 * variance)
    return value, value - error, value + shift + np.hypot(error, shift)


def _trusted(samples: Samples, rival: Index, gap: Array, rules: CountingRules) -> Flags:
    """Whether both arms have seen enough that a rare reward, yet to come, is unlikely to undo the gap."""
    size = samples.size.sum(axis=-2)
    seen_enough = (samples.purchases() >= ENOUGH_PURCHASES) | (size >= ENOUGH_DECISIONS)
    both_have = seen_enough & np.take_along_axis(seen_enough, rival, -1)

    size = np.where(seen_enough, ENOUGH_DECISIONS, size)
    total_lead = gap * np.minimum(size, pick(size, rival))
    trusted: Flags = both_have | (total_lead > UNSEEN_EXTREMES * (rules.max_credit - rules.low))
    return trusted


def _best_met(scores: Array, met: Flags) -> Index:
    """For each arm, the one with the highest score among those it has met, or else itself."""
    known_scores = np.nan_to_num(scores, nan=-1e300)
    best = np.where(met, known_scores[..., None, :], -np.inf).argmax(axis=-1)
    return np.where(met.any(axis=-1), best, np.arange(met.shape[-2]))
