"""Merges old periods, so that an experiment's sums stay few however long it runs."""

from functools import partial
from itertools import pairwise

import numpy as np
from pydantic_core import from_json, to_json

from polyarm import limits
from polyarm.clock import SECOND
from polyarm.counting.offer import Reason, decode
from polyarm.counting.periods import Periods
from polyarm.counting.state import ExperimentState
from polyarm.counting.sums_table import SumsTable
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.scheduling.job import Job, Run
from polyarm.stats.periods import stretches
from polyarm.storage import periods, sums
from polyarm.storage.jobs import AT_ONCE, Schedule
from polyarm.storage.rows import REWARD_METRIC, PeriodRow
from polyarm.storage.session import Session
from polyarm.storage.statements import PendingWrites

MOST_PERIODS, FEWEST_PERIODS = 400, 12
MOST_CELLS = 24_000
SLACK = 0.75  # merging goes this far below the limits, so that it is seldom needed
# Where many different `eligible` lists would fill even the fewest periods, the rarest lists are dropped.
CELLS_PER_PERIOD = int(SLACK * MOST_CELLS / FEWEST_PERIODS)
MOST_DECISIONS_UNCHECKED = 100_000  # under a guardrail, periods stay short however long the log grows
LONGEST_WAIT = 3600 * SECOND


def _when(state: ExperimentState) -> Schedule:
    """A decision adds at most one period and one cell, so a young experiment cannot be over a limit."""
    return Schedule(at_decision_count=MOST_PERIODS)


async def _run(run: Run) -> Schedule | None:
    merged, schedule = await run.read(_plan)
    if merged:
        await run.write(partial(_merge, merged))
        schedule = AT_ONCE  # to see whether that was enough
    for generation, metric, period in await run.read(_scattered_periods):
        while not await run.write(partial(_compact_some, generation, metric, period)):
            pass
    return schedule


def _plan(session: Session, state: ExperimentState) -> tuple[list[PeriodRow], Schedule]:
    """The periods that merging should make, and when to look again if there are none."""
    row, period_count = state.row, len(Periods.load(session, state).rows)
    cell_count = sums.count_cells(session, row.serial, row.generation, REWARD_METRIC)
    room = min(MOST_PERIODS - period_count, MOST_CELLS - cell_count)
    schedule = Schedule(
        at_decision_count=row.decisions + max(room, min(row.decisions // 20, MOST_DECISIONS_UNCHECKED)) + 1,
        at_if_updated=session.now() + LONGEST_WAIT,
    )
    return _merged_periods(SumsTable.load(session, state), state) if room < 0 else [], schedule


def _merged_periods(table: SumsTable, state: ExperimentState) -> list[PeriodRow]:
    """Join the closed periods into few enough stretches, and return a period for each that shrinks."""
    count, closed = len(table.periods.rows), table.periods.rows[:-1]
    if not closed or (count <= MOST_PERIODS and len(table.arm) <= MOST_CELLS):
        return []
    selections = np.bincount(table.period, table.sums.selections, count)[:-1]
    cells = np.bincount(table.period, minlength=count)
    fitting = min(MOST_PERIODS, count * MOST_CELLS / max(len(table.arm), 1))
    stretch = stretches(selections * 1.0, max(int(SLACK * fitting), FEWEST_PERIODS))
    edges = [*np.unique(stretch, return_index=True)[1].tolist(), len(closed)]
    merged = [
        _merged(closed[first:end], table.where((table.period >= first) & (table.period < end)), state)
        for first, end in pairwise(edges)
        if end - first > 1 or cells[first] > CELLS_PER_PERIOD + limits.ARMS
    ]
    return [period for period in merged if period not in closed]


def _merged(parts: list[PeriodRow], table: SumsTable, state: ExperimentState) -> PeriodRow:
    """One period in place of these. The busiest offers keep their cells, as far as there is room.

    An offer that a part has dropped stays dropped, since its decisions there can no longer be told apart.
    """
    dropped = {code for part in parts for code in from_json(part.dropped_offers or "[]")}
    codes, which = np.unique(table.offer, return_inverse=True)
    traffic = np.bincount(which, table.sums.selections)
    arms = np.where(np.isin(table.arm, list(state.arms)), table.arm, -1)
    cells = np.bincount(np.unique([which, arms], axis=1)[0])
    room = CELLS_PER_PERIOD
    for index in (-traffic).argsort(kind="stable").tolist():
        if (code := int(codes[index])) not in dropped:
            room -= int(cells[index])
            # A dropped offer counts as an unknown draw, so only draws can be dropped.
            if room < 0 and decode(code).had_rivals and decode(code).reason is not Reason.UNKNOWN:
                dropped.add(code)
    as_text = to_json(sorted(dropped)).decode() if dropped else None
    return PeriodRow(parts[0].started_at, parts[-1].ended_at, merged=True, dropped_offers=as_text)


def _merge(merged: list[PeriodRow], unit: UnitOfWork, _: int) -> None:
    if merged[-1].ended_at >= unit.state.row.period:
        return  # a rewind has renamed the periods since they were read
    for period in merged:
        periods.replace(unit.session, unit.state.row.serial, period.started_at, period.ended_at, [period])
    unit.tick()  # the report may have changed, so the version must


def _scattered_periods(session: Session, state: ExperimentState) -> list[tuple[int, int, PeriodRow]]:
    """The generation, metric and period of any stored cells that are not yet under their merged key."""
    all_periods, found = Periods.load(session, state), []
    if not any(period.merged for period in all_periods.rows):
        return []
    for generation in state.row.generation, sums.CHECKPOINT:
        keys = np.array(sums.load_keys(session, state.row.serial, generation), np.int64).reshape(-1, 4)
        metric, made_in, offer, arm = keys.T
        period, new_offer, new_arm = all_periods.place(made_in, offer, arm)
        moves = (all_periods.starts[period] != made_in) | (new_offer != offer) | (new_arm != arm)
        scattered = set(zip(metric[moves].tolist(), period[moves].tolist(), strict=True))
        found += [(generation, each, all_periods.rows[index]) for each, index in sorted(scattered)]
    return found


def _compact_some(generation: int, metric: int, period: PeriodRow, unit: UnitOfWork, chunk: int) -> bool:
    """Add some of a merged period's stored cells together, and say whether that was all.

    No figure changes.
    """
    session, serial, first = unit.session, unit.state.row.serial, period.started_at
    cells = sums.take(session, serial, generation, metric, first + 1, period.ended_at, chunk)
    if is_last_chunk := len(cells) < chunk:
        cells |= sums.take(session, serial, generation, metric, first, first, None)
    writes = PendingWrites()
    writes.add_sums(serial, generation, Periods.load(session, unit.state).compact(cells))
    writes.save(session)
    return is_last_chunk


JOB = Job("merge", _run, _when, side_by_side=1, share_of_time=0.5)
