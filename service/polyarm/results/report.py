"""The report: what the evidence shows, in numbers and in plain words."""

import math

from polyarm.counting import rebuild
from polyarm.counting.state import ExperimentState, find_state
from polyarm.counting.sums_table import SumsTable
from polyarm.learning.context_model import findings_of
from polyarm.learning.evidence import contending
from polyarm.results.gain import gain_of, gain_sums_of
from polyarm.results.sentences import differs_by_segment, on_gain
from polyarm.results.summary import Summary
from polyarm.schemas.experiments import Definition, rules_of
from polyarm.schemas.replies import ContextFindings, Report, ReportArm
from polyarm.stats.arrays import Flags
from polyarm.stats.cells import Cells
from polyarm.stats.samples import Samples
from polyarm.stats.verdict import judge
from polyarm.storage.session import Session


def read_report(session: Session, id: str, versus: str | None = None) -> Report:
    return report_on(session, find_state(session, id), versus)


def report_on(session: Session, state: ExperimentState, versus: str | None = None) -> Report:
    names = [arm.name for arm in state.arms.values()]
    versus_arm = None if versus is None else state.number_of(versus)
    if state.is_unfit_to_report:
        done = rebuild.counted_through(state) / max(state.row.decisions, 1)
        summary = f"No verdict for the moment: the log is being recounted, and {done:.0%} of it is done."
        return Report(None, summary, [ReportArm(name, None, None, None) for name in names])

    table, active = SumsTable.load(session, state), [arm.active for arm in state.arms.values()]
    cells, context = table.cells(list(state.arms)), findings_of(session, state)
    report = build_report(cells, names, active, contending(state), state.definition, context)
    sums = gain_sums_of(state, table, versus_arm)
    report.gain = gain_of([sums], state.rules, versus) if sums and not sums.is_starved else None
    if state.row.decisions:
        report.summary = f"{report.summary} {on_gain(report.gain, sums, versus)}".rstrip()
    return report


def build_report(
    cells: Cells,
    names: list[str],
    active: list[bool],
    contending: Flags,
    definition: Definition,
    context: ContextFindings | None = None,
) -> Report:
    """The report on these cells, apart from its gain."""
    rules = rules_of(definition.policy, definition.reward)
    samples = Samples.of(cells, rules)
    verdict = judge(samples, contending, rules)
    columns = (verdict.value.tolist(), verdict.low.tolist(), verdict.high.tolist())
    arms = [ReportArm(name, *map(_known, numbers)) for name, *numbers in zip(names, *columns, strict=True)]
    leader = None if arms[verdict.leader].value is None else names[verdict.leader]
    # Where the best arm differs between visitors, shipping any one costs more than the arms' means show.
    risk = None if leader is None or differs_by_segment(context) else _known(verdict.risk(contending, rules))
    summary = Summary(cells, samples, verdict, names, active, contending, definition, risk, context)
    return Report(leader if verdict.decided else None, summary.text(), arms, leader, risk, context=context)


def _known(number: float) -> float | None:
    return number if math.isfinite(number) else None
