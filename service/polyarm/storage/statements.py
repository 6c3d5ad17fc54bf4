"""The statements that load and save state. Each serves any number of experiments at once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Table

from polyarm.bandits.periods import PeriodSums
from polyarm.bandits.stats import ArmStats
from polyarm.storage import tables
from polyarm.storage.rows import ArmRow, DecisionRow, ExperimentRow
from polyarm.storage.session import Lookup, Row, Session, Upsert


def columns_of(table: Table, row_type: Any, key: Sequence[str] = ()) -> list[str]:
    """The type's fields. Rows are built by position, so after `key` these must be the table's columns."""
    names = [field.name for field in fields(row_type)]
    if [*key, *names] != table.c.keys():
        raise TypeError(f"the fields of {row_type.__name__} do not match the columns of {table.name}")
    return names


_EXPERIMENT = columns_of(tables.experiments, ExperimentRow)
_DECISION = columns_of(tables.decisions, DecisionRow)
_STATS = columns_of(tables.arm_stats, ArmStats, key=("experiment", "arm"))
_SUMS = columns_of(tables.period_sums, PeriodSums, key=("experiment", "period", "arm"))
_SELECT_DECISIONS = f"SELECT {', '.join(_DECISION)} FROM decisions WHERE experiment = ?"

FIND = Lookup("SELECT id, serial, version FROM experiments WHERE id = ?", ("text",))
LOCK, LOCK_IF_FREE = replace(FIND, lock="wait"), replace(FIND, lock="if free")
EXPERIMENTS = Lookup(
    "SELECT (SELECT max(arm) + 1 FROM arms WHERE arms.experiment = serial), "
    f"created_at, definition, {', '.join(_EXPERIMENT)} "
    "FROM experiments JOIN definitions ON experiment = serial WHERE serial = ?"
)
ARMS = Lookup(
    f"SELECT experiment, name, active, history, payload IS NOT NULL, {', '.join(_STATS)} "
    "FROM arms JOIN arm_stats USING (experiment, arm) WHERE experiment = ? ORDER BY arm"
)
PAYLOAD = Lookup(
    "SELECT experiment, arm, payload FROM arms WHERE experiment = ? AND arm = ?", ("bigint", "int")
)
PERIOD_SUMS = Lookup(f"SELECT period, arm, {', '.join(_SUMS)} FROM period_sums WHERE experiment = ?")

BY_NUMBER = Lookup(f"{_SELECT_DECISIONS} AND number = ?", ("bigint", "bigint"))
BY_KEY = Lookup(f"{_SELECT_DECISIONS} AND key = ?", ("bigint", "text"))
BETWEEN = Lookup(
    f"{_SELECT_DECISIONS} AND number > ? AND number <= ? ORDER BY number", ("bigint", "bigint", "bigint")
)
NEWEST_PENDING = Lookup(
    f"{_SELECT_DECISIONS} AND arm = ? AND outcome = 'pending' ORDER BY number DESC LIMIT ?",
    ("bigint", "int", "int"),
)

SAVE_EXPERIMENTS = Upsert(tables.experiments, replace=[name for name in _EXPERIMENT[1:] if name != "id"])
SAVE_STATS = Upsert(tables.arm_stats, replace=_STATS)
SAVE_DECISIONS = Upsert(tables.decisions, replace=["given_at", "outcome", "reward", "rewarded_at"])
ADD_SUMS = Upsert(tables.period_sums, add=_SUMS)

stats_values = attrgetter(*_STATS)
_sums_values = attrgetter(*_SUMS)
_experiment_values = attrgetter(*_EXPERIMENT)
_decision_values = attrgetter(*_DECISION)


class StoredExperiment(NamedTuple):
    row: ExperimentRow
    created_at: int
    definition: str
    arms: list[ArmRow]
    stats: list[ArmStats]


def find_experiments(session: Session, query: Lookup, ids: Iterable[str]) -> list[tuple[str, int, int]]:
    """The id, serial and version of those that exist. Locks are taken in one order, so none deadlock."""
    return session.lookup(query, [(id,) for id in sorted(ids) if "\0" not in id])


def load_experiments(
    session: Session, serials: Sequence[int], enough_arms: float = math.inf
) -> list[StoredExperiment]:
    """These experiments in order, or as many of the first as have `enough_arms` between them."""
    loaded: dict[int, StoredExperiment] = {}
    for arm_count, created_at, definition, *values in session.lookup(EXPERIMENTS, [(s,) for s in serials]):
        row = ExperimentRow(*values)
        loaded[row.serial] = StoredExperiment(row, created_at, definition, [], [])
        if (enough_arms := enough_arms - (arm_count or 0)) <= 0:
            break
    for serial, name, active, history, has_payload, *stats in session.lookup(ARMS, [(s,) for s in loaded]):
        experiment = loaded[serial]
        experiment.arms.append(
            ArmRow(name=name, active=bool(active), history=history, has_payload=bool(has_payload))
        )
        experiment.stats.append(ArmStats(*stats))
    return list(loaded.values())


def load_payloads(session: Session, arms: Sequence[tuple[int, int]]) -> dict[tuple[int, int], str]:
    return {(serial, arm): payload for serial, arm, payload in session.lookup(PAYLOAD, arms)}


def load_decisions(session: Session, query: Lookup, wanted: Sequence[Row]) -> list[DecisionRow]:
    return [DecisionRow(*row) for row in session.lookup(query, wanted)]


class Changes:
    """What a transaction has changed, gathered so that it can be written in one go."""

    def __init__(self) -> None:
        self._rows: dict[Upsert, list[Row]] = {
            upsert: [] for upsert in (SAVE_EXPERIMENTS, SAVE_STATS, SAVE_DECISIONS, ADD_SUMS)
        }

    def add(
        self,
        experiment: ExperimentRow,
        stats: dict[int, ArmStats],
        decisions: Iterable[DecisionRow],
        sums: dict[tuple[int, int], PeriodSums],
    ) -> None:
        serial, rows = experiment.serial, self._rows
        rows[SAVE_EXPERIMENTS].append(_experiment_values(experiment))
        rows[SAVE_DECISIONS] += map(_decision_values, decisions)
        for arm, values in stats.items():
            rows[SAVE_STATS].append((serial, arm, *stats_values(values)))
        for (period, arm), change in sums.items():
            rows[ADD_SUMS].append((serial, period, arm, *_sums_values(change)))

    def save(self, session: Session) -> None:
        session.upsert(self._rows)
