"""The stored sums of each period, as arrays."""

import math

import numpy as np

from polyarm.bandits.evidence import Array
from polyarm.bandits.periods import PeriodSums
from polyarm.engine.state import State
from polyarm.storage import statements
from polyarm.storage.session import Session


def load_sums(
    session: Session, state: State, most_periods: float = math.inf
) -> tuple[list[tuple[int, int]], Array]:
    """The sums by (field, period, arm), with the first and last stored period that each of these covers."""
    rows = np.array(session.lookup(statements.PERIOD_SUMS, [(state.row.serial,)]), dtype=float)
    periods, arms, *columns = rows.reshape(-1, 2 + len(PeriodSums.__slots__)).T
    starts, period_of_row = np.unique(periods.astype(int), return_inverse=True)
    merged = max(math.ceil(len(starts) / most_periods), 1)
    groups = [starts[at : at + merged].tolist() for at in range(0, len(starts), merged)]
    cells = period_of_row // merged * len(state.arms) + arms.astype(int)
    shape = len(groups), len(state.arms)
    grid = np.array(
        [np.bincount(cells, column, math.prod(shape)).reshape(shape) for column in columns], dtype=float
    )
    return [(group[0], group[-1]) for group in groups], grid
