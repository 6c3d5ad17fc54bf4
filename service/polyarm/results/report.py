"""The report: what the evidence shows, in numbers and in plain words."""

import math

from polyarm.counting.state import State
from polyarm.counting.stored_sums import cells_of, contending, read_sums
from polyarm.experiments.views import find_state
from polyarm.learning.context_model import findings_of
from polyarm.results.gain import gain_of, tally_of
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


def report_on(session: Session, state: State, versus: str | None = None) -> Report:
    names, now = [arm.name for arm in state.arms.values()], session.now()
    rival = None if versus is None else state.number_of(versus)
    if state.recount:
        done = state.recount.through / max(state.row.decisions, 1)
        summary = f"No verdict for the moment: the log is being recounted, and {done:.0%} of it is done."
        return Report(None, summary, [ReportArm(name, None, None, None) for name in names])
    stored, active = read_sums(session, state), [arm.active for arm in state.arms.values()]
    cells, _ = cells_of(stored, state, now)
    report = build_report(
        cells, names, active, contending(state), state.definition, findings_of(session, state)
    )
    tally = tally_of(state, stored, rival, now)
    report.gain = gain_of([tally], state.rules, versus) if tally and not tally.is_starved else None
    if state.row.decisions:
        report.summary = f"{report.summary} {on_gain(report.gain, tally, versus)}".rstrip()
    return report


def build_report(
    cells: Cells,
    names: list[str],
    active: list[bool],
    contending: Flags,
    definition: Definition,
    context: ContextFindings | None = None,
) -> Report:
    """All but the gain."""
    rules = rules_of(definition.policy, definition.reward)
    samples = Samples.of(cells, rules)
    findings = judge(samples, contending, rules)
    columns = (findings.value.tolist(), findings.low.tolist(), findings.high.tolist())
    arms = [ReportArm(name, *map(_known, numbers)) for name, *numbers in zip(names, *columns, strict=True)]
    leader = None if arms[findings.leader].value is None else names[findings.leader]
    # Where the best arm differs between visitors, shipping any one costs more than the arms' means show.
    risk = None if leader is None or differs_by_segment(context) else _known(findings.risk(contending, rules))
    summary = Summary(cells, samples, findings, names, active, contending, definition, risk, context)
    return Report(leader if findings.decided else None, summary.text(), arms, leader, risk, context=context)


def _known(number: float) -> float | None:
    return number if math.isfinite(number) else None
