"""An experiment's periods, and where each decision is counted once old periods have been merged.

Merging changes only the list of periods, which all generations share. A decision keeps the name of the period
that it was made in, and `place` says which cell it now belongs to. So the live sums and a rebuild's agree,
whenever they were merged and however far their rows have been added together on disk.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import add
from typing import Self

import numpy as np
from pydantic_core import from_json

from polyarm.counting.offer import for_each
from polyarm.counting.open_period import open_period
from polyarm.counting.state import ExperimentState
from polyarm.stats.arrays import Index
from polyarm.stats.sums import Sums, no_sums
from polyarm.storage import periods, statements
from polyarm.storage.rows import CellKey, PeriodRow
from polyarm.storage.session import Session

REMOVED_ARMS = -1  # in a merged period, all removed arms count as this one


class Periods:
    """All of an experiment's periods, oldest first. The last is still open."""

    def __init__(self, rows: list[PeriodRow], arms: list[int]) -> None:
        self.rows = rows
        self.starts = np.array([row.started_at for row in rows], np.int64)
        self.ends = np.array([row.ended_at for row in rows], np.int64)
        self._is_merged = np.array([row.merged for row in rows], bool)
        self._arms = arms

    @classmethod
    def load(cls, session: Session, state: ExperimentState) -> Self:
        return cls.load_each(session, [state])[0]

    @classmethod
    def load_each(cls, session: Session, states: Sequence[ExperimentState]) -> list[Self]:
        rows = periods.load(session, [state.row.serial for state in states])
        for state in states:
            if newest := open_period(state.row):
                rows[state.row.serial].append(newest)
        return [cls(rows[state.row.serial], list(state.arms)) for state in states]

    def place(self, made_in: Index, offer: Index, arm: Index) -> tuple[Index, Index, Index]:
        """The cells that decisions belong to, each as its period's index, its offer's code and its arm.

        `made_in` has the names of the periods that they were made in.
        """
        period = (self.starts.searchsorted(made_in, side="right") - 1).clip(0)
        if not self._is_merged.any():
            return period, offer, arm
        is_folded = self._is_merged[period] & ~np.isin(arm, self._arms)
        is_dropped = np.zeros(len(offer), bool)
        for index in np.unique(period).tolist():
            if dropped := self.rows[index].dropped_offers:
                is_dropped |= (period == index) & np.isin(offer, from_json(dropped))
        offer = offer.copy()
        offer[is_dropped] = for_each(offer[is_dropped], lambda each: each.without_arms().code)
        return period, offer, np.where(is_folded, REMOVED_ARMS, arm)

    def compact(self, cells: Mapping[CellKey, Sums[float]]) -> dict[CellKey, Sums[float]]:
        """Add together the cells that now belong to the same one, under its key."""
        metric, made_in, offer, arm = np.array(list(cells), np.int64).reshape(-1, 4).T
        period, offer, arm = self.place(made_in, offer, arm)
        keys = zip(metric.tolist(), self.starts[period].tolist(), offer.tolist(), arm.tolist(), strict=True)
        compacted: dict[CellKey, Sums[float]] = defaultdict(no_sums)
        for key, sums in zip(keys, cells.values(), strict=True):
            compacted[key] = Sums(
                *map(add, statements.sums_values(compacted[key]), statements.sums_values(sums), strict=True)
            )
        return compacted
