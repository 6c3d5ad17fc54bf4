"""The changes that one transaction makes to one experiment, which it has locked.

Whatever happens to a decision happens here, and reaches the log and the statistics together: the row is
changed, and `_count` replaces what it used to add to the statistics by what it adds now.
"""

from collections.abc import Iterable
from typing import Any

from polyarm.counting import open_period
from polyarm.counting.aggregates import Aggregates
from polyarm.counting.contribution import contribution_of
from polyarm.counting.events import UNNAMED, Events, as_text, with_metric
from polyarm.counting.metrics import Series
from polyarm.counting.offer import Offer, Reason
from polyarm.counting.state import ChangePoint, ExperimentState, RebuildProgress
from polyarm.counting.status import needs_attention
from polyarm.schemas.replies import NoticeKind
from polyarm.stats.analysis import LEAST_GAP
from polyarm.stats.contribution import Contribution
from polyarm.storage import catalog, change_points, notices, statements, sums
from polyarm.storage.rows import DecisionRow, PeriodRow
from polyarm.storage.session import Row, Session
from polyarm.storage.statements import PendingWrites

# Taking a reward back leaves rounding errors.
# They show if its square is this many times every arm's n * q**2.
DWARFING = 1e10

type InSeries = list[tuple[Series, Contribution[float] | None]]


class UnitOfWork:
    __slots__ = (
        "_closed_periods",
        "_decisions",
        "_last_stored",
        "contexts",
        "jobs_may_be_due",
        "late_rewards",
        "now",
        "session",
        "started_rebuild",
        "state",
        "updates_at_start",
    )

    def __init__(self, session: Session, state: ExperimentState, now: int) -> None:
        self.session = session
        self.state = state
        self.now = now
        self.updates_at_start = state.row.updates
        # What has yet to be saved, beside the experiment's row and its aggregates.
        self._decisions: dict[int, DecisionRow] = {}
        self._last_stored = state.row.decisions
        self._closed_periods: list[PeriodRow] = []
        self.contexts: list[Row] = []
        # What the transaction acts on before it commits.
        self.jobs_may_be_due = False
        self.started_rebuild = False
        self.late_rewards = 0

    def tick(self) -> int:
        """The time of the next event. It never ties or goes back, whatever the clock says."""
        row = self.state.row
        row.last_event_at = moment = self.now if self.now > row.last_event_at else row.last_event_at + 1
        return moment

    @property
    def next_tick(self) -> int:
        return max(self.now, self.state.row.last_event_at + 1)

    # What can happen to a decision.

    def add_decision(self, decision: DecisionRow, offer: Offer, arms: tuple[int, ...]) -> None:
        """Give a decision that was just drawn among `arms` its number, time and period, and count it."""
        state, row, now = self.state, self.state.row, self.tick()
        if closed := open_period.enter_period(state, now):
            self._closed_periods.append(closed)
        row.decisions += 1
        decision.number, decision.decided_at, decision.period = row.decisions, now, row.period
        if decision.key is not None:
            decision.given_at = now
        if decision.eligible is not None or offer.position > 1:
            # Different offers may go to different kinds of visitor, which only an analysis allows for.
            self.analyse_soon(within=state.analysis_gap(in_use=True))
        if offer.code not in state.period_offers:
            offer = self._offer_within_period(decision, offer, arms)
        decision.offer = offer.code
        if decision.excluded_by:
            assert state.excluded
            state.excluded.count(None, decision.excluded_by)
        elif len(arms) > 1:
            state.live.stats[decision.arm].last_offered = decision.number
        self._count(decision, None)
        for series in state.series:
            self._count_series(series, decision, None)

    def reward(self, decision: DecisionRow, events: Events, total: float, credit: Events | None) -> None:
        """Give the decision these events, which add up to `total`, and perhaps other events as its credit."""
        state, now = self.state, self.tick()
        old = contribution_of(decision, state.rules)
        if decision.outcome == "rewarded":
            decision.first_rewarded_at = decision.first_rewarded_at or decision.rewarded_at
        else:
            state.row.rewarded += 1
            if now - decision.decided_at > state.window:
                self.late_rewards += 1
                state.row.late_rewards += not decision.excluded_by
        decision.outcome, decision.reward, decision.rewarded_at = "rewarded", total, now
        if len(events) > 1 or UNNAMED not in events:
            decision.events = as_text(events)
        if credit is not None:
            decision.credited_events = as_text(credit)
        self._count(decision, old)
        if state.row.rewarded >= state.delay_is_due_at:
            state.learn_delay()
        if old and old.reward and old.reward != total:
            self._after_taking_back(old.reward, decision.arm)

    def measure(
        self, decision: DecisionRow, metric: str, events: Events | None, credit: Events | None
    ) -> None:
        """Give the decision these events of a metric, or these as its credit, or both."""
        old = self._in_series(decision, metric)
        if events is not None:
            decision.metrics = with_metric(decision.metrics, metric, events)
        if credit is not None:
            decision.credited_metrics = with_metric(decision.credited_metrics, metric, credit)
        self._save(decision)
        self._recount_series(decision, old)

    def credit(self, decision: DecisionRow, metric: str | None, credit: Events) -> None:
        """Credit the decision's arm with these events, whatever the decision's own."""
        if metric is not None:
            self.measure(decision, metric, None, credit)
            return
        old = contribution_of(decision, self.state.rules)
        decision.credited_events = as_text(credit)
        self._count(decision, old)

    def close_window(self, decision: DecisionRow) -> None:
        """Close the oldest open window. A reward or a metric that has no value gets its default."""
        state, default = self.state, self.state.rules.default
        in_series = self._in_series(decision)
        state.row.closed_through = decision.number
        if in_series:
            self._recount_series(decision, in_series)
            state.row.updates += 1
        if decision.outcome == "pending":
            old = contribution_of(decision, state.rules)
            decision.outcome, decision.reward = "expired" if default is None else "defaulted", default
            self._count(decision, old)

    def exclude(self, decision: DecisionRow, excluded_by: str | None) -> None:
        """Say which exclusions cover the decision. That takes it out of the figures, or puts it back."""
        state, excluded = self.state, self.state.excluded
        assert excluded
        old, in_series = contribution_of(decision, state.rules), self._in_series(decision)
        excluded.count(decision.excluded_by, excluded_by)
        if bool(decision.excluded_by) != bool(excluded_by):
            excluded.unsettled_from = min(excluded.unsettled_from or decision.decided_at, decision.decided_at)
        decision.excluded_by = excluded_by
        self._count(decision, old)
        self._recount_series(decision, in_series)
        if old and old.reward and decision.arm in state.arms:
            self._after_taking_back(old.reward, decision.arm)

    def give_again(self, decision: DecisionRow, credits_to: str | None) -> None:
        """Make an earlier decision the one that rewards by its key go to. That changes no statistic."""
        decision.given_at, decision.credits_to = self.tick(), credits_to
        self._decisions[decision.number] = decision

    def _count(self, decision: DecisionRow, old: Contribution[float] | None) -> None:
        """Save the decision, and replace its old contribution to the reward's statistics by its new one."""
        state = self.state
        new = contribution_of(decision, state.rules)
        state.live.apply(decision, old, new, state.rules)
        if state.rebuild and (rebuilt := self._rebuilt_past(decision)):
            rebuilt.apply(decision, old, new, state.rules)
        self._save(decision)

    def _in_series(self, decision: DecisionRow, metric: str | None = None) -> InSeries:
        """What the decision adds to the series of one metric, or of all."""
        state = self.state
        chosen = (series for series in state.series if metric in (None, series.metric))
        return [(series, state.contribution_to(series, decision)) for series in chosen]

    def _recount_series(self, decision: DecisionRow, before: InSeries) -> None:
        for series, old in before:
            new = self._count_series(series, decision, old)
            if old and old.credit and old.credit**2 > DWARFING and old != new:
                self._after_taking_back_from(series, old.credit)

    def _count_series(
        self, series: Series, decision: DecisionRow, old: Contribution[float] | None
    ) -> Contribution[float] | None:
        state = self.state
        new, rules = state.contribution_to(series, decision), state.metric_rules[series.metric]
        if new != old:
            state.live.apply_to_series(series, decision, old, new, rules)
            if state.rebuild and (rebuilt := self._rebuilt_past(decision)):
                rebuilt.apply_to_series(series, decision, old, new, rules)
        return new

    def _rebuilt_past(self, decision: DecisionRow) -> Aggregates | None:
        """The generation that is being built, if it has counted this decision already."""
        rebuild = self.state.rebuild
        return self.state.next_generation if rebuild and decision.number <= (rebuild.through or 0) else None

    def _save(self, decision: DecisionRow) -> None:
        row = self.state.row
        if row.feed is not None and (
            decision.number <= self._last_stored or decision.number in self._decisions
        ):
            row.feed = decision.feed_position = row.feed + 1  # a new decision is in the feed by its number
        self._decisions[decision.number] = decision
        row.updates += 1

    # What can happen to the experiment.

    def note_offered(self, arms: Iterable[int], number: int) -> None:
        """Note that these arms could be drawn in the decision with this number."""
        live = self.state.live
        for arm in arms:
            if stats := live.stats.get(arm):
                stats.last_offered = max(stats.last_offered, number)
                live.changed_arms.add(arm)

    def analyse_soon(self, *, within: int = 0) -> None:
        """Make an analysis due after at most so many more updates."""
        row = self.state.row
        if row.updates + within < row.analyse_after:
            row.analyse_after = row.updates + within
            self.jobs_may_be_due = True

    def look_closely(self) -> None:
        """Start short periods and frequent analyses, since an arm may just have changed."""
        row = self.state.row
        row.alarm_at, row.decisions_at_alarm = row.last_event_at, row.decisions
        row.period_full_at, row.updates_at_shift = 0, row.updates
        self.analyse_soon(within=LEAST_GAP)

    def record_change(self, arm: int, change: ChangePoint) -> None:
        """Record that an arm has changed, so that what it earned before is forgotten."""
        # Decisions may have been made while the analysis ran. They are forgotten too.
        state, change.found_at = self.state, self.tick()
        text = change.model_dump_json()
        state.arms[arm].change = text
        catalog.update_arm(self.session, state.row.serial, arm, change=text)
        change_points.add(self.session, state.row.serial, change.found_at, arm, text)
        state.define(state.definition)
        self.look_closely()
        self.analyse_soon()
        self.jobs_may_be_due = True  # a context model must forget too

    def use_context(self) -> None:
        """Have a context model fitted soon, and from then on. A fit follows the change feed."""
        row = self.state.row
        row.uses_context, row.feed = True, row.feed or 0
        self.jobs_may_be_due = True

    def start_rebuild(self, *, keeps_order: bool = True) -> None:
        """Start a new generation, since the live one is wrong. It replaces any that is half built."""
        state = self.state
        self.started_rebuild |= state.rebuild is None  # otherwise the job is at it already
        self.jobs_may_be_due = True
        generation = (state.next_generation or state.live).generation + 1
        keeps_order &= state.rebuild is None or state.rebuild.keeps_order
        state.rebuild = RebuildProgress(generation=generation, live_is_wrong=True, keeps_order=keeps_order)
        state.next_generation = Aggregates(generation, {}, state.rules)
        state.complete(state.next_generation)

    def notify(self, kind: NoticeKind, text: str, arm: int | None = None) -> None:
        """Store a notice. Its sentence gets the experiment's id in front, since a chat shows nothing else."""
        row, name = self.state.row, None if arm is None else self.state.arms[arm].name
        notices.add(self.session, row.serial, str(row.id), self.now, kind, name, f"{row.id}: {text}")

    def note_incidents(self, **changes: Any) -> None:
        incidents = self.state.incidents.model_copy(update=changes)
        if incidents != self.state.incidents:
            self.state.incidents = incidents
            self.update_definition(incidents=incidents.model_dump_json())
            self.note_status()

    def note_status(self) -> None:
        """Store what lists are filtered by, after an edit or an incident may have changed the status."""
        self.update_definition(needs_attention=needs_attention(self.state))

    def update_definition(self, **columns: Any) -> None:
        """Write to the experiment's row of `definitions`."""
        catalog.update_definition(self.session, self.state.row.serial, **columns)
        self.state.saved_row = ()  # so that the version changes, and other replicas load it again

    # Saving.

    def move_writes_to(self, writes: PendingWrites) -> None:
        """Hand over all that has changed since the last time."""
        state, row = self.state, self.state.row
        row.rebuild = state.rebuild.model_dump_json() if state.rebuild else None
        if state.excluded:
            row.excluded = state.excluded.model_dump_json()
        if (
            not (self._decisions or state.live.changed_arms)
            and statements.experiment_values(row) == state.saved_row
        ):
            return
        row.version = writes.version
        state.saved_row = statements.experiment_values(row)
        writes.add_experiment(state.saved_row)
        writes.add_decisions(
            self._decisions.values(), self._last_stored, whole=bool(state.series or state.excluded)
        )
        self._decisions.clear()
        self._last_stored = row.decisions
        if self.contexts:
            writes.add_contexts(self.contexts)
            self.contexts.clear()
        if self._closed_periods:
            writes.add_periods(row.serial, self._closed_periods)
            self._closed_periods.clear()
        state.pack_stats(state.live.changed_arms)
        state.live.move_writes_to(writes, row.serial)
        if state.next_generation:
            state.next_generation.move_writes_to(writes, row.serial)

    def save(self) -> None:
        """Write what has changed so far, so that this transaction's later statements see it."""
        self.move_writes_to(writes := PendingWrites())
        writes.save(self.session)

    def _offer_within_period(self, decision: DecisionRow, offer: Offer, arms: tuple[int, ...]) -> Offer:
        """The offer to count a decision under, for one that its period may not have had before."""
        state, row = self.state, self.state.row
        if offer.reason is not Reason.DRAWN or offer.position > 1:
            return offer
        if decision.eligible is not None and len(state.period_offers) >= open_period.SETS_PER_PERIOD:
            return open_period.as_pair(state, arms, decision.arm, decision.number)
        state.period_offers.add(offer.code)
        row.period_offers += f" {offer.code}"
        self.note_offered(arms, decision.number)
        return offer

    def _after_taking_back(self, reward: float, arm: int) -> None:
        """Undo what a large reward may have left behind, now that it has been replaced."""
        state, square = self.state, reward**2
        if state.analysis and square > state.live.stats[arm].spread:  # the analysis may rest on it
            state.row.updates_at_shift = state.row.updates
            self.analyse_soon()
        if all(square > DWARFING * stats.n * stats.q**2 for stats in state.live.stats.values()):
            self.start_rebuild()

    def _after_taking_back_from(self, series: Series, value: float) -> None:
        """The same for a metric. It has no running statistics, so its sums are asked."""
        self.save()
        row = self.state.row
        if value**2 > DWARFING * sums.total_squares(self.session, row.serial, row.generation, series.number):
            self.start_rebuild()
