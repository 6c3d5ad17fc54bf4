"""The statements that load and save state. Each serves any number of experiments at once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Table

from polyarm import limits
from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.gain import TiltedSums
from polyarm.storage import tables
from polyarm.storage.rows import ArmRow, DecisionRow, ExperimentRow, Life
from polyarm.storage.session import Lookup, Question, Row, Session, Upsert


def columns_of(table: Table, row_type: Any, key: Sequence[str] = ()) -> list[str]:
    """The type's fields. Rows are built by position, so after `key` these must be the table's columns."""
    names = [field.name for field in fields(row_type)]
    if [*key, *names] != table.c.keys():
        raise TypeError(f"the fields of {row_type.__name__} do not match the columns of {table.name}")
    return names


_EXPERIMENT = columns_of(tables.experiments, ExperimentRow)
_DECISION = columns_of(tables.decisions, DecisionRow)
_STATS = columns_of(tables.arm_stats, ArmStats, key=("experiment", "edition", "arm"))
SUMS = columns_of(tables.period_sums, TiltedSums, key=("experiment", "period", "edition", "choices", "arm"))
SELECT_DECISIONS = f"SELECT {', '.join(_DECISION)} FROM decisions WHERE experiment = ?"

FIND = Lookup("SELECT id, serial, version FROM experiments WHERE id = ?", ("text",))
LOCK, LOCK_IF_FREE = replace(FIND, lock="wait"), replace(FIND, lock="if free")
EXPERIMENTS = Lookup(
    "SELECT (SELECT max(arm) + 1 FROM arms WHERE arms.experiment = serial), "
    f"created_at, definition, analysis, ended_at, trimmed, erased, erased_change, {', '.join(_EXPERIMENT)} "
    "FROM experiments JOIN definitions ON experiment = serial WHERE serial = ?"
)
ARMS = Lookup(
    "SELECT experiment, edition, arm, name, active, history, payload IS NOT NULL, added_at, "
    f"{', '.join(_STATS)} "
    "FROM arm_stats JOIN arms USING (experiment, arm) WHERE experiment = ? AND edition >= ? "
    "ORDER BY edition, arm",
    ("bigint", "bigint"),
)
NAMES = Lookup("SELECT arm, name FROM arms WHERE experiment = ?")
PAYLOAD = Lookup(
    "SELECT experiment, arm, payload FROM arms WHERE experiment = ? AND arm = ?", ("bigint", "int")
)
ATTACHMENTS = Lookup(
    "SELECT arm, payload, features FROM arms "
    "WHERE experiment = ? AND (payload IS NOT NULL OR features IS NOT NULL)"
)
FEATURES = Lookup("SELECT arm, features FROM arms WHERE experiment = ? AND features IS NOT NULL")
CONTEXT = Lookup(
    "SELECT number, context FROM contexts WHERE experiment = ? AND number = ?", ("bigint", "bigint")
)

BY_NUMBER = Lookup(f"{SELECT_DECISIONS} AND number = ?", ("bigint", "bigint"))
BY_KEY = Lookup(f"{SELECT_DECISIONS} AND key = ?", ("bigint", "text"))
BETWEEN = Lookup(
    f"{SELECT_DECISIONS} AND number > ? AND number <= ? ORDER BY number", ("bigint", "bigint", "bigint")
)
CHANGED = Lookup(
    f"{SELECT_DECISIONS} AND change > ? AND change <= ? ORDER BY change", ("bigint", "bigint", "bigint")
)
NEWEST_PENDING = Lookup(
    f"{SELECT_DECISIONS} AND arm = ? AND outcome = 'pending' ORDER BY number DESC LIMIT ?",
    ("bigint", "int", "int"),
)

SAVE_EXPERIMENTS = Upsert(tables.experiments, replace=[name for name in _EXPERIMENT[1:] if name != "id"])
SAVE_STATS = Upsert(tables.arm_stats, replace=_STATS)
SAVE_DECISIONS = Upsert(
    tables.decisions,
    replace=[
        "given_at",
        "outcome",
        "reward",
        "rewarded_at",
        "choices",
        "events",
        "credits_to",
        "credit",
        "change",
    ],
)
SAVE_CONTEXTS = Upsert(tables.contexts, replace=["context"])
ADD_SUMS = Upsert(tables.period_sums, add=SUMS)

stats_values = attrgetter(*_STATS)
_sums_values = attrgetter(*SUMS)
_experiment_values = attrgetter(*_EXPERIMENT)
_decision_values = attrgetter(*_DECISION)


class StoredExperiment(NamedTuple):
    row: ExperimentRow
    created_at: int
    definition: str
    analysis: str | None
    next_arm: int  # arms are numbered from 0, and a removed one's number is not used again
    arms: dict[int, ArmRow]
    stats: dict[int, dict[int, ArmStats[float]]]  # by edition and arm
    life: Life


def about(query: Lookup, ids: Iterable[str]) -> Question:
    """Locks are taken in one order, so none deadlock."""
    return query, [(id,) for id in sorted(ids) if "\0" not in id]


def find_experiments(session: Session, query: Lookup, ids: Iterable[str]) -> list[tuple[str, int, int]]:
    """The id, serial and version of those that exist."""
    return session.lookup(*about(query, ids))


def load_experiments(
    session: Session, serials: Sequence[int], enough_arms: float = math.inf
) -> list[StoredExperiment]:
    """These experiments in order, or as many of the first as have `enough_arms` between them."""
    loaded: dict[int, StoredExperiment] = {}
    for next_arm, created_at, definition, analysis, *values in session.lookup(
        EXPERIMENTS, [(s,) for s in serials]
    ):
        life, row = Life(*values[:4]), ExperimentRow(*values[4:])
        loaded[row.serial] = StoredExperiment(
            row, created_at, definition, analysis, next_arm or 0, {}, defaultdict(dict), life
        )
        if (enough_arms := enough_arms - min(next_arm or 0, limits.ARMS)) <= 0:
            break
    wanted = [(serial, stored.row.edition) for serial, stored in loaded.items()]
    for serial, edition, arm, name, active, history, has_payload, added_at, *stats in session.lookup(
        ARMS, wanted
    ):
        experiment = loaded[serial]
        experiment.arms[arm] = ArmRow(
            name=name, active=bool(active), history=history, has_payload=bool(has_payload), added_at=added_at
        )
        experiment.stats[edition][arm] = ArmStats(*stats)
    return list(loaded.values())


def load_payloads(session: Session, arms: Sequence[tuple[int, int]]) -> dict[tuple[int, int], str]:
    return {(serial, arm): payload for serial, arm, payload in session.lookup(PAYLOAD, arms)}


def load_decisions(session: Session, query: Lookup, wanted: Sequence[Row]) -> list[DecisionRow]:
    return [DecisionRow(*row) for row in session.lookup(query, wanted)]


def load_contexts(session: Session, serial: int, numbers: Iterable[int]) -> dict[int, str]:
    """By number. A stored number stands for the context of that decision, higher in the same list."""
    stored: dict[int, str] = dict(session.lookup(CONTEXT, [(serial, number) for number in numbers]))
    holders = {number: int(text) for number, text in stored.items() if text[0] != "{"}
    stored |= session.lookup(CONTEXT, [(serial, number) for number in {*holders.values()} - stored.keys()])
    return {number: text for number in stored if (text := stored.get(holders.get(number, number)))}


class Changes:
    """What a transaction has changed, gathered so that it can be written in one go."""

    def __init__(self) -> None:
        self._rows: dict[Upsert, list[Row]] = {
            upsert: [] for upsert in (SAVE_EXPERIMENTS, SAVE_STATS, SAVE_DECISIONS, SAVE_CONTEXTS, ADD_SUMS)
        }

    def add(self, experiment: ExperimentRow, decisions: Iterable[DecisionRow], contexts: list[Row]) -> None:
        self._rows[SAVE_CONTEXTS] += contexts
        self._rows[SAVE_EXPERIMENTS].append(_experiment_values(experiment))
        self._rows[SAVE_DECISIONS] += map(_decision_values, decisions)

    def add_counts(
        self,
        serial: int,
        edition: int,
        stats: dict[int, ArmStats[float]],
        sums: dict[tuple[int, int, int], TiltedSums[float]],
    ) -> None:
        """The statistics by arm, and what to add to the sums by period, choices and arm."""
        for arm, values in stats.items():
            self._rows[SAVE_STATS].append((serial, edition, arm, *stats_values(values)))
        for (period, choices, arm), change in sums.items():
            self._rows[ADD_SUMS].append((serial, period, edition, choices, arm, *_sums_values(change)))

    def save(self, session: Session) -> None:
        session.upsert(self._rows)
