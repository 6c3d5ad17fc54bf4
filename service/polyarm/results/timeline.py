"""Each arm's traffic and mean reward, period by period."""

import math
from collections.abc import Iterator

import numpy as np

from polyarm.clock import as_datetime
from polyarm.counting.periods import REMOVED_ARMS
from polyarm.counting.state import find_state
from polyarm.counting.sums_table import SumsTable
from polyarm.schemas.replies import Period, PeriodArm, Timeline
from polyarm.stats.arrays import group_numbers, sum_by
from polyarm.storage import statements
from polyarm.storage.session import Session

MOST_ENTRIES = 50_000  # periods times arms; past this, neighbouring periods are shown as one


def read_timeline(session: Session, id: str) -> Timeline:
    """Every period lists the current arms in order, and then any removed arms that had traffic in it."""
    state = find_state(session, id)
    table = SumsTable.load(session, state)
    rows = table.periods.rows
    shown_as_one = max(math.ceil(len(rows) / (MOST_ENTRIES // len(state.arms))), 1)
    groups = [rows[first : first + shown_as_one] for first in range(0, len(rows), shown_as_one)]
    names: dict[int, str] = dict(session.lookup(statements.NAMES, [(state.row.serial,)]))
    names[REMOVED_ARMS] = "removed arms"

    def entry(
        arm: int, selections: float = 0, pending: float = 0, count: float = 0, total: float = 0
    ) -> PeriodArm:
        return PeriodArm(
            name=names[arm],
            selections=int(selections),
            pending=int(pending),
            value=total / count if count else None,
            count=int(count),
            id=None if arm == REMOVED_ARMS else arm,
            removed=arm not in state.arms,
        )

    untried = {arm: entry(arm) for arm in state.arms}
    entries = [untried.copy() for _ in groups]
    for period, arm, figures in _figures(table, shown_as_one, state.rules.default):
        entries[period][arm] = entry(arm, *figures)
    return Timeline(
        [
            Period(as_datetime(group[0].started_at), as_datetime(group[-1].ended_at), list(by_arm.values()))
            for group, by_arm in zip(groups, entries, strict=True)
            if any(arm.selections for arm in by_arm.values())  # otherwise all its decisions are excluded
        ]
    )


def _figures(
    table: SumsTable, shown_as_one: int, default: float | None
) -> Iterator[tuple[int, int, list[float]]]:
    """Each period and arm that had traffic, with its selections, pending, and count and total of rewards."""
    sums, period = table.sums, table.period // shown_as_one
    count, total = sums.rewards, sums.reward_total
    if default is not None:
        count, total = count + sums.pending, total + sums.pending * default
    entry = group_numbers(period, table.arm)
    first_cell = np.unique(entry, return_index=True)[1]
    figures = sum_by(entry, np.array([sums.selections, sums.pending, count, total]), len(first_cell))
    return zip(period[first_cell].tolist(), table.arm[first_cell].tolist(), figures.T.tolist(), strict=True)
