"""The report and the timeline, read from the sums of each period."""

import math

import numpy as np

from polyarm.bandits.evidence import Array
from polyarm.bandits.periods import LONGEST_PERIOD_SECONDS, PeriodSums
from polyarm.engine.clock import SECOND, as_datetime
from polyarm.engine.report import build_report
from polyarm.engine.state import State
from polyarm.engine.views import find_state
from polyarm.schemas import Period, PeriodArm, Report, Timeline
from polyarm.storage import batches
from polyarm.storage.session import Session

TIMELINE_CELLS = 50_000  # periods times arms; past this, neighbouring periods are shown as one


def read_report(session: Session, id: str) -> Report:
    state = find_state(session, id)
    _, grid = _load_sums(session, state)
    names, active = [arm.name for arm in state.arms], [arm.active for arm in state.arms]
    return build_report(PeriodSums(*grid), names, active, state.definition)


def read_timeline(session: Session, id: str, now: int) -> Timeline:
    state = find_state(session, id)
    spans, grid = _load_sums(session, state, most_periods=TIMELINE_CELLS // len(state.arms))
    following = [*(first for first, _ in spans), max(now, state.row.last_event_at)][1:]
    return Timeline(
        [
            Period(
                as_datetime(first),
                as_datetime(min(next_start, last + LONGEST_PERIOD_SECONDS * SECOND)),
                [_period_arm(state, arm, PeriodSums(*sums)) for arm, sums in enumerate(arms)],
            )
            for (first, last), next_start, arms in zip(
                spans, following, grid.transpose(1, 2, 0).tolist(), strict=True
            )
        ]
    )


def _load_sums(
    session: Session, state: State, most_periods: float = math.inf
) -> tuple[list[tuple[int, int]], Array]:
    """The sums by (field, period, arm), with the first and last stored period that each of these covers."""
    rows = np.array(session.lookup(batches.PERIOD_SUMS, [(state.row.serial,)]), dtype=float)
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


def _period_arm(state: State, arm: int, sums: PeriodSums) -> PeriodArm:
    count, total = sums.n, sums.total
    if state.rules.default is not None:
        count, total = count + sums.pending, total + sums.pending * state.rules.default
    value = total / count if count else None
    return PeriodArm(state.arms[arm].name, int(sums.selections), int(sums.pending), value)
