"""The report: what the evidence shows, in numbers and in plain words."""

import math

from polyarm.bandits.cells import Cells
from polyarm.bandits.inference import assess
from polyarm.bandits.samples import Samples
from polyarm.bandits.values import Flags
from polyarm.engine.cells import contending, load_cells
from polyarm.engine.experiments.views import find_state
from polyarm.engine.results.summary import Summary
from polyarm.schemas.experiments import Definition, rules_of
from polyarm.schemas.replies import Report, ReportArm
from polyarm.storage.session import Session


def read_report(session: Session, id: str) -> Report:
    state = find_state(session, id)
    names = [arm.name for arm in state.arms.values()]
    if state.recount:
        done = state.recount.through / max(state.row.decisions, 1)
        summary = f"No verdict for the moment: the log is being recounted, and {done:.0%} of it is done."
        return Report(None, summary, [ReportArm(name, None, None, None) for name in names])
    cells, _ = load_cells(session, state)
    active = [arm.active for arm in state.arms.values()]
    return build_report(cells, names, active, contending(state), state.definition)


def build_report(
    cells: Cells, names: list[str], active: list[bool], contending: Flags, definition: Definition
) -> Report:
    rules = rules_of(definition.policy, definition.reward)
    samples = Samples.of(cells, rules)
    findings = assess(samples, contending, rules)
    columns = (findings.value.tolist(), findings.low.tolist(), findings.high.tolist())
    arms = [ReportArm(name, *map(_known, numbers)) for name, *numbers in zip(names, *columns, strict=True)]
    summary = Summary(cells, samples, findings, names, active, contending, definition)
    return Report(names[findings.leader] if findings.decided else None, summary.text(), arms)


def _known(number: float) -> float | None:
    return number if math.isfinite(number) else None
