"""What a policy is told about the arms. In every array the last axis is the arm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.arrays import Array, Flags, only_if, ratio
from polyarm.stats.drift import Correction
from polyarm.stats.rules import CountingRules

NEGLIGIBLE_COUNT = 1e-9  # an arm whose weight has decayed below this is untried again
LEAD = 1e-6  # in deviations: how far a leader's prediction is kept above the bottom of the range


@dataclass(slots=True)
class Analysis:
    """What is too slow to work out for each batch, as of a moment in seconds. See `analysis.analyse`."""

    as_of: Array
    correction: Correction[Array]
    beaten: Flags  # by the report's standard


@dataclass(slots=True)
class Evidence:
    """Each arm's estimate, and what lies behind it. That is worked out only if a policy asks."""

    estimate: Array
    rules: CountingRules
    overdue: Array  # of all arms, like the rest below
    _stats: ArmStats[Array]
    _now: Array | float
    _analysis: Analysis | None
    _arms: list[int] | slice

    @property
    def count(self) -> Array:
        """The weight behind the estimate: credited rewards and overdue decisions, less what is confounded."""
        count, analysis = self._aged(self.overdue), self._analysis
        if analysis:
            count = analysis.correction.useful(count, self.rules.decay(self._now - analysis.as_of))
        return count[..., self._arms]

    @property
    def exposure(self) -> Array:
        """The weight of credited rewards and all waiting decisions."""
        return self._aged(self._stats.waiting)[..., self._arms]

    @property
    def variance(self) -> Array:
        """The variance of one reward, with overdue decisions as the default."""
        stats, weight = self._stats, self._stats.weight + self.overdue
        silence = ratio(self.overdue, weight) * stats.weight * ((self.rules.default or 0) - stats.mean) ** 2
        return ratio(np.maximum(stats.spread + silence, 0.0), weight)[..., self._arms]

    @property
    def total_n(self) -> Array:
        """The rewards counted in the whole experiment, with a last axis of length 1."""
        total: Array = self._stats.n.sum(axis=-1, keepdims=True)
        return total

    @property
    def open(self) -> Flags:
        """The arms that could still be the best. If all of these arms are beaten, they are all open."""
        if self._analysis is None:
            return np.full(self.estimate.shape, True)
        beaten = self._analysis.beaten[..., self._arms]
        unbeaten: Flags = ~beaten | beaten.all(axis=-1, keepdims=True)
        return unbeaten

    def among(self, arms: list[int]) -> Self:
        """The evidence on a whole experiment, narrowed to some of its arms."""
        return replace(self, estimate=self.estimate[..., arms], _arms=arms)

    def _aged(self, unsettled: Array) -> Array:
        stats = self._stats
        weight: Array = (stats.weight + unsettled) * self.rules.decay(self._now - stats.as_of)
        return weight


class Prediction(Evidence):
    """What a contextual model expects, with a row for each visitor. The counts are the experiment's.

    A score is in deviations of one reward from their mean. Its doubt is its variance.
    """

    def __init__(
        self, plain: Evidence, score: Array, doubt: Array, usual_doubt: Array, mean: float, deviation: float
    ) -> None:
        self.rules, self.overdue, self._stats = plain.rules, plain.overdue, plain._stats
        self._now, self._analysis, self._arms = plain._now, plain._analysis, plain._arms
        self.score, self.doubt, self._usual_doubt, self._units = score, doubt, usual_doubt, (mean, deviation)

    @cached_property
    def estimate(self) -> Array:  # type: ignore[override]
        """A score can leave the range. Moving the whole row back into it keeps its leader in the lead."""
        (mean, deviation), low, top = self._units, self.rules.low, self.rules.max_credit
        estimate = mean + deviation * self.score
        best = estimate.max(axis=-1, keepdims=True)
        estimate += np.minimum(np.maximum(best, low + LEAD * deviation), top) - best
        return np.minimum(np.maximum(estimate, low), top)

    @property
    def exposure(self) -> Array:
        """Only a part of it bears on an unusual visitor."""
        return super().exposure * self._usual_doubt / self.doubt

    def among(self, arms: list[int]) -> Self:
        score, doubt = self.score.take(arms, axis=-1), self.doubt.take(arms, axis=-1)
        narrowed = type(self)(self, score, doubt, self._usual_doubt.take(arms), *self._units)
        narrowed._arms = arms
        return narrowed

    def row(self, visitor: int) -> Self:
        """One visitor's, still with a first axis."""
        one = slice(visitor, visitor + 1)
        return type(self)(self, self.score[one], self.doubt[one], self._usual_doubt, *self._units)


def weigh(
    stats: ArmStats[Array],
    rules: CountingRules,
    now: Array | float,
    mean_delay: Array | float,
    analysis: Analysis | None = None,
) -> Evidence:
    """Bring statistics, held as arrays, up to `now`. The evidence is good until they change."""
    overdue = stats.overdue(rules, now, mean_delay)
    estimate = stats.average(rules, overdue)
    if analysis:
        estimate = estimate - analysis.correction.bias(stats, rules, overdue, now, analysis.as_of)
    if rules.initial_value is None or rules.half_life:  # otherwise an untried arm's mean is right already
        faded = stats.n if rules.half_life else 0  # such an arm keeps its last mean
        estimate = _fill_untried(estimate, stats.weight + overdue + faded > 0, rules)
    return Evidence(estimate, rules, overdue, stats, now, analysis, slice(None))


def _fill_untried(estimate: Array, tried: Flags, rules: CountingRules) -> Array:
    if tried.all():
        return estimate
    if rules.initial_value is not None:
        return np.where(tried, estimate, rules.initial_value)
    # Never above a tried arm, or a new arm would lead just because rewards are negative.
    lowest = only_if(tried, estimate).min(axis=-1, keepdims=True)
    return np.where(tried, estimate, lowest.clip(rules.low, rules.high))
