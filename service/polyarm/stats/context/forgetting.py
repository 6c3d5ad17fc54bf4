"""Forgets what an arm earned before it changed, unless it was the visitors who changed.

Change points are found from sums that know nothing of contexts. So when a sorted mailing list goes on from
one kind of visitor to the next, the arm that suited the first seems to fall. To forget its past would be to
forget the very rows that show that the context matters.
"""

from dataclasses import replace

import numpy as np

from polyarm.stats.arrays import Array, Flags, as_shares, only_if, ratio
from polyarm.stats.context.columns import Bins, Ranges
from polyarm.stats.context.design import Change, Rows
from polyarm.stats.context.table import ContextTable

NO_ARM = -1  # a row that no longer tells of its arm still tells of a visitor
ENOUGH_ROWS = 10  # for an arm's mean among one kind of visitor


def forget_changed_arms(rows: Rows, table: ContextTable) -> Rows:
    is_outdated = np.zeros(len(rows.arm), bool)
    for arm, change in rows.changes.items():
        if not _is_change_of_visitors(rows, table, arm, change):
            is_outdated |= (rows.arm == arm) & change.is_before
    return replace(rows, arm=np.where(is_outdated, NO_ARM, rows.arm))


def _is_change_of_visitors(rows: Rows, table: ContextTable, arm: int, change: Change) -> bool:
    """Whether the mix of visitors, in some column, has moved enough to explain half of the arm's move.

    The mix is that of all arms' visitors, since a model sends other visitors to an arm that has changed.
    """
    before, after = (only_if(side, rows.traffic) for side in (change.is_before, ~change.is_before))
    own = np.flatnonzero(rows.arm == arm)
    if not (before[own].any() and after.any()):
        return False
    change_of_mix = as_shares(after) - as_shares(before)
    for bins, column in zip(table.bins, table.columns, strict=True):
        if isinstance(column, Ranges):  # it may be a timestamp, which would explain any change
            continue
        means = _means_before(
            bins[own], column.size, rows.reward[own], rows.weight[own], change.is_before[own]
        )
        if change_of_mix @ means[bins] * change.move > change.move**2 / 2:
            return True
    return False


def _means_before(bins: Bins, size: int, reward: Array, weight: Array, is_before: Flags) -> Array:
    """One arm's mean reward in each bin. Where it had hardly been tried, its later rows have to tell."""
    is_known = np.bincount(bins[is_before], minlength=size) >= ENOUGH_ROWS
    weight = only_if(is_before | ~is_known[bins], weight)
    weights, totals = (np.bincount(bins, each, size) * 1.0 for each in (weight, weight * reward))
    return np.where(weights > 0, ratio(totals, weights), totals.sum() / weights.sum())
