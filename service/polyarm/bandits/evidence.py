"""What a policy is told about the arms. In every array the last axis is the arm."""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polyarm.bandits.stats import ArmStats, Rules, Values, ratio

Array: TypeAlias = NDArray[np.float64]

NEGLIGIBLE_COUNT = 1e-9  # an arm whose weight has decayed below this is untried again


def as_shares(weights: Array | NDArray[np.bool_]) -> Array:
    """Weights scaled to sum to 1 over the arms."""
    shares: Array = weights / weights.sum(axis=-1, keepdims=True)
    return shares


@dataclass(slots=True)
class Evidence:
    estimate: Array
    count: Array  # the weight behind `estimate`: counted rewards and overdue decisions
    variance: Array  # of one reward
    exposure: Array  # counted rewards and all pending decisions
    total_n: Array  # over the whole experiment, with a last axis of length 1
    low: float
    high: float

    def among(self, arms: list[int]) -> Self:
        """The same evidence about some of the arms."""
        return replace(
            self,
            estimate=self.estimate[..., arms],
            count=self.count[..., arms],
            variance=self.variance[..., arms],
            exposure=self.exposure[..., arms],
        )


def weigh(stats: ArmStats, rules: Rules, now: Values, mean_delay: Values) -> Evidence:
    """Bring statistics, held as arrays, up to `now`."""
    overdue = stats.overdue(rules, now, mean_delay)
    weight = stats.weight + overdue
    silence = ratio(overdue, weight) * stats.weight * ((rules.default or 0.0) - stats.mean) ** 2
    kept = rules.retention(now - stats.as_of)
    return Evidence(
        estimate=_fill_untried(stats.estimate(rules, overdue), stats.n + overdue > 0, rules),
        count=weight * kept,
        variance=ratio(np.maximum(stats.spread + silence, 0.0), weight),
        exposure=(stats.weight + stats.waiting) * kept,
        total_n=stats.n.sum(axis=-1, keepdims=True),
        low=rules.low,
        high=rules.high,
    )


def _fill_untried(estimate: Array, tried: NDArray[np.bool_], rules: Rules) -> Array:
    if tried.all():
        return estimate
    if rules.initial_value is not None:
        return np.where(tried, estimate, rules.initial_value)
    # Never above a tried arm, or a new arm would lead just because rewards are negative.
    return np.where(tried, estimate, (estimate * tried).min(axis=-1, keepdims=True))
