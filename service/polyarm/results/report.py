"""The report: what the evidence shows, in numbers and in plain words."""

import math

import numpy as np

from polyarm.clock import as_datetime
from polyarm.counting import rebuild
from polyarm.counting.state import ChangePoint, ExperimentState, find_state
from polyarm.counting.sums_table import SumsTable
from polyarm.learning.context_model import findings_of
from polyarm.learning.evidence import contending, evidence_on
from polyarm.results.caveats import Caveats
from polyarm.results.gain import gain_of, known_gain
from polyarm.results.sentences import differs_by_segment, on_gain
from polyarm.results.summary import Circumstances, Summary
from polyarm.schemas.experiments import Definition, rules_of
from polyarm.schemas.replies import ChangedArm, Report, ReportArm
from polyarm.stats.arrays import Flags
from polyarm.stats.cells import Cells
from polyarm.stats.changes import SERIOUS_RECHECK
from polyarm.stats.samples import Samples
from polyarm.stats.verdict import judge
from polyarm.storage import change_points
from polyarm.storage.session import Session

MOST_CHANGES = 20
ORDINARY = Circumstances()


def read_report(session: Session, id: str, versus: str | None = None) -> Report:
    return report_on(session, find_state(session, id), versus)


def report_on(session: Session, state: ExperimentState, versus: str | None = None) -> Report:
    names = [arm.name for arm in state.arms.values()]
    versus_arm = None if versus is None else state.number_of(versus)
    if state.is_unfit_to_report:
        done = rebuild.counted_through(state) / max(state.row.decisions, 1)
        summary = f"No verdict for the moment: the log is being recounted, and {done:.0%} of it is done."
        return Report(None, summary, [ReportArm(name, None, None, None) for name in names])

    table, context = SumsTable.load(session, state), findings_of(session, state)
    cells, snapshot = table.cells(state), evidence_on([state], session.now(), plain=True).snapshot
    judged = _contenders(state, cells)
    until = snapshot.comparable_until(judged).item()
    active, has_ended = [arm.active for arm in state.arms.values()], state.ended_at is not None
    circumstances = Circumstances(context, has_ended, until, _rechecked(state))
    report = build_report(cells, names, active, judged, state.definition, circumstances)
    report.changes = _changes(session, state)

    known = known_gain(state, table, versus_arm)
    report.gain = known and gain_of(known, state.rules, versus)
    caveats = Caveats(state, cells, snapshot, judged, report.changes)
    sentences = [caveats.text()]
    if has_ended or not caveats.is_silent:  # without rewards, advice to wait for more traffic would mislead
        sentences += [report.summary, on_gain(report.gain, known, versus) if state.row.decisions else ""]
    report.summary = " ".join(filter(None, sentences))
    return report


def build_report(
    cells: Cells,
    names: list[str],
    active: list[bool],
    contending: Flags,
    definition: Definition,
    circumstances: Circumstances = ORDINARY,
) -> Report:
    """The verdict on these cells."""
    rules, context = rules_of(definition.policy, definition.reward), circumstances.context
    samples = Samples.of(cells.until(circumstances.comparable_until), rules)
    verdict = judge(samples, contending, rules, circumstances.rechecked)
    # A value with no interval may be far off, unless it is part of a comparison that has been decided.
    is_decisive = verdict.beaten | np.isin(np.arange(cells.arms), verdict.rival[verdict.beaten])
    value = np.where(np.isfinite(verdict.low) | is_decisive, verdict.value, np.nan)
    columns = (value.tolist(), verdict.low.tolist(), verdict.high.tolist())
    arms = [ReportArm(name, *map(_known, numbers)) for name, *numbers in zip(names, *columns, strict=True)]
    leader = None if arms[verdict.leader].value is None else names[verdict.leader]
    # Where the best arm differs between visitors, shipping any one costs more than the arms' means show.
    risk = None if leader is None or differs_by_segment(context) else _known(verdict.risk(contending, rules))
    summary = Summary(cells, samples, verdict, names, active, contending, definition, risk, circumstances)
    return Report(leader if verdict.decided else None, summary.text(), arms, leader, risk, context=context)


def _contenders(state: ExperimentState, cells: Cells) -> Flags:
    """Switching off the losers after a pin does not undo what was found, so they are then judged still."""
    if state.definition.pinned_arm is not None and len(state.active) == 1:
        return contending(state) | (np.bincount(cells.arm, cells.sums.weights, cells.arms) > 0)
    return contending(state)


def _rechecked(state: ExperimentState) -> Flags | bool:
    """Under a pin no arm can be tried, so a suspicion would hold back the verdict for good."""
    if state.analysis is None or state.definition.pinned_arm is not None:
        return False
    return np.array([state.analysis.floors.get(arm, 0) >= SERIOUS_RECHECK for arm in state.arms])


def _changes(session: Session, state: ExperimentState) -> list[ChangedArm]:
    changes = []
    for arm, text in change_points.newest(session, state.row.serial, MOST_CHANGES):
        if arm in state.arms:
            change = ChangePoint.model_validate_json(text)
            times = as_datetime(change.since), as_datetime(change.found_at)
            changes.append(ChangedArm(state.arms[arm].name, *times, change.before, change.after))
    return changes


def _known(number: float) -> float | None:
    return number if math.isfinite(number) else None
