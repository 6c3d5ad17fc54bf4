"""What a policy is told about the arms. In every array the last axis is the arm."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.arrays import Array, Flags, Index, only_if, ratio, sigmoid
from polyarm.stats.delays import Delay, time_for_slow_arms
from polyarm.stats.drift import DriftAdjustment
from polyarm.stats.rules import CountingRules

NEGLIGIBLE_COUNT = 1e-9  # an arm whose weight has decayed below this is untried again


@dataclass(slots=True)
class Analysis:
    """What is too slow to work out for each batch. It comes from `analysis.analyse`."""

    as_of: Array  # in seconds
    adjustment: DriftAdjustment[Array]
    beaten: Flags  # whether the report has found the arm to be worse than another
    floor: Array  # the least probability that the arm should get, so that a change is found; see changes.py


@dataclass(slots=True)
class Snapshot:
    """All of an experiment's arms at one moment."""

    stats: ArmStats[Array]
    rules: CountingRules
    now: Array | float
    delay: Delay[Array]
    overdue: Array
    analysis: Analysis | None

    @property
    def waits(self) -> Array:
        """How many seconds to wait for each arm's rewards, if they come much later than the others'."""
        stats = self.stats
        return time_for_slow_arms(stats.delays, stats.log_delays, stats.squared_log_delays, self.rules.window)

    def comparable_until(self, contending: Flags) -> Array:
        """The time after which decisions are too young to compare these arms by, or infinity."""
        wait = only_if(contending, self.waits).max(axis=-1, keepdims=True)
        return np.where(wait > 0, self.now - wait, np.inf)


class Evidence:
    """Some arms' estimates, and what lies behind them. That is worked out only if a policy asks for it."""

    def __init__(self, estimate: Array, snapshot: Snapshot) -> None:
        self.estimate = estimate
        self.snapshot = snapshot
        self.rules = snapshot.rules
        self.columns: Index | slice = slice(None)  # which of the snapshot's arms this is about

    @property
    def count(self) -> Array:
        """The weight behind each estimate: credits and overdue decisions, less what is confounded."""
        snapshot = self.snapshot
        count = self._weight_with(snapshot.overdue)
        if analysis := snapshot.analysis:
            count = analysis.adjustment.informative(count, self.rules.decay(snapshot.now - analysis.as_of))
        return count[..., self.columns]

    @property
    def exposure(self) -> Array:
        """The weight of each arm's credited rewards and of all the decisions that it awaits."""
        return self._weight_with(self.snapshot.stats.awaited)[..., self.columns]

    @property
    def variance(self) -> Array:
        """The variance of one reward, with overdue decisions as the default."""
        return self.snapshot.stats.variance(self.rules, self.snapshot.overdue)[..., self.columns]

    @property
    def total_n(self) -> Array:
        """The rewards counted in the whole experiment, with a last axis of length 1."""
        total: Array = self.snapshot.stats.n.sum(axis=-1, keepdims=True)
        return total

    @property
    def open(self) -> Flags:
        """The arms that could still be the best. If all of these arms are beaten, they are all open."""
        if self.snapshot.analysis is None:
            return np.full(self.estimate.shape, True)
        beaten = self.snapshot.analysis.beaten[..., self.columns]
        unbeaten: Flags = ~beaten | beaten.all(axis=-1, keepdims=True)
        return unbeaten

    @property
    def floor(self) -> Array | None:
        """The least probability that each arm should get, or None if there is no analysis to call for any."""
        analysis = self.snapshot.analysis
        return analysis.floor[..., self.columns] if analysis else None

    def among(self, columns: Index) -> Self:
        """Narrow the evidence on a whole experiment to some of its arms."""
        narrowed = copy(self)
        narrowed.estimate, narrowed.columns = self.estimate[..., columns], columns
        return narrowed

    def rows(self, rows: Index) -> Self:
        """The evidence for some rows. Plain evidence is on one experiment here, and so has only one."""
        return self

    def _weight_with(self, uncredited: Array) -> Array:
        stats = self.snapshot.stats
        weight: Array = (stats.weight + uncredited) * self.rules.decay(self.snapshot.now - stats.as_of)
        return weight


class Prediction(Evidence):
    """What a context model expects, with a row for each visitor. The counts are the whole experiment's."""

    def __init__(
        self,
        plain: Evidence,
        log_odds: Array,
        log_odds_variance: Array,
        usual_variance: Array,
        low: float,
        high: float,
        doubt: float,
    ) -> None:
        self.snapshot, self.rules, self.columns = plain.snapshot, plain.rules, plain.columns
        self.log_odds = log_odds
        self.log_odds_variance = log_odds_variance
        self._usual_variance = usual_variance  # the variance for an average visitor
        self._low, self._high, self._doubt = low, high, doubt

    @cached_property
    def estimate(self) -> Array:  # type: ignore[override]
        """The log-odds as rewards."""
        return self._low + (self._high - self._low) * sigmoid(self.log_odds)

    @property
    def exposure(self) -> Array:
        """The less usual a visitor, the less of an arm's exposure bears on them."""
        return super().exposure * self._usual_variance / self.log_odds_variance

    @property
    def floor(self) -> Array | None:
        """While the model may be out of date, every arm is tried on every kind of visitor."""
        floor, arms = super().floor, self.log_odds.shape[-1]
        if not self._doubt:
            return floor
        even = np.full((1, arms), self._doubt / arms)
        return even if floor is None else np.maximum(floor, even)

    def among(self, columns: Index) -> Self:
        arrays = (self.log_odds, self.log_odds_variance, self._usual_variance)
        log_odds, variance, usual = (array.take(columns, axis=-1) for array in arrays)
        narrowed = type(self)(self, log_odds, variance, usual, self._low, self._high, self._doubt)
        narrowed.columns = columns
        return narrowed

    def rows(self, rows: Index) -> Self:
        """The prediction for some of the visitors."""
        log_odds, variance = self.log_odds[rows], self.log_odds_variance[rows]
        return type(self)(self, log_odds, variance, self._usual_variance, self._low, self._high, self._doubt)


def estimate_of[V: (float, Array)](
    stats: ArmStats[V],
    rules: CountingRules,
    now: V | float,
    overdue: V,
    adjustment: DriftAdjustment[V] | None,
    analysed_at: V,
) -> V:
    """A tried arm's estimate: its average, less what that owes to the visitors that it met."""
    average = stats.average(rules, overdue)
    return average - adjustment.bias(stats, rules, overdue, now, analysed_at) if adjustment else average


def evidence_from(
    stats: ArmStats[Array],
    rules: CountingRules,
    now: Array | float,
    delay: Delay[Array],
    analysis: Analysis | None = None,
) -> Evidence:
    """Bring statistics, held as arrays, up to `now`. The evidence is good until they change."""
    overdue = stats.overdue(rules, now, delay)
    adjustment, analysed_at = (analysis.adjustment, analysis.as_of) if analysis else (None, stats.as_of)
    estimate = estimate_of(stats, rules, now, overdue, adjustment, analysed_at)
    if rules.initial_value is None or rules.half_life:  # otherwise an untried arm's mean is right already
        faded = stats.n if rules.half_life else 0  # an arm whose weight has faded keeps its last mean
        estimate = _fill_untried(estimate, stats.weight + overdue + faded > 0, stats, rules)
    return Evidence(estimate, Snapshot(stats, rules, now, delay, overdue, analysis))


def _fill_untried(estimate: Array, tried: Flags, stats: ArmStats[Array], rules: CountingRules) -> Array:
    if tried.all():
        return estimate
    if rules.initial_value is not None:
        return np.where(tried, estimate, rules.initial_value)
    # An untried arm is never above a tried one, or it would lead just because rewards are negative.
    lowest = only_if(tried, estimate).min(axis=-1, keepdims=True)
    # An arm that has only been a substitute has earned for the other arms' visitors, and is taken to be like
    # them.
    was_substitute = (stats.awaited <= 0) & (stats.n + stats.pending > 0) & tried.any(axis=-1, keepdims=True)
    weight = only_if(tried, stats.weight + NEGLIGIBLE_COUNT)
    usual = ratio(np.vecdot(weight, estimate), weight.sum(axis=-1))[..., None]
    return np.where(tried, estimate, np.where(was_substitute, usual, lowest.clip(rules.low, rules.high)))
