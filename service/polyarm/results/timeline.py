"""Each arm's traffic and mean reward, period by period."""

import math

import numpy as np

from polyarm.clock import SECOND, as_datetime
from polyarm.counting.stored_sums import load_cells
from polyarm.experiments.views import find_state
from polyarm.schemas.replies import Period, PeriodArm, Timeline
from polyarm.storage.session import Session

TIMELINE_CELLS = 50_000  # periods times arms; past this, neighbouring periods are shown as one


def read_timeline(session: Session, id: str) -> Timeline:
    state = find_state(session, id)
    cells, starts = load_cells(session, state)
    merged = max(math.ceil(len(starts) / (TIMELINE_CELLS // cells.arms)), 1)
    sums = cells.sums
    count, total = sums.n, sums.total
    if state.rules.default is not None:
        count, total = count + sums.pending, total + sums.pending * state.rules.default
    grid = cells.grid(cells.period // merged, np.array([sums.selections, sums.pending, count, total]))
    names = [arm.name for arm in state.arms.values()]
    return Timeline(
        [
            Period(
                as_datetime(int(starts[at * merged])),
                as_datetime(round(cells.ends[at * merged :][:merged][-1] * SECOND)),
                [
                    PeriodArm(
                        name, int(selections), int(pending), total / count if count else None, int(count)
                    )
                    for name, (selections, pending, count, total) in zip(names, arms, strict=True)
                ],
            )
            for at, arms in enumerate(grid.transpose(1, 2, 0).tolist())
        ]
    )
