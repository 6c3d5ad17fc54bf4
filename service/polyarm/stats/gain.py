"""How much more an experiment has earned than an even split, or one arm, would have. See docs/report.md.

A decision's tilt is 1 less the alternative's chance of its arm over the policy's. Its mean is 0, and the sum
of tilt times reward has the gain as its mean. A draw's divergence is the variance of its tilt.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyarm.confidence import boundary
from polyarm.stats.arrays import Array, Flags, Index, V, group_numbers, ratio, sum_by
from polyarm.stats.evidence import Evidence
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import RESIDUE, PeriodSums
from polyarm.stats.verdict import ENOUGH_REWARDS, INTERVAL_ERROR_RATE

LEAST_CHANCE = 1e-15  # stands for none, so that sums stay finite
MIXTURE_SIZE = 100  # tunes the boundary, in rewards
BASELINE_MEMORY = 200  # rewards
SUMMABLE = 1_000  # the divergence of a draw whose arms have about 1 in so many as their least chance


@dataclass(slots=True)
class TiltedSums(PeriodSums[V]):
    """A period's sums, with those of its decisions' tilts against an even split."""

    tilts: V
    tilted_total: V
    squared_tilts: V
    squared_tilted_total: V
    squared_tilted_squares: V

    def move_tilted(self, tilt: float, old: float | None, new: float) -> None:
        """Count a decision as having earned `new`, in place of `old` if it was counted."""
        square = tilt * tilt
        if old is None:
            self.tilts += tilt
            self.squared_tilts += square
            old = 0.0
        if new != old:
            self.tilted_total += tilt * (new - old)
            self.squared_tilted_total += square * (new - old)
            self.squared_tilted_squares += square * (new * new - old * old * (1 - RESIDUE))


def no_tilted_sums() -> TiltedSums[float]:
    return TiltedSums(0, 0, 0, 0.0, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


def divergence(probabilities: Array) -> Array:
    """From an even split, along the last axis."""
    arms: int = probabilities.shape[-1]
    total: Array = (1 / np.maximum(probabilities, LEAST_CHANCE)).sum(axis=-1)
    return total / (arms * arms) - 1


@dataclass(frozen=True, slots=True)
class Tally:
    """One experiment's gain, in terms that add up over experiments."""

    gain: float
    scatter: float  # the variance of `gain`, as the rewards show it
    divergence: float  # and as the draws promise it, in units of `variance`
    variance: float  # of one reward
    count: float
    earned: float
    shortfall: float = 0.0  # by how many visitors one arm's weights fall short; it is 0 on average

    @property
    def is_starved(self) -> bool:
        """Whether some arm had so little chance that the interval would say nothing."""
        return _is_starved(self.divergence, self.count)


def summable(tallies: Sequence[Tally]) -> list[Tally]:
    """Those that a sum can take. To leave out one that is merely small would keep only the lucky ones."""
    kept = [each for each in tallies if not each.is_starved or each.divergence <= SUMMABLE * each.count]
    divergence = max(sum(each.divergence for each in kept), _missing(sum(each.shortfall for each in kept)))
    return [] if _is_starved(divergence, sum(each.count for each in kept)) else kept


def against_even_split(period: Index, sums: TiltedSums[Array], divergence: float, plain: Evidence) -> Tally:
    """From an experiment's cells, and the divergence of all its draws."""
    count, total = _counted(sums, plain.rules)
    usual = _baselines(period, count, total)
    gain = sums.tilted_total - usual * sums.tilts
    scatter = (
        sums.squared_tilted_squares - 2 * usual * sums.squared_tilted_total + usual**2 * sums.squared_tilts
    )
    divergence *= ratio(count.sum(), sums.selections.sum())  # without a default, only some draws count
    return Tally(gain.sum(), scatter.sum(), max(divergence, 0.0), _variance(plain), count.sum(), total.sum())


def against_one_arm(
    period: Index, offer: Index, rivals: Index, own: Flags, sums: TiltedSums[Array], plain: Evidence
) -> Tally:
    """`own` marks the arm's cells. `rivals` is how many arms a cell was drawn among, or 0 if not that one."""
    count, total = _counted(sums, plain.rules)
    usual, offered, arms = _baselines(period, count, total), rivals > 0, rivals * own
    # Its decisions weigh 1 over their chance, which follows from their tilts against an even split.
    weights = arms * (count - sums.tilts)
    squared_weights = arms**2 * (count - 2 * sums.tilts + sums.squared_tilts)
    gain = (total - usual * count) * offered - arms * (total - sums.tilted_total) + usual * weights
    squares = sums.weighted_squares - 2 * usual * sums.weighted_total + usual**2 * sums.weights
    squares += (weights - sums.weights) * ((plain.rules.default or 0) - usual) ** 2  # of the pending
    scatter = squares * (arms > 0) * (ratio(squared_weights, weights) - 1)
    # Its chance is known only where it was drawn. If it was starved, its weights fall short of the visitors.
    short = np.bincount(group_numbers(period, offer), count * offered - weights)
    divergence = max((squared_weights - weights).sum(), float(short @ short), _missing(short.sum()))
    visitors, earned = count[offered].sum(), total[offered].sum()
    return Tally(gain.sum(), scatter.sum(), divergence, _variance(plain), visitors, earned, short.sum())


def interval(tallies: Sequence[Tally], rules: CountingRules) -> tuple[float, float] | None:
    """Their gain, and a radius that it ever leaves with a chance of 5%. None with too few rewards."""
    count = sum(tally.count for tally in tallies)
    mean = ratio(sum(tally.earned for tally in tallies), count)
    variance = ratio(sum(tally.count * tally.variance for tally in tallies), count)
    room = min(mean - rules.low, rules.max_credit - mean)  # near a bound, only the rewards away from it count
    if variance <= 0 or count < ENOUGH_REWARDS * (1 + variance / max(room**2, variance * 1e-30)):
        return None
    scatter = sum(max(tally.scatter, max(tally.variance, variance) * tally.divergence) for tally in tallies)
    scatter = max(scatter, variance * _missing(sum(tally.shortfall for tally in tallies)))
    return float(sum(tally.gain for tally in tallies)), _radius(scatter, variance)


def _missing(shortfall: float) -> float:
    """The divergence of visitors whom no weight stands for. Their errors may all lean one way."""
    return float(shortfall) ** 2 / 9


def _is_starved(divergence: float, count: float) -> bool:
    return _radius(divergence, 1.0) > max(count, MIXTURE_SIZE)


def _radius(scatter: float, variance: float) -> float:
    """Robbins's normal mixture boundary, for a sum."""
    return float(boundary(scatter, MIXTURE_SIZE * variance, INTERVAL_ERROR_RATE))


def _counted(sums: TiltedSums[Array], rules: CountingRules) -> tuple[Array, Array]:
    """Each cell's decisions and rewards so far, with the pending ones as the default if there is one."""
    if rules.default is None:
        return sums.credits, sums.credit_total
    return sums.credits + sums.pending, sums.credit_total + sums.pending * rules.default


def _baselines(period: Index, count: Array, total: Array) -> Array:
    """For each cell, the mean reward just before its period. Taking that off lessens noise, with no bias."""
    count, total = sum_by(period, np.array([count, total]), int(period.max(initial=-1)) + 1)
    means = ratio(total, count)
    baselines, mean, memory = [], means[(count > 0).argmax()] if len(count) else 0.0, 0.0
    for size, own in zip(count.tolist(), means.tolist(), strict=True):
        baselines.append(mean)
        memory = min(memory, BASELINE_MEMORY) + size
        mean += ratio(size, memory) * (own - mean)
    return np.array(baselines)[period]


def _variance(plain: Evidence) -> float:
    """Of one reward, under the policy or under an even split, whichever is larger."""
    count, mean, variance = plain.count[0], plain.estimate[0], plain.variance[0]
    if not (tried := count > 0).any():
        return 0.0
    squares = variance + (mean - np.average(mean, weights=count)) ** 2
    return float(max(np.average(squares, weights=count), squares[tried].mean()))
