"""The report's comparison, for each group of visitors or for a stretch of time.

The sums know nothing of contexts, so this counts the log again, with a series of sums for each group. It runs
in a process of the scanner.
"""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import numpy as np

from polyarm import limits
from polyarm.counting.contribution import contribution_of
from polyarm.counting.offer import decode
from polyarm.counting.periods import Periods
from polyarm.counting.state import ExperimentState, find_state, no_such_metric
from polyarm.counting.sums_table import SumsTable
from polyarm.learning.evidence import evidence_on
from polyarm.results.comparison import Standings, contenders_of
from polyarm.results.grouping import Grouping, Label
from polyarm.results.sentences import quoted
from polyarm.schemas.replies import Breakdown, Group, ReportArm
from polyarm.stats.apply import apply
from polyarm.stats.arrays import Flags
from polyarm.stats.sums import Sums, no_sums
from polyarm.storage import scans, statements
from polyarm.storage.database import Database
from polyarm.storage.rows import CellKey, DecisionRow
from polyarm.storage.session import Session

SAMPLE_SIZE = 5_000  # the decisions whose contexts choose the groups
CONTEXTS_REMEMBERED = 1_000
CELLS_BEFORE_COMPACTING = 50_000

# All that a comparison depends on. Decisions that agree in these are counted together.
_DRAW = ("arm", "period", "offer", "probability", "divergence", "eligible", "excluded_by")
_REWARD = ("outcome", "reward", "credited_events")
_METRIC = ("metrics", "credited_metrics")


@dataclass(frozen=True, slots=True)
class Question:
    by: str | None
    metric: str | None
    since: int | None
    until: int | None


def read_breakdown(database: Database, id: str, question: Question, now: int) -> Breakdown:
    deadline = time.monotonic() + limits.SCAN_SECONDS
    with database.reading() as session:
        state = find_state(session, id)
        serial, periods = state.row.serial, Periods.load(session, state)
        numbers = scans.made_between(
            session, serial, _counted(state, question.metric), question.since, question.until
        )
        sample = _sample_of_contexts(session, serial, numbers) if question.by else []
    grouping = Grouping(question.by, sample or [None], is_whole=len(numbers) <= SAMPLE_SIZE)
    counter = _GroupCounter(state, question, periods, grouping)

    notes = []
    for some in scans.newest_first(numbers):
        if time.monotonic() > deadline:
            notes.append(
                f"Only the newest {numbers.stop - some.stop:,} of {len(numbers):,} decisions were read."
            )
            break
        counter.count(database, some)
    if state.retention.trimmed and numbers.start == state.logged.start:
        notes.append(
            f"The first {state.retention.trimmed:,} decisions have left the log, and are not counted."
        )
    tables = counter.tables()
    if question.by and [label.value for label, _ in tables] == [None]:
        notes.append(f"None of these decisions has a field named {quoted(question.by)} in its context.")
    if state.sweep:
        notes.append("An exclusion is still being applied or undone.")
    return Breakdown(_groups(state, question, tables, now), " ".join(notes) or None)


class _GroupCounter:
    """Counts decisions into cells whose key has their group's index where a metric's number would be."""

    def __init__(
        self, state: ExperimentState, question: Question, periods: Periods, grouping: Grouping
    ) -> None:
        self.labels = grouping.labels
        self._state, self._periods, self._rules = state, periods, state.rules_for(question.metric)
        self._series = None if question.metric is None else state.series_of(question.metric)
        self._columns = (*_DRAW, *(_METRIC if self._series else _REWARD))
        self._lookup = scans.lookup_for(("number", *self._columns), with_context=question.by is not None)
        self._group_of = lru_cache(CONTEXTS_REMEMBERED)(grouping.group_of)
        self._cells: dict[CellKey, Sums[float]] = defaultdict(no_sums)
        self._compact_at = CELLS_BEFORE_COMPACTING

    def count(self, database: Database, numbers: range) -> None:
        state, closed_through = self._state, self._state.row.closed_through
        with database.reading() as session:
            rows = scans.read(session, self._lookup, state.row.serial, numbers)
        alike = Counter((self._group_of(row[0]), row[1] > closed_through, row[2:]) for row in rows)
        for (group, is_open, values), count in alike.items():
            fields = dict(zip(self._columns, values, strict=True))
            decision = DecisionRow(state.row.serial, token=0, number=numbers[-1 if is_open else 0], **fields)
            if self._series:
                contribution = state.contribution_to(self._series, decision)
            else:
                contribution = contribution_of(decision, self._rules)
            if contribution:
                contribution.count = count
                sums = self._cells[group, decision.period, decision.offer, decision.arm]
                apply(None, contribution, None, sums, self._rules, mean_delay=1.0)
        if len(self._cells) > self._compact_at:
            self._cells = self._periods.compact(self._cells)
            self._compact_at = len(self._cells) + CELLS_BEFORE_COMPACTING

    def tables(self) -> list[tuple[Label, SumsTable]]:
        """The sums of each group that has any decisions."""
        if not self._cells:
            return []
        group, made_in, offer, arm = np.array(list(self._cells), np.int64).T
        sums = np.array(list(map(statements.sums_values, self._cells.values())), float).T
        found = []
        for index in sorted(set(group.tolist()), key=lambda index: (self.labels[index].is_rest, index)):
            own = group == index
            table = SumsTable.placed(self._periods, made_in[own], offer[own], arm[own], sums[:, own])
            found.append((self.labels[index], table))
        return found


def _counted(state: ExperimentState, metric: str | None) -> range:
    """The numbers of the decisions in the log that count for the reward, or for this metric."""
    if metric is None:
        return state.logged
    if metric not in state.metric_rules:
        raise no_such_metric(state, metric)
    return range(max(state.logged.start, state.series_of(metric).after + 1), state.logged.stop)


def _sample_of_contexts(session: Session, serial: int, numbers: range) -> list[str | None]:
    """It is random, since traffic may come in a pattern, and seeded, so that the groups stay the same."""
    chosen = sorted(Random(0).sample(numbers, min(SAMPLE_SIZE, len(numbers))))
    lookup = scans.lookup_for(["excluded_by"], with_context=True)
    rows = session.lookup(lookup, [(serial, number - 1, number) for number in chosen])
    return [context for context, excluded_by in rows if not excluded_by]


def _groups(
    state: ExperimentState, question: Question, tables: list[tuple[Label, SumsTable]], now: int
) -> list[Group]:
    if not tables:
        unknown = [ReportArm(name, None, None, None) for name in state.names]
        return [] if question.by else [Group(None, 0, None, unknown)]
    # An arm is judged since its latest change, unless the question is about the time before that.
    changes = {arm: change.since for arm, change in state.change_points.items()}
    since = {
        arm: moment for arm, moment in changes.items() if question.until is None or moment < question.until
    }
    snapshot, groups = evidence_on([state], now, plain=True).snapshot, []
    for label, table in tables:
        cells = table.cells(state, since)
        # An active arm that was never on offer to a group cannot keep the others from winning there.
        contenders, offered = contenders_of(state, cells), _was_on_offer(state, table)
        if (contenders & offered).any():
            contenders &= offered
        if question.metric is None:
            cells = cells.until(snapshot.comparable_until(contenders).item())
            standings = Standings.on_reward(cells, state.names, contenders, state.rules, groups=len(tables))
        else:
            standings = Standings.on_metric(cells, state, contenders, question.metric, groups=len(tables))
        decisions = round(table.sums.selections.sum())
        groups.append(Group(label.value, decisions, standings.winner, standings.arms, label.is_rest))
    return groups


def _was_on_offer(state: ExperimentState, table: SumsTable) -> Flags:
    """Whether each arm could have been drawn in some of these decisions. Where that is not told, it could."""
    draws = [offer for offer in map(decode, set(table.offer.tolist())) if offer.had_rivals]
    return np.array([any(offer.includes(arm) is not False for offer in draws) for arm in state.arms])
