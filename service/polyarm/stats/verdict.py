"""Which arm is best, in a form that may be asked after every decision. docs/report.md explains the method.

Samples have the shape (..., strata, arms), and results (..., arms). Two arms are compared only inside a
stratum, where both met the same visitors, and never through their pooled means.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.stats.arm_stats import Rules
from polyarm.stats.arrays import Array, Flags, Index, pick, ratio
from polyarm.stats.samples import Comparison, Samples, radius

WINNER_RISK = 0.1  # two-sided, and a false winner errs on one side only
INTERVAL_RISK = 0.05
ENOUGH_REWARDS = 30  # for a mean to be roughly normal
# An arm's mean is trusted once it rests on so many purchases, or so many decisions,
ENOUGH_PURCHASES, ENOUGH_DECISIONS = 10, 2_000
UNSEEN_EXTREMES = 4  # or when so many more rewards at an end of the range would not undo the lead


@dataclass(slots=True)
class Findings:
    """Each arm's value and interval, NaN while unknown, and how it stands against its best rival."""

    value: Array
    low: Array
    high: Array
    rival: Index  # the best contender that the arm has met, which may be itself
    gap: Array  # the rival's mean less the arm's
    margin: Array  # how far `gap` may be off; infinite while they cannot be compared
    catching_up: Flags  # whether the arm, though behind on the whole, has lately beaten its rival
    beaten: Flags
    leader: Index  # the unbeaten contender with the highest value
    decided: Flags  # whether all other contenders are beaten

    def risk(self, contending: Flags, rules: Rules) -> float:
        """How far one experiment's leader could be behind the best arm; infinite while that is unknown."""
        rivals = contending & ~self.beaten & (np.arange(len(contending)) != self.leader)
        is_compared = (self.rival == self.leader) & ~self.catching_up
        most = float(np.where(is_compared, self.margin - self.gap, np.inf).max(where=rivals, initial=0))
        return min(most, rules.top - rules.low) if most < np.inf else most


def assess(samples: Samples, contending: Flags, rules: Rules) -> Findings:
    """Judge all arms against those that are contending."""
    met = samples.met() & contending
    # Each arm is measured from the busiest that it has met. Arms on separate pages thus have separate ones.
    reference = _best(samples.size.sum(axis=-2), met)
    drift = pick(samples.drift(), reference)
    comparison = samples.compare(reference, drift)
    value, low, high = _values(samples, reference, comparison, drift, rules)

    rival, risk = _best(value, met), WINNER_RISK / len(contending)
    if (rival != reference).any():
        comparison = samples.compare(rival, drift)
    # Arms meet in different strata, so the best by the reference can lose face to face. Then that counts.
    if (upset := contending & (comparison.difference > comparison.margin(risk))).any():
        value = np.where(upset, pick(value, rival) + comparison.difference, value)
        comparison = samples.compare(rival := _best(value, met), drift)

    gap, margin = -comparison.difference, comparison.margin(risk)
    trusted = _trusted(samples, rival, gap, rules)
    behind = (gap > margin) & trusted
    catching_up = behind & samples.ahead_lately(rival, risk) if behind.any() else behind
    beaten = behind & ~catching_up
    left = contending & ~beaten
    return Findings(
        value=value.clip(rules.low, rules.top),
        low=np.minimum(low, value).clip(rules.low, rules.top),
        high=np.maximum(high, value).clip(rules.low, rules.top),
        rival=rival,
        gap=gap,
        margin=np.where(trusted, margin, np.inf),
        catching_up=catching_up,
        beaten=beaten,
        leader=_best(value, left[..., None, :])[..., 0],
        decided=(left.sum(axis=-1) == 1) & (contending.sum() > 1),
    )


def _values(
    samples: Samples, reference: Index, comparison: Comparison, drift: Array, rules: Rules
) -> tuple[Array, Array, Array]:
    """Each arm's value, as its reference arm's over all visitors plus their difference, with an interval."""
    size, mean, variance = samples.over_all_visitors()
    # Near a bound, as with rare clicks, the rewards that count are the few that lie away from it.
    room = np.minimum(mean - rules.low, rules.top - mean)
    enough = (size >= ENOUGH_REWARDS) & (room > np.sqrt(ratio(ENOUGH_REWARDS * variance, size)))
    arms = reference.shape[-1]
    placed = reference == np.arange(arms)
    value = np.where(placed & (size > 0), mean, np.nan)
    while (next_up := ~placed & np.take_along_axis(placed, reference, -1)).any():
        value = np.where(next_up, pick(value, reference) + comparison.difference, value)
        size = np.where(next_up, np.minimum(comparison.size, pick(size, reference)), size)
        variance = np.where(next_up, np.maximum(comparison.variance, pick(variance, reference)), variance)
        enough = np.where(next_up, np.take_along_axis(enough, reference, -1), enough)
        placed |= next_up

    # The policy makes a lucky arm the reference, so the risk is spread over every arm and every pair.
    error = radius(size, variance, INTERVAL_RISK / (arms * (arms + 1) / 2))
    error += np.maximum(comparison.bias, pick(samples.unseen(), reference) * drift)
    error = np.where(enough & (size > 0), error, np.nan)
    if (rules.low, rules.high) == (0, 1):
        return value, value - error, value + error
    # Rare large rewards leave a mean too low more often than too high, and its variance with it.
    error = np.where(samples.purchases() >= ENOUGH_PURCHASES, error, np.nan)
    lean = samples.skew() if rules.low > -np.inf else 0.0
    skew = ratio(lean * error**2, 2 * variance)
    return value, value - error, value + skew + np.hypot(error, skew)


def _trusted(samples: Samples, rival: Index, gap: Array, rules: Rules) -> Flags:
    """Whether both arms have seen enough that a rare reward, yet to come, is unlikely to undo the gap."""
    size = samples.size.sum(axis=-2)
    seen_enough = (samples.purchases() >= ENOUGH_PURCHASES) | (size >= ENOUGH_DECISIONS)
    least = np.where(seen_enough, ENOUGH_DECISIONS, size)
    trusted: Flags = seen_enough & np.take_along_axis(seen_enough, rival, -1)
    extremes = UNSEEN_EXTREMES * (rules.top - rules.low)
    trusted |= gap * np.minimum(least, pick(least, rival)) > extremes
    return trusted


def _best(scores: Array, met: Flags) -> Index:
    """For each arm, the one with the highest score among those it has met, or else itself."""
    best = np.where(met, np.nan_to_num(scores, nan=-1e300)[..., None, :], -np.inf).argmax(axis=-1)
    return np.where(met.any(axis=-1), best, np.arange(met.shape[-2]))
