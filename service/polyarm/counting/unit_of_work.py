"""The changes that one transaction makes to one experiment, which it has locked.

Whatever happens to a decision happens here, and reaches the log and the statistics together: the row is
changed, and `_count` replaces what it used to add to the statistics by what it adds now.
"""

from collections.abc import Iterable
from typing import Any

from polyarm.counting import open_period
from polyarm.counting.aggregates import Aggregates
from polyarm.counting.contribution import contribution_of
from polyarm.counting.events import UNNAMED, Events, as_text
from polyarm.counting.offer import Offer, Reason
from polyarm.counting.state import ChangePoint, ExperimentState, RebuildProgress
from polyarm.stats.analysis import LEAST_GAP
from polyarm.stats.contribution import Contribution
from polyarm.storage import catalog, change_points, statements
from polyarm.storage.rows import DecisionRow, PeriodRow
from polyarm.storage.session import Row, Session
from polyarm.storage.statements import PendingWrites

# Taking a reward back leaves rounding errors.
# They show if its square is this many times every arm's n * q**2.
DWARFING = 1e10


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
        if len(arms) > 1:
            state.live.stats[decision.arm].last_offered = decision.number
        self._count(decision, None)

    def reward(self, decision: DecisionRow, events: Events, total: float, credit: Events | None) -> None:
        """Give the decision these events, which add up to `total`, and perhaps other events as its credit."""
        state, now = self.state, self.tick()
        old = contribution_of(decision, state.rules)
        if decision.outcome == "rewarded":
            decision.first_rewarded_at = decision.first_rewarded_at or decision.rewarded_at
        else:
            state.row.rewarded += 1
            self.late_rewards += now - decision.decided_at > state.window
        decision.outcome, decision.reward, decision.rewarded_at = "rewarded", total, now
        if len(events) > 1 or UNNAMED not in events:
            decision.events = as_text(events)
        if credit is not None:
            decision.credited_events = as_text(credit)
        self._count(decision, old)
        if state.row.rewarded >= state.delay_is_due_at:
            state.learn_delay()
        if old.reward and old.reward != total:
            self._after_taking_back(old.reward, decision.arm)

    def credit(self, decision: DecisionRow, credit: Events) -> None:
        """Credit the decision's arm with these events, whatever the decision's own reward."""
        old = contribution_of(decision, self.state.rules)
        decision.credited_events = as_text(credit)
        self._count(decision, old)

    def close_window(self, decision: DecisionRow) -> None:
        old, default = contribution_of(decision, self.state.rules), self.state.rules.default
        decision.outcome, decision.reward = "expired" if default is None else "defaulted", default
        self._count(decision, old)

    def give_again(self, decision: DecisionRow, credits_to: str | None) -> None:
        """Make an earlier decision the one that rewards by its key go to. That changes no statistic."""
        decision.given_at, decision.credits_to = self.tick(), credits_to
        self._decisions[decision.number] = decision

    def _count(self, decision: DecisionRow, old: Contribution[float] | None) -> None:
        """Save the decision, and replace what it used to add to the statistics by what it adds now."""
        state, row = self.state, self.state.row
        new = contribution_of(decision, state.rules)
        state.live.apply(decision, old, new, state.rules)
        if state.rebuild and state.next_generation and decision.number <= (state.rebuild.through or 0):
            # The rebuild has been past this decision already.
            state.next_generation.apply(decision, old, new, state.rules)
        self._decisions[decision.number] = decision
        row.updates += 1
        if old is not None and row.feed is not None:
            row.feed = decision.feed_position = row.feed + 1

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

    def start_rebuild(self) -> None:
        """Start a new generation, since the live one is wrong. It replaces any that is half built."""
        state = self.state
        self.started_rebuild |= state.rebuild is None  # otherwise the job is at it already
        self.jobs_may_be_due = True
        generation = (state.next_generation or state.live).generation + 1
        state.rebuild = RebuildProgress(generation=generation, live_is_wrong=True)
        state.next_generation = Aggregates(generation, {}, state.rules)
        state.complete(state.next_generation)

    def update_definition(self, **columns: Any) -> None:
        """Write to the experiment's row of `definitions`."""
        catalog.update_definition(self.session, self.state.row.serial, **columns)
        self.state.saved_row = ()  # so that the version changes, and other replicas load it again

    # Saving.

    def move_writes_to(self, writes: PendingWrites) -> None:
        """Hand over all that has changed since the last time."""
        state, row = self.state, self.state.row
        row.rebuild = state.rebuild.model_dump_json() if state.rebuild else None
        if (
            not (self._decisions or state.live.changed_arms)
            and statements.experiment_values(row) == state.saved_row
        ):
            return
        row.version = writes.version
        state.saved_row = statements.experiment_values(row)
        writes.add_experiment(state.saved_row)
        writes.add_decisions(self._decisions.values(), self._last_stored)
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
