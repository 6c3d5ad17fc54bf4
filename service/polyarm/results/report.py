"""The report: what the evidence shows, in numbers and in plain words."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from polyarm.clock import as_datetime
from polyarm.counting import rebuild
from polyarm.counting.offer import for_each
from polyarm.counting.state import ChangePoint, ExperimentState, find_state
from polyarm.counting.sums_table import SumsTable
from polyarm.learning.context_model import findings_of
from polyarm.learning.evidence import evidence_on
from polyarm.results.caveats import Caveats
from polyarm.results.comparison import Standings, contenders_of, finite_or_none, looks_worse_so_far
from polyarm.results.gain import gain_of, known_gain
from polyarm.results.outlook import outlook
from polyarm.results.sentences import differs_by_segment, on_gain
from polyarm.results.summary import Circumstances, Summary
from polyarm.schemas.experiments import Definition, rules_of
from polyarm.schemas.replies import ChangedArm, MetricReport, Report, ReportArm
from polyarm.stats.arrays import Flags
from polyarm.stats.cells import Cells
from polyarm.stats.changes import SERIOUS_RECHECK
from polyarm.storage import change_points
from polyarm.storage.session import Session

MOST_CHANGES = 20


def read_report(session: Session, id: str, versus: str | None = None) -> Report:
    state = find_state(session, id)
    versus_arm = None if versus is None else state.number_of(versus)
    if not state.is_unfit_to_report:
        return Assessment(session, state).report(versus_arm)
    done = rebuild.share_done(state)
    summary = f"No verdict for the moment: the log is being recounted, and {done:.0%} of it is done."
    arms = [ReportArm(name, None, None, None) for name in state.names]
    metrics = dict.fromkeys(state.metric_rules, MetricReport(arms))
    return Report(None, summary, arms, metrics=metrics, findings=summary)


class Assessment:
    """What an experiment's sums show. Jobs ask it for the verdict, and people for the whole report."""

    def __init__(self, session: Session, state: ExperimentState) -> None:
        self._session, self._state = session, state
        self._table = SumsTable.load(session, state)
        self._cells, self._plain = self._table.cells(state), evidence_on([state], session.now(), plain=True)
        self._contenders = contenders_of(state, self._cells)
        self.caveats = Caveats(state, self._cells, self._plain.snapshot, self._contenders)

        comparable = self._cells.until(self._plain.snapshot.comparable_until(self._contenders).item())
        self._standings = Standings.on_reward(
            comparable, state.names, self._contenders, state.rules, _rechecked(state)
        )

    def verdict_alone(self) -> Report:
        """The report without its caveats, gain and outlook, and with metrics only if there is a winner."""
        return self._verdict(with_metrics=self._standings.winner is not None)

    def report(self, versus: int | None) -> Report:
        session, state, report = self._session, self._state, self._verdict(with_metrics=True)
        found = change_points.newest(session, state.row.serial, MOST_CHANGES)
        changes = [(arm, ChangePoint.model_validate_json(text)) for arm, text in found if arm in state.arms]
        report.changes = [_changed_arm(state, arm, change) for arm, change in changes]

        name = None if versus is None else state.arms[versus].name
        gain = known_gain(state, self._table, versus)
        report.gain = gain and gain_of(gain, state.rules, name)
        report.decisions_needed, report.seconds_needed, on_wait = outlook(
            state, self._cells, self._standings.verdict, self._contenders, self._plain, session.now()
        )
        report.lists = self._count_lists() if state.row.ranked else None

        report.findings, on_earnings = self.caveats.text(changes), ""
        # Without rewards, advice to wait for more traffic would mislead.
        if state.ended_at is not None or not self.caveats.is_silent:
            report.findings, report.outlook = f"{report.findings} {report.summary}".lstrip(), on_wait
            on_earnings = on_gain(report.gain, gain, name) if state.counted_decisions else ""
        report.summary = " ".join(filter(None, [report.findings, report.outlook, on_earnings]))
        return report

    def _count_lists(self) -> int:
        is_first = for_each(self._table.offer, lambda offer: offer.position == 1, bool)
        return round(float(self._table.sums.selections[is_first].sum()))

    def _verdict(self, *, with_metrics: bool) -> Report:
        state = self._state
        by_metric = {name: self._on_metric(name) for name in state.metric_rules} if with_metrics else {}
        circumstances = Circumstances(
            context=findings_of(self._session, state),
            has_ended=state.ended_at is not None,
            rechecked=_rechecked(state),
            stopped={arm.name: arm.stopped_by for arm in state.arms.values() if arm.stopped_by},
            metrics=by_metric,
            doubtful_metrics=self.doubtful_metrics(),
        )
        active = [arm.active for arm in state.arms.values()]
        return build_report(
            self._cells, self._standings, active, self._contenders, state.definition, circumstances
        )

    def doubtful_metrics(self) -> list[str]:
        """The metrics on which the winner looks worse, by values that are too fresh to be compared."""
        state, winner = self._state, int(self._standings.verdict.leader)
        names = state.metric_rules if self._standings.winner else ()
        return [
            name
            for name in names
            if looks_worse_so_far(self._metric_cells[name], state, name, winner, self._contenders)
        ]

    def _on_metric(self, name: str) -> Standings:
        return Standings.on_metric(self._metric_cells[name], self._state, self._contenders, name)

    @cached_property
    def _metric_cells(self) -> dict[str, Cells]:
        state, found = self._state, {}
        for name in state.metric_rules:
            cells = SumsTable.load(self._session, state, state.series_of(name).number).cells(state)
            found[name] = replace(cells, is_personalised=self._cells.is_personalised)
        return found


def build_report(
    cells: Cells,
    standings: Standings,
    active: list[bool],
    contenders: Flags,
    definition: Definition,
    circumstances: Circumstances,
) -> Report:
    """The verdict on these cells, in numbers and in words."""
    rules = rules_of(definition.policy, definition.reward)
    context, verdict = circumstances.context, standings.verdict
    # Where the best arm differs between visitors, shipping any one costs more than the arms' means show.
    has_risk = standings.leader is not None and not differs_by_segment(context)
    risk = finite_or_none(verdict.risk(contenders, rules)) if has_risk else None
    names = [arm.name for arm in standings.arms]
    summary = Summary(
        cells, standings.samples, verdict, names, active, contenders, definition, risk, circumstances
    )
    metrics = {
        name: MetricReport(
            on_metric.arms, on_metric.better_than(int(verdict.leader)) if standings.winner else None
        )
        for name, on_metric in circumstances.metrics.items()
    }
    return Report(
        standings.winner,
        summary.text(),
        standings.arms,
        standings.leader,
        risk,
        context=context,
        metrics=metrics,
    )


def _rechecked(state: ExperimentState) -> Flags | bool:
    """Under a pin no arm can be tried, so a suspicion would hold back the verdict for good."""
    if state.analysis is None or state.definition.pinned_arm is not None:
        return False
    return np.array([state.analysis.floors.get(arm, 0) >= SERIOUS_RECHECK for arm in state.arms])


def _changed_arm(state: ExperimentState, arm: int, change: ChangePoint) -> ChangedArm:
    times = as_datetime(change.since), as_datetime(change.found_at)
    return ChangedArm(state.arms[arm].name, *times, change.before, change.after)
