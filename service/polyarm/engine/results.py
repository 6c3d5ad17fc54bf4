"""The report and the timeline, read from the sums of each period."""

from itertools import groupby
from operator import itemgetter

import numpy as np

from polyarm.bandits.periods import LONGEST_PERIOD_SECONDS, PeriodSums
from polyarm.engine.clock import SECOND, as_datetime
from polyarm.engine.report import build_report
from polyarm.engine.state import State
from polyarm.engine.views import find_state
from polyarm.schemas import Period, PeriodArm, Report, Timeline
from polyarm.storage import batches
from polyarm.storage.session import Session


def read_report(session: Session, id: str) -> Report:
    state = find_state(session, id)
    rows = np.array(session.lookup(batches.PERIOD_SUMS, [(state.row.serial,)]), dtype=float)
    starts, arms, *columns = rows.reshape(-1, 2 + len(PeriodSums.__slots__)).T
    periods, period_of_row = np.unique(starts, return_inverse=True)
    grid = np.zeros((len(columns), len(periods), len(state.arms)))
    grid[:, period_of_row, arms.astype(int)] = columns
    names, active = [arm.name for arm in state.arms], [arm.active for arm in state.arms]
    return build_report(PeriodSums(*grid), names, active, state.definition)


def read_timeline(session: Session, id: str, now: int) -> Timeline:
    state = find_state(session, id)
    rows = sorted(session.lookup(batches.PERIOD_SUMS, [(state.row.serial,)]))
    sums = {
        start: {arm: PeriodSums(*rest) for _, arm, *rest in group}
        for start, group in groupby(rows, itemgetter(0))
    }
    ends = [*sums, max(now, state.row.last_event_at)][1:]
    return Timeline(
        [
            Period(
                as_datetime(start),
                as_datetime(min(end, start + LONGEST_PERIOD_SECONDS * SECOND)),
                [
                    _period_arm(state, arm, sums[start].get(arm) or PeriodSums())
                    for arm in range(len(state.arms))
                ],
            )
            for start, end in zip(sums, ends, strict=True)
        ]
    )


def _period_arm(state: State, arm: int, sums: PeriodSums) -> PeriodArm:
    count, total = sums.n, sums.total
    if state.rules.default is not None:
        count, total = count + sums.pending, total + sums.pending * state.rules.default
    return PeriodArm(state.arms[arm].name, sums.selections, sums.pending, total / count if count else None)
