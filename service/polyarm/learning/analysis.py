"""Analysing one experiment, and putting the result in use."""

from dataclasses import astuple

import numpy as np

from polyarm.clock import SECOND
from polyarm.counting.offer import for_each
from polyarm.counting.state import ExperimentState, StoredAnalysis, history_of
from polyarm.counting.sums_table import SumsTable
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.learning.evidence import contending, evidence_on
from polyarm.stats import analysis
from polyarm.stats.drift import DriftAdjustment
from polyarm.storage.session import Session


def is_due(state: ExperimentState) -> bool:
    row = state.row
    has_enough = state.seeks_verdict or row.decisions >= analysis.FEWEST_DECISIONS
    return row.changes >= row.analyse_after and has_enough and not state.is_unfit_to_report


def analyse(session: Session, state: ExperimentState) -> StoredAnalysis | None:
    """Returns None if the plain averages need nothing added, which spares every select the work."""
    now, table = max(session.now(), state.row.last_event_at), SumsTable.load(session, state)
    if not (state.seeks_verdict or for_each(table.offer, lambda offer: offer.had_rivals, bool).any()):
        return None  # no arm has had a rival, so nothing tells the arms from their visitors
    cells = table.cells(list(state.arms))
    cells.table = cells.table[:, None]  # a row for the one experiment, as the evidence has
    plain, judged = evidence_on([state], now, plain=True), contending(state) if state.seeks_verdict else None
    found = analysis.analyse(cells, plain, _histories(state, now), now / SECOND, judged)
    if not (state.seeks_verdict or analysis.adjusts_anything(found).any()):
        return None

    by_arm = np.array(astuple(found.adjustment))[:, 0].T
    if not np.isfinite(by_arm).all():
        raise FloatingPointError("the analysis gave a value that is not finite")
    return StoredAnalysis(
        as_of=now / SECOND,
        adjustments={
            arm: DriftAdjustment(*row) for arm, row in zip(state.arms, by_arm.tolist(), strict=True)
        },
        beaten={arm for arm, is_beaten in zip(state.arms, found.beaten[0], strict=True) if is_beaten},
    )


def store(unit: UnitOfWork, found: StoredAnalysis | None, source: ExperimentState) -> None:
    """Put an analysis in use. `source` is the state that it was made from."""
    state, row = unit.state, unit.state.row
    is_current = (source.definition, source.active, source.row.generation) == (
        state.definition,
        state.active,
        row.generation,
    )
    if is_current:  # otherwise the next analysis stays due
        row.analyse_after = source.row.changes + source.analysis_gap(in_use=found is not None)
    if found or state.analysis:
        unit.update_definition(analysis=found and found.model_dump_json())
        state.analysis = found
        state.define(state.definition)


def _histories(state: ExperimentState, now: int) -> analysis.Histories:
    """What the half-life has left of each arm's history."""
    rules, rows = state.rules, []
    for arm in state.arms.values():
        history, age = history_of(arm), max(now - arm.added_at, 0) / SECOND
        rows.append((history.n * rules.decay(age), min(history.q, rules.cap)))
    return analysis.Histories(*np.array(rows).T)
