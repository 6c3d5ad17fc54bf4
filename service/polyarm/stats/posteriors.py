"""Computes each arm's probability of being the best, from independent posteriors, by numerical integration.

Thompson sampling draws arms with these probabilities. For one arm, it is the integral of that arm's density
times the product of the other arms' distribution functions.

Posteriors can differ in width by many orders of magnitude. But the highest of them is almost never below
the highest lower bound, so a narrow one matters only if it lies near that point. One grid, dense there
and widening geometrically on both sides, therefore resolves every posterior that matters.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from polyarm.stats.arrays import Array, as_shares

GRID_STEP = 0.07  # away from its centre, each gap of the grid is wider than the last by about this share
ARMS_AT_ONCE = 256  # stacked experiments are integrated in slices, which bounds memory

# The grid reaches this many widths, plus this many tail scales, beyond each mode.
WIDTHS_COVERED = 5
TAILS_COVERED = 8
LOWER_BOUND_WIDTHS = 3  # a posterior's lower bound is this many widths and tail scales below its mode

MAX_EXPONENT = 600  # keeps exp() from overflowing
MIN_LOG_DENSITY = -100  # keeps exp() away from underflow, where it is many times slower
MIN_CDF = 1e-100  # avoids dividing by 0


class Posterior(ABC):
    """A bell-shaped posterior for each arm. Every array has the axes (experiment, arm, grid point)."""

    mode: Array
    width: Array  # about one standard deviation
    left_tail: Array | float = 0.0  # the scale of an exponential tail, where there is one
    right_tail: Array | float = 0.0

    @abstractmethod
    def __init__(self, first: Array, second: Array) -> None: ...

    @abstractmethod
    def log_density(self, offset: Array) -> Array:
        """The log density at `mode + offset`, up to a constant."""


class Normal(Posterior):
    """Normal posteriors, given by their means and standard deviations."""

    def __init__(self, mean: Array, deviation: Array) -> None:
        self.mode, self.width = mean, deviation

    def log_density(self, offset: Array) -> Array:
        return offset * offset * (-0.5 / self.width**2)


class Beta(Posterior):
    """Beta posteriors, on the log-odds scale. That ranks the arms the same, but has no edges or poles."""

    def __init__(self, alpha: Array, beta: Array) -> None:
        self.mode = np.log(alpha / beta)
        self.left_tail, self.right_tail = 1 / alpha, 1 / beta
        self.width = np.sqrt(self.left_tail + self.right_tail)
        self._total, self._rarer = alpha + beta, np.minimum(alpha, beta)

    def log_density(self, offset: Array) -> Array:
        # Written about the mode and in terms of the rarer outcome, so that huge counts do not cancel.
        offset = np.minimum(offset * np.copysign(1, -self.mode), MAX_EXPONENT)
        normaliser: Array = np.log1p(self._rarer / self._total * np.expm1(offset))
        return self._rarer * offset - self._total * normaliser


def chance_of_highest(family: type[Posterior], first: Array, second: Array) -> Array:
    """Each arm's probability of having the highest value. The last axis is the arm.

    `first` and `second` are the two parameters of the `family`, such as a mean and a standard deviation.
    """
    shape, arms = first.shape, first.shape[-1]
    first, second = first.reshape(-1, arms, 1), second.reshape(-1, arms, 1)
    rows = max(ARMS_AT_ONCE // arms, 1)
    slices = (family(first[i : i + rows], second[i : i + rows]) for i in range(0, len(first), rows))
    return np.concatenate([_integrate(posterior) for posterior in slices]).reshape(shape)


def _integrate(posterior: Posterior) -> Array:
    offsets, gaps = _grid(posterior)
    log_density = posterior.log_density(offsets)
    mass = np.exp(np.maximum(log_density - log_density.max(axis=-1, keepdims=True), MIN_LOG_DENSITY)) * gaps
    mass /= mass.sum(axis=-1, keepdims=True)
    cdf = mass.cumsum(axis=-1) - mass / 2
    cdf[..., 1:-1] -= (mass[..., 2:] - mass[..., :-2]) / 24  # the Euler-Maclaurin correction
    cdf = np.maximum(cdf, MIN_CDF)
    others_are_lower = cdf.prod(axis=1, keepdims=True) / cdf
    return as_shares((others_are_lower * mass).sum(axis=-1))


def _grid(posterior: Posterior) -> tuple[Array, Array]:
    """The grid's points, as offsets from each mode, and the relative gaps between them.

    The points are `centre + scale * sinh(t)` for evenly spaced t. The centre is the highest lower bound.
    """
    mode, width = posterior.mode, posterior.width
    left_tail, right_tail = posterior.left_tail, posterior.right_tail
    lower_bounds = mode - LOWER_BOUND_WIDTHS * (width + left_tail)
    centre = lower_bounds.max(axis=1, keepdims=True) - mode
    scale = (width + np.abs(centre)).min(axis=1, keepdims=True)
    reach_below = ((centre + WIDTHS_COVERED * width + TAILS_COVERED * left_tail) / scale).max()
    reach_above = ((WIDTHS_COVERED * width + TAILS_COVERED * right_tail - centre) / scale).max()
    # A long tail puts the peak far from the centre, so the grid has to widen more slowly.
    step = GRID_STEP / math.sqrt(np.maximum(left_tail, right_tail).max(initial=1))
    t = step * np.arange(-math.ceil(math.asinh(reach_below) / step), math.asinh(reach_above) / step + 1)
    return centre + scale * np.sinh(t), np.cosh(t)
