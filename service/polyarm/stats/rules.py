"""The settings of an experiment that say how its rewards are counted."""

import math
from dataclasses import dataclass

from polyarm.stats.arrays import Array


@dataclass(frozen=True, slots=True)
class CountingRules:
    """Times are in seconds. An unbounded end of the range, and the lack of a cap, are infinite."""

    low: float = 0.0
    high: float = 1.0
    default: float | None = 0.0
    window: float = 3600.0
    step_size: float | None = None
    initial_value: float | None = None
    half_life: float | None = None
    cap: float = math.inf

    @property
    def max_credit(self) -> float:
        """The most that one decision can credit to its arm: the top of the range, or the cap."""
        return self.cap if self.cap < self.high else self.high

    def decay[V: (float, Array)](self, age: V) -> V | float:
        """The share of its weight that a decision has left at this age. Without a half-life, that is 1."""
        return 0.5 ** (age / self.half_life) if self.half_life else 1.0
