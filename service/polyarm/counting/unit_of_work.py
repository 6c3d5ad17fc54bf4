"""The bookkeeping of one experiment in one transaction.

Whatever happens to a decision is entered here, and reaches the log, the arm's statistics and the period's
sums together.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from polyarm.clock import SECOND
from polyarm.counting import offer as choices
from polyarm.counting.events import UNNAMED, Events, as_text, credit_of, total
from polyarm.counting.state import Recount, State, starting_stats
from polyarm.stats import analysis
from polyarm.stats.arm_stats import ArmStats, new_stats
from polyarm.stats.cells import MIXED, POSITION_STEP
from polyarm.stats.contribution import Standing, enter, settle
from polyarm.stats.gain import TiltedSums, no_tilted_sums
from polyarm.stats.sums import LONGEST_PERIOD_SECONDS, period_length
from polyarm.storage.rows import DecisionRow
from polyarm.storage.session import Row
from polyarm.storage.statements import Changes

LONGEST_PERIOD = LONGEST_PERIOD_SECONDS * SECOND
# Taking back a reward whose square is this many times all the others' leaves rounding errors that show.
DWARFING = 1e10
# However slow its traffic, a change waits no longer than this to be analysed.
LONGEST_WAIT = 60 * SECOND


class Books:
    """One edition of the statistics and sums, and what has changed in it."""

    __slots__ = ("changed", "stats", "sums")

    def __init__(self, stats: dict[int, ArmStats[float]]) -> None:
        self.stats = stats
        self.changed: dict[int, ArmStats[float]] = {}
        self.sums: dict[tuple[int, int, int], TiltedSums[float]] = defaultdict(no_tilted_sums)

    def open(self, decision: DecisionRow) -> tuple[ArmStats[float], TiltedSums[float]]:
        """The entries that a change to this decision goes in, marked to be saved."""
        self.changed[decision.arm] = stats = self.stats[decision.arm]
        return stats, self.sums[decision.period, decision.choices or MIXED, decision.arm]

    def hand_over(self, changes: Changes, serial: int, edition: int) -> None:
        changes.add_counts(serial, edition, self.changed, self.sums)
        self.changed.clear()
        self.sums.clear()


class Ledger:
    __slots__ = (
        "_admitted",
        "books",
        "changed",
        "contexts",
        "decisions",
        "draft",
        "late_rewards",
        "now",
        "state",
    )

    def __init__(self, state: State, now: int) -> None:
        self.state = state
        self.now = now
        self.changed = False
        self.decisions: dict[int, DecisionRow] = {}
        self.contexts: list[Row] = []
        self.books = Books(state.stats)
        self.draft = Books(state.draft) if state.recount else None  # the edition that a recount is building
        self.late_rewards = 0
        self._admitted: int | None = None  # the choices that this period has just taken

    def tick(self) -> int:
        """The time of the next event. It never ties or goes back, whatever the replicas' clocks say."""
        self.changed = True
        row = self.state.row
        row.last_event_at = moment = max(self.now, row.last_event_at + 1)
        return moment

    def decide(
        self,
        arm: int,
        probability: float | None,
        offer: tuple[int, ...],
        eligible: str | None,
        among: int,
        key: str | None,
        token: int,
    ) -> DecisionRow:
        """`offer`, `eligible` and `among` are what it was drawn from: as arms, as logged, and as choices."""
        state, row, now = self.state, self.state.row, self.tick()
        if row.decisions >= row.period_end or now - row.period >= LONGEST_PERIOD:
            row.period, row.period_end = now, row.decisions + period_length(len(state.active), row.decisions)
            row.period_choices, self._admitted = "", None
        if row.closes_at is None:
            row.closes_at = now + state.window
        row.decisions += 1
        row.changes += 1
        if among != self._admitted:
            among = self._admit(among, offer, restricted=eligible is not None or among >= POSITION_STEP)
        if among == MIXED and offer:
            among = self.as_pair(offer, arm, row.decisions)

        given_at = None if key is None else now
        decision = DecisionRow(
            row.serial, row.decisions, token, now, row.period, arm, probability, eligible, key, given_at
        )
        decision.choices = among
        self.decisions[row.decisions] = decision
        stats, sums = self.books.open(decision)
        had_rivals = len(offer) > 1
        waits = had_rivals or not choices.is_stand_in(among)
        enter(stats, sums, state.rules, now / SECOND, state.mean_delay, 1, waits)
        if had_rivals:
            stats.offered = row.decisions
            # It counts as the default from the start, so that rewards which come sooner are not favoured.
            if state.rules.default is not None:
                sums.move_tilted(choices.tilt(decision), None, state.rules.default)
        return decision

    def _admit(self, among: int, offer: tuple[int, ...], *, restricted: bool) -> int:
        """The choices that the period counts such decisions under."""
        row = self.state.row
        self._admitted, seen = choices.admit(among, row.period_choices, restricted=restricted)
        if seen is not row.period_choices:
            row.period_choices = seen
            self.offer(offer, row.decisions)
        if restricted and row.analyse_after > row.changes + analysis.LEAST_GAP:
            row.analyse_after = min(row.analyse_after, row.changes + self.state.analysis_gap(eventful=True))
        return self._admitted

    def as_pair(self, offer: tuple[int, ...], arm: int, number: int) -> int:
        """The choices of a decision whose set the period had no room for."""
        stats = self.state.stats
        if len(stats) > choices.MOST_ARMS_IN_PAIRS:
            return MIXED
        anchor = max(offer, key=lambda each: stats[each].mean if each in stats else -math.inf)
        return choices.of_pair(offer, arm, anchor, number)

    def offer(self, arms: Iterable[int], number: int) -> None:
        """Note that these arms could be drawn in the decision with this number."""
        for arm in arms:
            if stats := self.state.stats.get(arm):
                stats.offered, self.books.changed[arm] = max(stats.offered, number), stats

    def give_again(self, decision: DecisionRow, credits_to: str | None) -> None:
        """Make an earlier decision the one that rewards by its key go to."""
        decision.given_at, decision.credits_to = self.tick(), credits_to
        self.decisions[decision.number] = decision

    def reward(self, decision: DecisionRow, events: Events, value: float, credit: Events | None) -> None:
        """Give the decision these events, whose total is `value`."""
        state, now, before = self.state, self.tick(), self.standing(decision)
        if decision.outcome != "rewarded":
            delay = now - decision.decided_at
            if delay > state.window:
                self.late_rewards += 1
                delay = state.window
            state.row.rewards += 1
            state.row.total_delay += delay / SECOND
            state.mean_delay = state.rules.mean_delay(state.row.total_delay, state.row.rewards)
        decision.outcome, decision.reward, decision.rewarded_at = "rewarded", value, now
        if len(events) > 1 or UNNAMED not in events:
            decision.events = as_text(events)
        if credit is not None:
            decision.credit = as_text(credit)
        self._move(decision, before)

    def credit(self, decision: DecisionRow, credit: Events) -> None:
        """Credit its arm with these events, whatever its own reward."""
        before, self.changed = self.standing(decision), True
        decision.credit = as_text(credit)
        self._move(decision, before)

    def close_window(self, decision: DecisionRow) -> None:
        before, default = self.standing(decision), self.state.rules.default
        decision.outcome, decision.reward = "expired" if default is None else "defaulted", default
        self._move(decision, before)

    def standing(self, decision: DecisionRow) -> Standing[float]:
        pending, reward = decision.outcome == "pending", decision.reward
        if choices.is_stand_in(decision.choices):
            return pending, reward, False, None
        credit = reward if decision.credit is None else total(credit_of(decision))
        if credit is None:
            return pending, None, pending, None
        cap = self.state.rules.cap
        return pending, reward, False, credit if credit < cap else cap

    def recount(self, decision: DecisionRow) -> None:
        """Enter the log's next decision in the draft, as it now stands."""
        state = self.state
        assert self.draft
        assert state.recount
        state.recount.through = decision.number
        self.count(self.draft, decision)

    def count(self, books: Books, decision: DecisionRow) -> None:
        """Enter a decision, as it now stands, in books that do not have it yet."""
        state, rules, decided_at = self.state, self.state.rules, decision.decided_at / SECOND
        if is_removed := decision.arm not in state.arms:  # only its sums are kept
            books.stats[decision.arm] = new_stats(rules, decided_at)
        stats, sums = books.open(decision)
        stats.as_of = min(stats.as_of, decided_at)  # an arm may have been added by a clock that ran ahead
        waits = not choices.is_stand_in(decision.choices)
        enter(stats, sums, rules, decided_at, state.mean_delay, 1, waits)
        if rules.default is not None:
            sums.move_tilted(choices.tilt(decision), None, rules.default)
        self._settle(books, decision, (True, None, waits, None), self.standing(decision))
        if is_removed:
            del books.stats[decision.arm], books.changed[decision.arm]

    def begin_recount(self) -> None:
        """Start a new edition of all that follows from the log, in place of any that is half built."""
        state, self.changed = self.state, True
        state.recount = Recount(edition=(state.recount or state.row).edition + 1)
        state.draft = {number: starting_stats(arm, state.rules) for number, arm in state.arms.items()}
        self.draft = Books(state.draft)

    def hand_over(self, changes: Changes, version: int) -> None:
        """Give up what has changed since the last time, to be saved."""
        state, row = self.state, self.state.row
        row.version, self.changed = version, False
        if state.analysis_is_due:
            row.analyse_at = min(row.analyse_at or self.now, self.now)
        elif row.analyse_at is None and self.books.changed and state.is_worth_analysing:
            row.analyse_at = self.now + LONGEST_WAIT
        state.refresh(self.books.changed)
        self.books.hand_over(changes, row.serial, row.edition)
        row.recount = state.recount.model_dump_json() if state.recount else None
        if self.draft and state.recount:
            self.draft.hand_over(changes, row.serial, state.recount.edition)
        changes.add(row, self.decisions.values(), self.contexts)
        self.decisions.clear()
        self.contexts.clear()

    def _move(self, decision: DecisionRow, before: Standing[float]) -> None:
        state, after = self.state, self.standing(decision)
        self.decisions[decision.number] = decision
        if state.row.feed is not None:
            state.row.feed = decision.change = state.row.feed + 1
        if decision.arm not in state.arms:  # it has been removed
            return
        (_, old_reward, _, _), (_, _, _, credit) = before, after
        if credit is not None:
            state.row.changes += 1
        stats = self._settle(self.books, decision, before, after)
        if self.draft and state.recount and decision.number <= state.recount.through:
            self._settle(self.draft, decision, before, after)
        if old_reward and old_reward != decision.reward:
            self._taken_back(old_reward**2, stats)

    def _taken_back(self, square: float, stats: ArmStats[float]) -> None:
        """Undo what a reward with this square may have left behind."""
        state = self.state
        if state.analysed and square > stats.spread:  # the analysis may rest on it
            state.row.analyse_after = 0
        if all(square > DWARFING * each.n * each.q**2 for each in chain([stats], state.stats.values())):
            self.begin_recount()

    def _settle(
        self, books: Books, decision: DecisionRow, before: Standing[float], after: Standing[float]
    ) -> ArmStats[float]:
        rules, (stats, sums) = self.state.rules, books.open(decision)
        settle(stats, sums, rules, decision.decided_at / SECOND, choices.weight(decision), before, after)
        (_, old_reward, _, old_credit), (_, _, _, credit) = before, after
        if credit is not None and credit != (counted := rules.default if old_credit is None else old_credit):
            sums.move_tilted(choices.tilt(decision), counted, credit)
        if old_reward is not None or old_credit is not None:
            # Rounding must not leave an average of -1e-17 where rewards cannot be negative.
            stats.q, stats.mean = (min(max(mean, rules.low), rules.high) for mean in (stats.q, stats.mean))
        return stats
