"""What a policy is told about the arms. In every array the last axis is the arm."""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polyarm.bandits.stats import ArmStats, Rules, Values, ratio

Array: TypeAlias = NDArray[np.float64]

NEGLIGIBLE_COUNT = 1e-9  # an arm whose weight has decayed below this is untried again


def as_shares(weights: Array) -> Array:
    """Weights scaled to sum to 1 over the arms."""
    shares: Array = weights / weights.sum(axis=-1, keepdims=True)
    return shares


@dataclass(slots=True)
class Evidence:
    """Each arm's estimate, and what lies behind it. That is worked out only if a policy asks."""

    estimate: Array
    rules: Rules
    _stats: ArmStats
    _overdue: Values
    _kept: Values  # the share of its weight that each arm has kept since its last decision
    _arms: list[int] | slice

    @property
    def count(self) -> Array:
        """The weight behind the estimate: counted rewards and overdue decisions."""
        return self._pick((self._stats.weight + self._overdue) * self._kept)

    @property
    def exposure(self) -> Array:
        """The weight of counted rewards and all pending decisions."""
        return self._pick((self._stats.weight + self._stats.waiting) * self._kept)

    @property
    def variance(self) -> Array:
        """The variance of one reward, with overdue decisions as the default."""
        stats, weight = self._stats, self._stats.weight + self._overdue
        silence = ratio(self._overdue, weight) * stats.weight * ((self.rules.default or 0) - stats.mean) ** 2
        return self._pick(ratio(np.maximum(stats.spread + silence, 0.0), weight))

    @property
    def total_n(self) -> Array:
        """The rewards counted in the whole experiment, with a last axis of length 1."""
        total: Array = self._stats.n.sum(axis=-1, keepdims=True)
        return total

    def among(self, arms: list[int]) -> Self:
        """The evidence on a whole experiment, narrowed to some of its arms."""
        return replace(self, estimate=self.estimate[..., arms], _arms=arms)

    def _pick(self, values: Array) -> Array:
        return values[..., self._arms]


def weigh(stats: ArmStats, rules: Rules, now: Values, mean_delay: Values) -> Evidence:
    """Bring statistics, held as arrays, up to `now`. The evidence is good until they change."""
    overdue = stats.overdue(rules, now, mean_delay)
    estimate = stats.estimate(rules, overdue)
    if rules.initial_value is None or rules.half_life:  # otherwise an untried arm's q is right already
        estimate = _fill_untried(estimate, stats.n + overdue > 0, rules)
    kept = rules.retention(now - stats.as_of) if rules.half_life else 1.0
    return Evidence(estimate, rules, stats, overdue, kept, slice(None))


def _fill_untried(estimate: Array, tried: NDArray[np.bool_], rules: Rules) -> Array:
    if tried.all():
        return estimate
    if rules.initial_value is not None:
        return np.where(tried, estimate, rules.initial_value)
    # Never above a tried arm, or a new arm would lead just because rewards are negative.
    return np.where(tried, estimate, (estimate * tried).min(axis=-1, keepdims=True))
