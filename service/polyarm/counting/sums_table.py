"""An experiment's live sums, read into arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.clock import SECOND
from polyarm.counting.offer import for_each
from polyarm.counting.periods import Periods
from polyarm.counting.state import ExperimentState
from polyarm.stats.arrays import Array, Flags, Index, group_numbers, sum_by
from polyarm.stats.cells import Cells
from polyarm.stats.sums import Sums
from polyarm.storage import sums
from polyarm.storage.rows import REWARD_METRIC
from polyarm.storage.session import Session


@dataclass(frozen=True, slots=True)
class SumsTable:
    """One metric's cells, those of removed arms too. `table` has the axes (field of Sums, cell)."""

    periods: Periods
    period: Index  # its index in `periods`
    offer: Index  # its code
    arm: Index  # its number
    table: Array

    @classmethod
    def load(cls, session: Session, state: ExperimentState, metric: int = REWARD_METRIC) -> Self:
        return cls.load_each(session, [state], metric)[0]

    @classmethod
    def load_each(
        cls, session: Session, states: Sequence[ExperimentState], metric: int = REWARD_METRIC
    ) -> list[Self]:
        cells = sums.load(session, {state.row.serial: state.row.generation for state in states}, metric)
        tables = []
        for state, periods in zip(states, Periods.load_each(session, states), strict=True):
            columns = np.array(cells[state.row.serial], float).reshape(-1, 3 + len(Sums.__slots__)).T
            made_in, offer, arm = columns[:3].astype(np.int64)
            table = cls.placed(periods, made_in, offer, arm, columns[3:])
            tables.append(table._without_leftovers() if state.excluded else table)
        return tables

    @classmethod
    def placed(cls, periods: Periods, made_in: Index, offer: Index, arm: Index, table: Array) -> Self:
        """The table that these stored cells add up to, given the periods as they are now."""
        keys = periods.place(made_in, offer, arm)
        cell = group_numbers(*keys)
        first = np.unique(cell, return_index=True)[1]
        period, offer, arm = (key[first] for key in keys)
        return cls(periods, period, offer, arm, sum_by(cell, table, len(first)))

    @property
    def sums(self) -> Sums[Array]:
        return Sums(*self.table)

    def where(self, kept: Flags) -> Self:
        return type(self)(
            self.periods, self.period[kept], self.offer[kept], self.arm[kept], self.table[:, kept]
        )

    def cells(self, state: ExperimentState, since: Mapping[int, int] | None = None) -> Cells:
        """The cells that tell of the experiment's arms as they are now, with a column for each arm.

        `since` has the time from which each arm counts. By default, that is its latest change.
        """
        if since is None:
            since = {arm: change.since for arm, change in state.change_points.items()}
        arms = list(state.arms)
        is_current = np.isin(self.arm, arms)
        for arm, moment in since.items():
            is_current &= (self.arm != arm) | (self.periods.starts[self.period] >= moment)
        own = self.where(is_current)
        return Cells(
            period=own.period,
            offer=for_each(own.offer, lambda offer: offer.at(1).code),
            position=for_each(own.offer, lambda offer: offer.position),
            arm=np.searchsorted(arms, own.arm),
            table=own.table,
            arms=len(arms),
            starts=self.periods.starts / SECOND,
            ends=self.periods.ends / SECOND,
            is_personalised=state.row.model_stamp is not None or bool(own.sums.predictions.any()),
        )

    def _without_leftovers(self) -> Self:
        """Taking decisions out leaves empty cells, and rounding errors that would pass for tiny weights."""
        sums = self.sums
        has_no_credits = sums.credits == 0
        for field in sums.weights, sums.squared_weights, sums.weighted_total, sums.weighted_squares:
            field[has_no_credits] = 0
        return self.where(sums.selections > 0)
