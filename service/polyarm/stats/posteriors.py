"""The chance that each of several independent unknowns is the highest, by numerical integration.

Posteriors can differ in width by many orders of magnitude. But the highest of them is almost never below
the highest lower bound, so a narrow one matters only if it lies near that point. One grid, dense there
and widening geometrically on both sides, therefore resolves every posterior that matters.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from polyarm.stats.arrays import Array, as_shares

GRID_STEP = 0.07  # each gap of the grid is this much wider than the last
ARMS_AT_ONCE = 256  # stacked experiments are integrated in slices, which bounds memory


class Posterior(ABC):
    """Bell-shaped densities. Every array has the axes (experiment, arm, grid point)."""

    mode: Array
    width: Array
    left_tail: Array | float = 0.0  # the scale of an exponential tail, where there is one
    right_tail: Array | float = 0.0

    @abstractmethod
    def __init__(self, first: Array, second: Array) -> None: ...

    @abstractmethod
    def log_density(self, offset: Array) -> Array:
        """The log density at `mode + offset`, up to a constant."""


class Normal(Posterior):
    def __init__(self, mean: Array, deviation: Array) -> None:
        self.mode, self.width = mean, deviation

    def log_density(self, offset: Array) -> Array:
        return offset * offset * (-0.5 / self.width**2)


class Beta(Posterior):
    """The log-odds of a Beta variable, which has the same ranking but no edges or poles."""

    def __init__(self, alpha: Array, beta: Array) -> None:
        self.mode = np.log(alpha / beta)
        self.left_tail, self.right_tail = 1 / alpha, 1 / beta
        self.width = np.sqrt(self.left_tail + self.right_tail)
        self._total, self._rarer = alpha + beta, np.minimum(alpha, beta)

    def log_density(self, offset: Array) -> Array:
        # Written about the mode and in terms of the rarer outcome, so that huge counts do not cancel.
        offset = np.minimum(offset * np.copysign(1, -self.mode), 600)
        return self._rarer * offset - self._total * np.log1p(self._rarer / self._total * np.expm1(offset))


def chance_of_highest(family: type[Posterior], first: Array, second: Array) -> Array:
    """For posteriors with these two parameters, each one's chance of being highest along the last axis."""
    shape, arms = first.shape, first.shape[-1]
    first, second = first.reshape(-1, arms, 1), second.reshape(-1, arms, 1)
    rows = max(ARMS_AT_ONCE // arms, 1)
    slices = (family(first[i : i + rows], second[i : i + rows]) for i in range(0, len(first), rows))
    return np.concatenate([_integrate(posterior) for posterior in slices]).reshape(shape)


def _integrate(posterior: Posterior) -> Array:
    offsets, gaps = _grid(posterior)
    log_density = posterior.log_density(offsets)
    # The floor keeps exp() away from underflow, where it is many times slower.
    mass = np.exp(np.maximum(log_density - log_density.max(axis=-1, keepdims=True), -100)) * gaps
    mass /= mass.sum(axis=-1, keepdims=True)
    below = mass.cumsum(axis=-1) - mass / 2
    below[..., 1:-1] -= (mass[..., 2:] - mass[..., :-2]) / 24  # the Euler-Maclaurin correction
    below = np.maximum(below, 1e-100)
    return as_shares((below.prod(axis=1, keepdims=True) / below * mass).sum(axis=-1))


def _grid(posterior: Posterior) -> tuple[Array, Array]:
    """The grid's points, as offsets from each mode, and the relative gaps between them."""
    mode, width, left_tail = posterior.mode, posterior.width, posterior.left_tail
    centre = (mode - 3 * (width + left_tail)).max(axis=1, keepdims=True) - mode
    scale = (width + np.abs(centre)).min(axis=1, keepdims=True)
    lowest = ((centre + 5 * width + 8 * left_tail) / scale).max()
    highest = ((5 * width + 8 * posterior.right_tail - centre) / scale).max()
    # A long tail puts the peak far from the centre, so the grid has to widen more slowly.
    step = GRID_STEP / math.sqrt(np.maximum(left_tail, posterior.right_tail).max(initial=1))
    steps = step * np.arange(-math.ceil(math.asinh(lowest) / step), math.asinh(highest) / step + 1)
    return centre + scale * np.sinh(steps), np.cosh(steps)
