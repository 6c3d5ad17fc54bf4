"""An experiment's stored period sums, as arrays."""

import numpy as np

from polyarm.clock import SECOND
from polyarm.counting.state import State
from polyarm.stats.arrays import Array, Flags, Index, group_numbers
from polyarm.stats.cells import Cells, without_offer
from polyarm.stats.sums import LONGEST_PERIOD_SECONDS, PeriodSums, period_length
from polyarm.storage import sums
from polyarm.storage.session import Session
from polyarm.storage.statements import SUMS

# An arm is out of the contest once no select has offered it for two periods, and this many decisions.
ABSENT_DECISIONS = 100


def load_cells(session: Session, state: State) -> tuple[Cells, Index]:
    """The cells, and when each of their periods began."""
    return cells_of(read_sums(session, state), state, session.now())


def read_sums(session: Session, state: State) -> Array:
    """Those of removed arms too. The rows are each cell's period, choices and arm, and then its sums."""
    rows = sums.load(session, state.row.serial, state.row.edition)
    return np.array(rows, dtype=float).reshape(len(rows), 3 + len(SUMS)).T


def periods_of(named: Index, selections: Array) -> tuple[Index, Index]:
    """Each cell's period, counted from 0, and when each period began.

    Once old periods are merged, a late reward for one leaves a cell without selections. That belongs to the
    period before it which has some.
    """
    starts = np.unique(named[selections > 0] if selections.any() else named)
    return (starts.searchsorted(named, side="right") - 1).clip(0), starts


def cells_of(stored: Array, state: State, now: int) -> tuple[Cells, Index]:
    stored = stored[: 3 + len(PeriodSums.__slots__), np.isin(stored[2], list(state.arms))]
    (named, choices, arms), table = stored[:3].astype(np.int64), stored[3:]
    selections = PeriodSums(*table).selections
    period, starts = periods_of(named, selections)
    stratum = group_numbers(period, choices)
    orphans = np.bincount(stratum, selections)[stratum] == 0  # merging has given up their offer
    choices[orphans] = without_offer(choices[orphans])

    last_named = starts.copy()
    np.maximum.at(last_named, period, named)
    following = np.append(starts, max(now, state.row.last_event_at))[1:]
    ends = np.minimum(following, last_named + LONGEST_PERIOD_SECONDS * SECOND) / SECOND
    columns = np.searchsorted(list(state.arms), arms)
    return Cells(period, choices, columns, table, len(state.arms), ends), starts


def contending(state: State) -> Flags:
    """The active arms, less those that every select has long been leaving out."""
    offered = np.array([state.stats[arm].offered for arm in state.arms])
    active = np.array([arm.active for arm in state.arms.values()])
    latest = offered[active].max()
    on_offer: Flags = active & (
        latest - offered <= max(ABSENT_DECISIONS, 2 * period_length(len(state.active), latest))
    )
    return on_offer
