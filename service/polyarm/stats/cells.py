"""An experiment's sums as a list of cells, and the ways to lay them out as a grid of strata and arms.

A kind of visitor is all those who got one set of arms in one position. A stratum is one kind of visitor over
one or more periods. However long an experiment has run, a grid stays small.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, group_numbers, max_by, only_if, ratio, sum_by
from polyarm.stats.sums import Sums

GRID_ENTRIES = 64_000
CREDITS_PER_ARM = 10  # with fewer in a stratum, the arms would too seldom meet in it
UNKNOWN_OFFER = 0
# Past this divergence, as gain.py defines it, a draw gives some arm too little chance to compare it fairly.
LARGEST_FAIR_DIVERGENCE = 100


@dataclass(slots=True)
class Cells:
    """Each cell has a period, an offer, a position and an arm.

    `table` has the axes (field of Sums, ..., cell). Axes in between stack simulated runs.
    """

    period: Index  # from 0, oldest first
    offer: Index  # the code of its offer as if in the first position, or UNKNOWN_OFFER
    position: Index  # in a ranked list, from 1; a select's is 1
    arm: Index  # its column, from 0
    table: Array
    arms: int
    starts: Array  # the time of each period's first decision, in seconds
    ends: Array  # and of its last
    is_personalised: bool = False  # whether a context model has given visitors probabilities of their own

    @property
    def sums(self) -> Sums[Array]:
        return Sums(*self.table)

    @property
    def visitor_kind(self) -> Index:
        """A number for each cell, the same for those that have the same offer and position."""
        return group_numbers(self.position, self.offer)

    @property
    def has_ranked_lists(self) -> bool:
        return bool((self.position > 1).any())

    @property
    def has_several_offers_at_once(self) -> bool:
        """Whether any period has credits from more than one offer."""
        stratum = group_numbers(self.period, self.offer)
        has_credits = self.total_by(stratum, self.sums.credits) > 0
        periods = max_by(stratum, self.period)[has_credits]
        return len(np.unique(periods)) < len(periods)

    def where(self, kept: Flags) -> Self:
        if kept.all():
            return self
        keys = {name: getattr(self, name)[kept] for name in ("period", "offer", "position", "arm")}
        return replace(self, table=self.table[..., kept], **keys)

    def until(self, time: Array | float) -> Self:
        """The same cells, but empty in the periods that end after this time."""
        return replace(self, table=only_if(self.ends[self.period] <= time, self.table))

    def grid(self, rows: Index, values: Array) -> Array:
        """Add up the cells' values by their row and arm, into the axes (..., row, arm)."""
        height = int(rows.max(initial=-1)) + 1
        grid = sum_by(rows * self.arms + self.arm, values, height * self.arms)
        return grid.reshape(*values.shape[:-1], height, self.arms)

    def total_by(self, groups: Index, values: Array) -> Array:
        """Add up the cells' values by group.

        Stacked runs must share strata, so their largest total is used.
        """
        totals = sum_by(groups, values, int(groups.max(initial=-1)) + 1)
        largest: Array = totals.max(axis=tuple(range(totals.ndim - 1)))
        return largest


def comparable(cells: Cells) -> Sums[Array]:
    """The strata in which arms can be compared, oldest first, with the axes (..., stratum, arm)."""
    # While anything is pending, a period favours the arm whose rewards arrive sooner.
    is_settled = sum_by(cells.period, cells.sums.pending, len(cells.ends)) == 0
    cells = replace(cells, table=only_if(is_settled[..., cells.period], cells.table))
    stratum = group_numbers(cells.period, cells.visitor_kind)
    had_rivals = cells.total_by(stratum, cells.sums.weights) > 0
    is_comparable = had_rivals[stratum] & (cells.offer != UNKNOWN_OFFER)
    cells = cells.where(is_comparable & (_divergences(cells, stratum) <= LARGEST_FAIR_DIVERGENCE)[stratum])

    stratum = _joined_strata(cells)
    rows = np.where(_has_overlap(cells, stratum), _rows_of_largest(cells, stratum), -1)
    kept = cells.where(rows >= 0)
    return Sums(*kept.grid(rows[rows >= 0], kept.table))


def _divergences(cells: Cells, stratum: Index) -> Array:
    """How far each stratum's draws are from an even split, where that matters to a comparison.

    A context model may show an arm to hardly anyone but those whom it suits. The arm's rewards are then a
    fair sample of all visitors only if there are so many that it has met the others too. Without a model, any
    visitors of a stratum are as good as any others.
    """
    divergence, draws = (
        cells.total_by(stratum, each) for each in (cells.sums.divergence, cells.sums.selections)
    )
    return only_if(cells.is_personalised, ratio(divergence, draws))


def _effective_credits(cells: Cells, stratum: Index) -> Array:
    return cells.total_by(stratum, cells.sums.credits) / (1 + _divergences(cells, stratum))


def _has_overlap(cells: Cells, stratum: Index) -> Flags:
    """For each cell, whether the arms of its stratum have had the chance to meet every kind of context."""
    arms = np.bincount(max_by(group_numbers(stratum, cells.arm), stratum))
    is_enough: Flags = _effective_credits(cells, stratum) >= CREDITS_PER_ARM * arms / 2
    return is_enough[stratum] | (not cells.is_personalised)


def _joined_strata(cells: Cells) -> Index:
    """Each cell's stratum. A kind of visitor's periods are joined until its arms have had time to meet."""
    kind = cells.visitor_kind
    single = group_numbers(kind, cells.period)  # the strata of a single period, in order of kind
    kind_of_single = max_by(single, kind)
    credits = _effective_credits(cells, single)
    credits_before = credits.cumsum() - credits
    credits_before -= credits_before[kind_of_single.searchsorted(kind_of_single)]  # within the kind

    arms_of_kind = np.bincount(max_by(group_numbers(kind, cells.arm), kind))
    enough = CREDITS_PER_ARM * arms_of_kind[kind_of_single]
    joined = group_numbers(kind_of_single, (credits_before // enough).astype(np.int64))
    return joined[single]


def _rows_of_largest(cells: Cells, stratum: Index) -> Index:
    """Each cell's row in a grid of the largest strata, oldest first; or -1 if there is no room for it."""
    credits = cells.total_by(stratum, cells.sums.credits)
    largest = credits.argsort(kind="stable")[::-1][: GRID_ENTRIES // cells.arms]
    last_period = max_by(stratum, cells.period)
    oldest_first = largest[last_period[largest].argsort(kind="stable")]
    row_of: Index = np.full(len(credits), -1)
    row_of[oldest_first] = np.arange(len(oldest_first))
    return row_of[stratum]
