"""Arithmetic that works alike on one number and on an array of them."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Index: TypeAlias = NDArray[np.int64]

# One arm's number in the service, or an array with one for each arm, experiment or simulated run.
V = TypeVar("V", float, Array)


def ratio(part: V | float, whole: V) -> V:
    """part / whole, where 0 / 0 is 0."""
    quotient: V = part / (whole + (whole == 0))
    return quotient


def only_if(condition: bool | Flags, value: V) -> V:
    """The value where the condition holds, and 0 elsewhere."""
    return value * condition  # type: ignore[return-value]


def as_shares(weights: Array) -> Array:
    """Weights scaled to sum to 1 over the arms."""
    shares: Array = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def have_met(amounts: Array) -> Flags:
    """Whether two arms both have some amount in one row. The axes (..., row, arm) become (..., arm, arm)."""
    present = (amounts > 0).astype(np.float32)
    met: Flags = present.mT @ present > 0
    return met


def pick(values: Array, arms: Index) -> Array:
    """For each arm, the value of the arm that `arms` names for it."""
    return np.take_along_axis(values, arms, axis=-1)
