"""Analysing one experiment, and putting the result in force."""

from dataclasses import astuple

import numpy as np

from polyarm.clock import SECOND
from polyarm.counting.offer import FIRST_SET
from polyarm.counting.state import Analysed, State, history_of
from polyarm.counting.stored_sums import contending, load_cells
from polyarm.counting.unit_of_work import Ledger
from polyarm.learning.evidence import evidence_on
from polyarm.stats.analysis import analyse, is_eventful
from polyarm.stats.cells import MIXED
from polyarm.stats.drift import Correction
from polyarm.stats.rules import CountingRules
from polyarm.storage import catalog
from polyarm.storage.rows import ArmRow
from polyarm.storage.session import Session


def think(session: Session, state: State) -> Analysed | None:
    """None if the plain averages need nothing added, which spares every select the work."""
    now = max(session.now(), state.row.last_event_at)
    cells, _ = load_cells(session, state)
    if not (state.seeks_verdict or (cells.choices >= FIRST_SET).any() or (cells.choices == MIXED).any()):
        return None  # no arm has had a rival, so nothing tells the arms from their visitors
    history = np.array([_history_left(arm, state.rules, now) for arm in state.arms.values()]).T
    plain = evidence_on([state], now, plain=True)
    cells.table = cells.table[:, None]  # a row for the one experiment, as the evidence has
    found = analyse(cells, plain, history, now / SECOND, contending(state) if state.seeks_verdict else None)
    if not (state.seeks_verdict or is_eventful(found).any()):
        return None
    corrections = np.array(astuple(found.correction))[:, 0].T
    if not np.isfinite(corrections).all():
        raise FloatingPointError("the analysis gave a value that is not finite")
    return Analysed(
        as_of=now / SECOND,
        corrections={
            arm: Correction(*row) for arm, row in zip(state.arms, corrections.tolist(), strict=True)
        },
        beaten={arm for arm, beaten in zip(state.arms, found.beaten[0], strict=True) if beaten},
    )


def _history_left(arm: ArmRow, rules: CountingRules, now: int) -> tuple[float, float]:
    history = history_of(arm)
    return history.n * rules.decay(max(now - arm.added_at, 0) / SECOND), min(history.q, rules.cap)


def adopt(session: Session, ledger: Ledger, analysed: Analysed | None, source: State) -> None:
    """`source` is the state that was analysed. If an edit has come since, the next analysis stays due."""
    state, row, ledger.changed = ledger.state, ledger.state.row, True
    if (source.definition, source.active, source.row.edition) == (
        state.definition,
        state.active,
        row.edition,
    ):
        row.analyse_after = source.row.changes + source.analysis_gap(eventful=analysed is not None)
    if analysed or state.analysed:
        catalog.update_definition(session, row.serial, analysis=analysed and analysed.model_dump_json())
        state.analysed = analysed
        state.define(state.definition)
