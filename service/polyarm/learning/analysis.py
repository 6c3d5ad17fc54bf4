"""Analysing one experiment, and putting the result in use."""

import math
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from polyarm.clock import SECOND
from polyarm.counting.offer import for_each
from polyarm.counting.state import ChangePoint, ExperimentState, StoredAnalysis
from polyarm.counting.sums_table import SumsTable
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.learning.evidence import contending, evidence_on, history_left
from polyarm.stats import analysis
from polyarm.stats.changes import Changes
from polyarm.stats.drift import DriftAdjustment
from polyarm.stats.evidence import Analysis
from polyarm.stats.histories import Histories
from polyarm.storage.session import Session


class Result(NamedTuple):
    analysis: StoredAnalysis | None  # None if the plain averages will do, which spares every select the work
    changes: dict[int, ChangePoint]  # by arm


def is_due(state: ExperimentState) -> bool:
    row = state.row
    has_enough = state.seeks_verdict or row.decisions >= analysis.FEWEST_DECISIONS
    return row.updates >= row.analyse_after and has_enough and not state.is_unfit_to_report


def analyse(session: Session, state: ExperimentState) -> Result:
    now, table = max(session.now(), state.row.last_event_at), SumsTable.load(session, state)
    if not (state.seeks_verdict or for_each(table.offer, lambda offer: offer.had_rivals, bool).any()):
        return Result(None, {})  # no arm has had a rival, so nothing tells the arms from their visitors
    cells = table.cells(state)
    cells.table = cells.table[:, None]  # a row for the one experiment, as the evidence has
    plain = evidence_on([state], now, plain=True)
    found, changes = analysis.analyse(cells, plain, _background(state, now), state.definition.policy)
    is_needed = state.seeks_verdict or analysis.is_of_use(found).any()
    return Result(
        _as_stored(state, found, now) if is_needed else None,
        _change_points(state, changes, table, now) if changes else {},
    )


def store(unit: UnitOfWork, result: Result, source: ExperimentState) -> None:
    """Put an analysis in use. `source` is the state that it was made from."""
    state, row, found = unit.state, unit.state.row, result.analysis
    is_current = _basis(source) == _basis(state)
    if is_current:  # otherwise the next analysis stays due
        row.analyse_after = source.row.updates + source.analysis_gap(in_use=found is not None)
    if found or state.analysis:
        unit.update_definition(analysis=found and found.model_dump_json())
        state.analysis = found
        state.define(state.definition)
    if is_current:
        for arm, change in result.changes.items():
            unit.record_change(arm, change)


def _basis(state: ExperimentState) -> object:
    """What an analysis rests on, beside the sums."""
    row = state.row
    return (
        state.definition,
        state.active,
        list(state.arms),
        state.change_points,
        row.generation,
        row.updates_at_shift,
    )


def _background(state: ExperimentState, now: int) -> analysis.Background:
    row, by_arm = state.row, []
    for arm in state.arms:
        change = state.change_points.get(arm)
        since_fall = row.decisions - change.found_after if change and change.is_fall else math.inf
        by_arm.append((*history_left(state, arm, now), change is not None, since_fall))
    weight, mean, has_changed, decisions_since_fall = np.array(by_arm).T
    return analysis.Background(
        Histories(weight, mean),
        contending(state),
        has_changed > 0,
        decisions_since_fall,
        row.alarm_at / SECOND,
    )


def _as_stored(state: ExperimentState, found: Analysis, now: int) -> StoredAnalysis:
    by_arm = np.array([found.floor, *astuple(found.adjustment)])[:, 0].T
    if not np.isfinite(by_arm).all():
        raise FloatingPointError("the analysis gave a value that is not finite")
    stored = StoredAnalysis(as_of=now / SECOND, adjustments={}, beaten=set())
    for arm, is_beaten, (floor, *adjustment) in zip(
        state.arms, found.beaten[0], by_arm.tolist(), strict=True
    ):
        stored.adjustments[arm] = DriftAdjustment(*adjustment)
        if is_beaten:
            stored.beaten.add(arm)
        if floor:
            stored.floors[arm] = floor
    return stored


def _change_points(
    state: ExperimentState, changes: Changes, table: SumsTable, now: int
) -> dict[int, ChangePoint]:
    after = changes.after.means()
    return {
        arm: ChangePoint(
            since=table.periods.starts[changes.first_period[0, column]],
            found_at=now,
            found_after=state.row.decisions,
            before=changes.before[0, column],
            after=after.total[0, column],
            weight=after.weight[0, column],
            variance=after.variance[0, column],
        )
        for arm, column in state.columns.items()
        if changes.confirmed[0, column]
    }
