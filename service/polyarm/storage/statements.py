"""The statements that load and save state on the path of a request. Each serves many experiments at once."""

import math
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Table

from polyarm import limits
from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.sums import Sums
from polyarm.storage import tables
from polyarm.storage.rows import ArmRow, CellKey, DecisionRow, ExperimentRow, PeriodRow, Retention
from polyarm.storage.session import Lookup, Query, Row, Session, Upsert

LONGEST_COPIED_LIST = 40  # characters; decisions share a longer `eligible`, as `tables.decisions` explains


def columns_of(table: Table, row_type: Any, key: Sequence[str] = ()) -> list[str]:
    """The fields of a row's class. Rows are built by position, so after `key` these must be the columns."""
    names = [field.name for field in fields(row_type)]
    if [*key, *names] != table.c.keys():
        raise TypeError(f"the fields of {row_type.__name__} do not match the columns of {table.name}")
    return names


_EXPERIMENT = columns_of(tables.experiments, ExperimentRow)
_DECISION = columns_of(tables.decisions, DecisionRow)
_PERIOD = columns_of(tables.periods, PeriodRow, key=["experiment"])
_STATS = columns_of(tables.arm_stats, ArmStats, key=["experiment", "generation", "arm"])
SUMS = columns_of(tables.period_sums, Sums, key=tables.period_sums.primary_key.columns.keys())

experiment_values = attrgetter(*_EXPERIMENT)
stats_values = attrgetter(*_STATS)
sums_values = attrgetter(*SUMS)
_decision_values = attrgetter(*_DECISION)
_period_values = attrgetter(*_PERIOD)

FIND = Lookup("SELECT id, serial, version FROM experiments WHERE id = ?", ("text",))
LOCK, LOCK_IF_FREE = replace(FIND, lock="wait"), replace(FIND, lock="if free")
_EXPERIMENTS = Lookup(
    "SELECT (SELECT max(arm) + 1 FROM arms WHERE arms.experiment = serial), "
    "(SELECT max(number) FROM revisions WHERE revisions.experiment = serial) AS revision, "
    "created_at, ended_at, definition, analysis, series, exclusions, incidents, "
    "trimmed, erased, erased_feed_position, "
    f"{', '.join(_EXPERIMENT)} "
    "FROM experiments JOIN definitions ON experiment = serial WHERE serial = ?"
)
_ARMS = Lookup(
    "SELECT experiment, generation, arm, name, active, history, payload IS NOT NULL, added_at, change, "
    f"max_share, stopped_by, switched_at, {', '.join(_STATS)} "
    "FROM arm_stats JOIN arms USING (experiment, arm) WHERE experiment = ? AND generation >= ? "
    "ORDER BY generation, arm",
    ("bigint", "bigint"),
)
NAMES = Lookup("SELECT arm, name FROM arms WHERE experiment = ?")
ATTACHMENTS = Lookup(
    "SELECT arm, payload, features FROM arms "
    "WHERE experiment = ? AND (payload IS NOT NULL OR features IS NOT NULL)"
)
FEATURES = Lookup(
    "SELECT arm, features FROM arms WHERE experiment = ? AND arm = ? AND features IS NOT NULL",
    ("bigint", "int"),
)
_PAYLOAD = Lookup(
    "SELECT experiment, arm, payload FROM arms WHERE experiment = ? AND arm = ?", ("bigint", "int")
)
LARGEST_PAYLOAD = Lookup(
    "SELECT id, (SELECT max(length(payload)) FROM arms WHERE arms.experiment = serial) AS size "
    "FROM experiments WHERE id = ?",
    ("text",),
)
_CONTEXT = Lookup(
    "SELECT number, context FROM contexts WHERE experiment = ? AND number = ?", ("bigint", "bigint")
)

OFFER_COLUMN = "coalesce(offer, 0) AS offer"  # where none is stored, the offer is the unknown one
_ELIGIBLE_COLUMN = (
    "CASE WHEN substr(eligible, 1, 1) <> '[' THEN (SELECT holder.eligible FROM decisions holder WHERE "
    "holder.experiment = decisions.experiment AND holder.number = CAST(decisions.eligible AS bigint)) "
    "ELSE eligible END AS eligible"
)
COMPUTED_COLUMNS = {"offer": OFFER_COLUMN, "eligible": _ELIGIBLE_COLUMN}
_DECISION_COLUMNS = ", ".join(COMPUTED_COLUMNS.get(name, name) for name in _DECISION)
_DECISIONS = f"SELECT {_DECISION_COLUMNS} FROM decisions WHERE experiment = ?"
BY_NUMBER = Lookup(f"{_DECISIONS} AND number = ?", ("bigint", "bigint"))
BY_KEY = Lookup(f"{_DECISIONS} AND key = ?", ("bigint", "text"))
BETWEEN = Lookup(f"{_DECISIONS} AND number > ? AND number <= ? ORDER BY number", ("bigint",) * 3)
CHANGED = Lookup(
    f"{_DECISIONS} AND feed_position > ? AND feed_position <= ? ORDER BY feed_position", ("bigint",) * 3
)
NEWEST_PENDING = Lookup(
    f"{_DECISIONS} AND arm = ? AND outcome = 'pending' ORDER BY number DESC LIMIT ?", ("bigint", "int", "int")
)

# Each column takes time to send, even if it is empty. So a decision's row is written in two halves: what its
# select gave it, and what has become of it. A row that is new and has an outcome already is written whole.
_REQUIRED = ["experiment", "number", "token", "arm", "decided_at", "period", "outcome"]
_OF_SELECT = [
    "probability",
    "divergence",
    "eligible",
    "key",
    "predicted",
    "position",
    "offer",
    "given_at",
    "credits_to",
]
_CHANGEABLE = [
    "given_at",
    "credits_to",
    "reward",
    "events",
    "rewarded_at",
    "first_rewarded_at",
    "credited_events",
    "feed_position",
]
_ADD_PENDING = Upsert(tables.decisions, only=_REQUIRED + _OF_SELECT)
_CHANGE_DECISIONS = Upsert(tables.decisions, only=_REQUIRED + _CHANGEABLE, replace=["outcome", *_CHANGEABLE])
_pending_values, _changed_values = attrgetter(*_ADD_PENDING.only), attrgetter(*_CHANGE_DECISIONS.only)
# Only an experiment with metrics or exclusions needs the last columns, and it writes all its rows whole.
_SAVE_WHOLE = Upsert(
    tables.decisions, replace=[*_CHANGE_DECISIONS.replace, "metrics", "credited_metrics", "excluded_by"]
)

_SAVE_EXPERIMENTS = Upsert(tables.experiments, replace=[n for n in _EXPERIMENT if n not in ("serial", "id")])
_SAVE_CONTEXTS = Upsert(tables.contexts)
_SAVE_PERIODS = Upsert(tables.periods, replace=_PERIOD[1:])
_SAVE_STATS = Upsert(tables.arm_stats, replace=_STATS)
_ADD_SUMS = Upsert(tables.period_sums, add=SUMS)
_UPSERTS = (
    _SAVE_EXPERIMENTS,
    _SAVE_STATS,
    _ADD_PENDING,
    _SAVE_WHOLE,
    _CHANGE_DECISIONS,
    _SAVE_CONTEXTS,
    _SAVE_PERIODS,
    _ADD_SUMS,
)


class StoredExperiment(NamedTuple):
    row: ExperimentRow
    created_at: int
    ended_at: int | None
    definition: str
    retention: Retention
    next_arm: int  # arms are numbered from 0, and a removed arm's number is not used again
    arms: dict[int, ArmRow]
    stats: dict[int, dict[int, ArmStats[float]]]  # by generation and arm
    revision: int = 0
    analysis: str | None = None
    series: str | None = None
    exclusions: str | None = None
    incidents: str | None = None


def by_id(lookup: Lookup, ids: Iterable[str]) -> Query:
    """A query for these experiments.

    They are sorted, so that locks are taken in one order and none deadlock.
    """
    return Query(lookup, [(id,) for id in sorted(ids) if "\0" not in id])


def find_experiments(session: Session, lookup: Lookup, ids: Iterable[str]) -> list[tuple[str, int, int]]:
    """The id, serial and version of each of these experiments that exists."""
    return session.lookup(*by_id(lookup, ids))


def load_experiments(
    session: Session, serials: Sequence[int], enough_arms: float = math.inf
) -> list[StoredExperiment]:
    """Load these experiments in order, or as many of the first as have `enough_arms` between them."""
    loaded: dict[int, StoredExperiment] = {}
    for found in session.lookup(_EXPERIMENTS, [(serial,) for serial in serials]):
        next_arm, revision, created_at, ended_at, *values = found
        definition, analysis, series, exclusions, incidents, *values = values
        trimmed, erased, erased_feed_position, *values = values
        row = ExperimentRow(*values)
        loaded[row.serial] = StoredExperiment(
            row=row,
            created_at=created_at,
            ended_at=ended_at,
            definition=definition,
            retention=Retention(trimmed, erased, erased_feed_position),
            next_arm=next_arm or 0,
            arms={},
            stats=defaultdict(dict),
            revision=revision or 0,
            analysis=analysis,
            series=series,
            exclusions=exclusions,
            incidents=incidents,
        )
        enough_arms -= min(next_arm or 0, limits.ARMS)
        if enough_arms <= 0:
            break
    for found in session.lookup(_ARMS, [(serial, each.row.generation) for serial, each in loaded.items()]):
        serial, generation, arm, name, active, history, has_payload, added_at, change, *values = found
        max_share, stopped_by, switched_at, *stats = values
        loaded[serial].arms[arm] = ArmRow(
            name,
            bool(active),
            history,
            bool(has_payload),
            added_at,
            change,
            max_share,
            stopped_by,
            switched_at,
        )
        loaded[serial].stats[generation][arm] = ArmStats(*stats)
    return list(loaded.values())


def load_payloads(session: Session, arms: Sequence[tuple[int, int]]) -> dict[tuple[int, int], str]:
    """The payloads of arms, each of which is given as its experiment's serial and its number."""
    return {(serial, arm): payload for serial, arm, payload in session.lookup(_PAYLOAD, arms)}


def load_decisions(session: Session, lookup: Lookup, wanted: Sequence[Row]) -> list[DecisionRow]:
    return [DecisionRow(*row) for row in session.lookup(lookup, wanted)]


def decisions_between(session: Session, serial: int, after: int, through: int) -> list[DecisionRow]:
    return load_decisions(session, BETWEEN, [(serial, after, through)])


def load_contexts(session: Session, serial: int, numbers: Iterable[int]) -> dict[int, str]:
    """The contexts of these decisions, as JSON, by number.

    A ranked list stores its context once. Its other decisions store the number of the one that has it.
    """
    stored: dict[int, str] = dict(session.lookup(_CONTEXT, [(serial, number) for number in numbers]))
    holders = {number: int(text) for number, text in stored.items() if text[0] != "{"}
    missing = set(holders.values()) - stored.keys()
    stored |= session.lookup(_CONTEXT, [(serial, number) for number in missing])
    return {number: text for number in stored if (text := stored.get(holders.get(number, number)))}


class PendingWrites:
    """What a transaction has changed, gathered to be written with one statement for each table."""

    def __init__(self) -> None:
        self.version = secrets.randbits(62)  # for the experiments that have changed
        self._rows: dict[Upsert, list[Row]] = {upsert: [] for upsert in _UPSERTS}

    def add_experiment(self, values: Row) -> None:
        self._rows[_SAVE_EXPERIMENTS].append(values)

    def add_decisions(
        self, decisions: Collection[DecisionRow], last_stored: int, *, whole: bool = False
    ) -> None:
        """Those whose numbers are above `last_stored` are new. `whole` saves metrics and exclusions too."""
        changed, pending = self._rows[_CHANGE_DECISIONS], self._rows[_ADD_PENDING]
        eligible_holders = {
            decision.eligible: decision.number
            for decision in decisions
            if decision.eligible
            and len(decision.eligible) > LONGEST_COPIED_LIST
            and decision.number > last_stored
        }
        for decision in decisions:
            if decision.number <= last_stored:
                if whole:
                    self._rows[_SAVE_WHOLE].append(_decision_values(decision))
                else:
                    changed.append(_changed_values(decision))
                continue
            if (
                eligible_holders
                and (holder := eligible_holders.get(decision.eligible or "", 0)) > decision.number
            ):
                decision = replace(decision, eligible=str(holder))
            if decision.outcome == "pending" and decision.credited_events is None and not whole:
                pending.append(_pending_values(decision))
            else:
                self._rows[_SAVE_WHOLE].append(_decision_values(decision))

    def add_contexts(self, contexts: list[Row]) -> None:
        self._rows[_SAVE_CONTEXTS] += contexts

    def add_periods(self, serial: int, periods: Iterable[PeriodRow]) -> None:
        self._rows[_SAVE_PERIODS] += [(serial, *_period_values(period)) for period in periods]

    def add_stats(
        self, serial: int, generation: int, stats: Mapping[int, ArmStats[float]], arms: Iterable[int]
    ) -> None:
        for arm in arms:
            self._rows[_SAVE_STATS].append((serial, generation, arm, *stats_values(stats[arm])))

    def add_sums(self, serial: int, generation: int, cells: Mapping[CellKey, Sums[float]]) -> None:
        """These sums are added to those that are stored."""
        for key, sums in cells.items():
            self._rows[_ADD_SUMS].append((serial, generation, *key, *sums_values(sums)))

    def save(self, session: Session) -> None:
        session.upsert(self._rows)
