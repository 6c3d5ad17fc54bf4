"""Arithmetic that works alike on one number and on an array of them.

Throughout this package, the type parameter V is one arm's number in the service, or an array with one for
each arm, experiment or simulated run.
"""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Flags = NDArray[np.bool_]
type Index = NDArray[np.int64]


def ratio[V: (float, Array)](part: V | float, whole: V) -> V:
    """Return part / whole. A whole of 0 is taken for 1, so that 0 / 0 is 0."""
    quotient: V = part / (whole + (whole == 0))
    return quotient


def only_if[V: (float, Array)](condition: bool | Flags, value: V) -> V:
    """Return the value where the condition holds, and 0 elsewhere."""
    return value * condition  # type: ignore[return-value]


def as_shares(weights: Array) -> Array:
    """Scale weights so that they sum to 1 over the arms."""
    shares: Array = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def sigmoid(log_odds: Array | float) -> Array:
    """The probability that has these log-odds. Written with tanh, it cannot overflow."""
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def logit(probability: Array | float) -> Array:
    """The log-odds of a probability."""
    return np.asarray(np.log(probability / (1 - probability)))


def have_met(amounts: Array) -> Flags:
    """Whether two arms both have some amount in one row. The axes (..., row, arm) become (..., arm, arm)."""
    present = (amounts > 0).astype(np.float32)
    met: Flags = present.mT @ present > 0
    return met


def pick(values: Array, arms: Index) -> Array:
    """For each arm, return the value of the other arm that `arms` names for it."""
    return np.take_along_axis(values, arms, axis=-1)


def sum_by(groups: Index, values: Array, size: int) -> Array:
    """Add up values along the last axis by their group. Groups are numbered from 0 to below `size`."""
    sums = np.zeros((*values.shape[:-1], size))
    counts = np.bincount(groups)
    if counts.max(initial=0) <= 1:  # each group has one value, which is usual and much quicker
        sums[..., groups] = values
    else:
        present, starts = counts.nonzero()[0], counts.cumsum() - counts
        in_order = values[..., groups.argsort(kind="stable")]
        sums[..., present] = np.add.reduceat(in_order, starts[present], axis=-1)
    return sums


def max_by(groups: Index, labels: Index) -> Index:
    """The highest label in each group. Where a group's members share one label, that is the group's label."""
    highest = np.zeros(groups.max(initial=-1) + 1, np.int64)
    np.maximum.at(highest, groups, labels)
    return highest


def group_numbers(*keys: Index) -> Index:
    """Number each distinct combination of keys from 0, in sorted order, and return each entry's number."""
    order = np.lexsort(keys[::-1])
    in_order = np.array(keys)[:, order]
    numbers = np.zeros(len(order), np.int64)
    numbers[order[1:]] = (in_order[:, 1:] != in_order[:, :-1]).any(axis=0).cumsum()
    return numbers
