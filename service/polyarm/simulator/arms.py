"""Simulated arms, which pay random rewards. An arm made with an array draws a reward for each element."""

from typing import Protocol

import numpy as np

from polyarm.stats.arrays import Array

Values = Array | float
Seed = int | np.random.Generator | None


class SimulatedArm(Protocol):
    def draw(self) -> Values: ...


class SlotArm:
    """A slot machine that pays 1.0 with chance `p`, and otherwise 0.0."""

    def __init__(self, p: Values, seed: Seed = None) -> None:
        if not np.all((p >= 0) & (p <= 1)):
            raise ValueError(f"a slot's chance of paying must be between 0 and 1, not {p}")
        self.p = p
        self._random = np.random.default_rng(seed)

    def draw(self) -> Values:
        return (self._random.random(np.shape(self.p) or None) < self.p) * 1.0


class GaussianArm:
    """An arm whose rewards are drawn from a normal distribution."""

    def __init__(self, mean: Values, std: float = 1.0, seed: Seed = None) -> None:
        if not std >= 0:
            raise ValueError(f"a standard deviation cannot be {std}")
        self.mean, self.std = mean, std
        self._random = np.random.default_rng(seed)

    def draw(self) -> Values:
        return self.mean + self.std * self._random.standard_normal(np.shape(self.mean) or None)
