"""An experiment's period sums as a list of cells, and the ways to lay them out as a grid.

A cell belongs to a period, a set of choices and an arm. A row of a grid is a stratum: visitors of one kind
over one stretch of time. However long an experiment has run, a grid stays small.
"""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, group_numbers, max_by, only_if, sum_by
from polyarm.stats.sums import PeriodSums

GRID_CELLS = 64_000
CREDITS_PER_ARM = 10  # fewer in a stratum, and the arms would too seldom meet in it
MIXED = 0  # the choices of decisions that were not drawn from one known set
POSITION_STEP = 1 << 45  # what each position below the first in a ranked list adds to its choices

Choices = TypeVar("Choices", int, Index)


@dataclass(slots=True)
class Cells:
    """Periods count from 0, oldest first. `table` has the axes (field of PeriodSums, ..., cell)."""

    period: Index
    choices: Index
    arm: Index
    table: Array
    arms: int
    ends: Array  # when each period ended, in seconds

    @property
    def sums(self) -> PeriodSums[Array]:
        return PeriodSums(*self.table)

    @property
    def offer(self) -> Index:
        """The choices, apart from the position."""
        return self.choices % POSITION_STEP

    @property
    def depth(self) -> Index:
        """How many arms were ranked above."""
        return self.choices // POSITION_STEP

    @property
    def has_several_sets_at_once(self) -> bool:
        """Whether any period has learned from more than one set of choices."""
        stratum = group_numbers(self.period, self.offer)
        periods = max_by(stratum, self.period)[self.count_by(stratum, self.sums.credits) > 0]
        return len(np.unique(periods)) < len(periods)

    def where(self, kept: Flags) -> Self:
        if kept.all():
            return self
        keys = (self.period[kept], self.choices[kept], self.arm[kept])
        return type(self)(*keys, self.table[..., kept], self.arms, self.ends)

    def grid(self, rows: Index, values: Array) -> Array:
        """Values for each cell, summed by the cell's row and arm into the axes (..., row, arm)."""
        height = int(rows.max(initial=-1)) + 1
        grid = sum_by(rows * self.arms + self.arm, values, height * self.arms)
        return grid.reshape(*values.shape[:-1], height, self.arms)

    def count_by(self, groups: Index, values: Array) -> Array:
        """Each group's total. Stacked runs share their strata, so the largest speaks for all."""
        totals = sum_by(groups, values, int(groups.max(initial=-1)) + 1)
        largest: Array = totals.max(axis=tuple(range(totals.ndim - 1)))
        return largest


def without_offer(choices: Choices) -> Choices:
    """MIXED, at the same position."""
    return choices - choices % POSITION_STEP


def stretches(sizes: Array, most: int) -> Index:
    """Join periods of these sizes into at most `most` stretches, and give each period's.

    Stretches are short at the start, when traffic moves quickly between the arms, and at the end, which says
    how things stand now.
    """
    if len(sizes) <= most:
        return np.arange(len(sizes))
    before, least = sizes.cumsum() - sizes, np.median(sizes) * most / 8 + 1
    position = np.log((least + before) / (least + sizes.sum() - before))
    return group_numbers(np.interp(position, position[[0, -1]], [0, most - 1]).round().astype(np.int64))


def comparable(cells: Cells) -> PeriodSums[Array]:
    """The strata in which arms can be compared, oldest first, with the axes (..., stratum, arm)."""
    # While anything is pending, a period favours the arm whose rewards arrive sooner.
    settled = sum_by(cells.period, cells.sums.pending, len(cells.ends)) == 0
    cells = replace(cells, table=only_if(settled[..., cells.period], cells.table))
    stratum = group_numbers(cells.period, cells.choices)
    drawn = (cells.count_by(stratum, cells.sums.weights) > 0)[stratum] & (cells.choices != MIXED)
    return PeriodSums(*_thick_strata(cells.where(drawn)))


def _thick_strata(cells: Cells) -> Array:
    """Each set of choices has its thin periods joined, until the arms in it have had a chance to meet."""
    kind = group_numbers(cells.choices)
    thin = group_numbers(kind, cells.period)
    kind_of, period_of = max_by(thin, kind), max_by(thin, cells.period)
    size = cells.count_by(thin, cells.sums.credits)
    before = size.cumsum() - size
    before -= before[kind_of.searchsorted(kind_of)]
    arms_of_kind = np.bincount(max_by(group_numbers(kind, cells.arm), kind))
    thick = group_numbers(kind_of, (before // (CREDITS_PER_ARM * arms_of_kind[kind_of])).astype(np.int64))

    largest = np.bincount(thick, size).argsort(kind="stable")[::-1][: GRID_CELLS // cells.arms]
    in_order = largest[max_by(thick, period_of)[largest].argsort(kind="stable")]
    row_of = np.full(len(thick), -1)
    row_of[in_order] = np.arange(len(in_order))
    rows = row_of[thick[thin]]
    kept = cells.where(rows >= 0)
    return kept.grid(rows[rows >= 0], kept.table)
