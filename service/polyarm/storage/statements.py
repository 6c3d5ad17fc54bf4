"""The statements that load and save state. Each serves any number of experiments at once."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from sqlalchemy import Table

from polyarm.bandits.periods import PeriodSums
from polyarm.bandits.stats import ArmStats
from polyarm.storage import tables
from polyarm.storage.rows import ArmRow, DecisionRow, ExperimentRow
from polyarm.storage.session import Lookup, Row, Session, Upsert


def _values(table: Table) -> list[str]:
    return [column.name for column in table.c if not column.primary_key]


_STATS, _SUMS = _values(tables.arm_stats), _values(tables.period_sums)
_EXPERIMENT, _DECISION = tables.experiments.c.keys(), tables.decisions.c.keys()
_SELECT_DECISIONS = f"SELECT {', '.join(_DECISION)} FROM decisions WHERE experiment = ?"

FIND = Lookup("SELECT id, serial, version FROM experiments WHERE id = ?", ("text",))
LOCK = Lookup(FIND.sql, FIND.types, locking=True)
EXPERIMENTS = Lookup(
    f"SELECT created_at, definition, {', '.join(_EXPERIMENT)} "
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


def find_experiments(session: Session, ids: Iterable[str], *, lock: bool) -> list[tuple[str, int, int]]:
    """The id, serial and version of those that exist. Locks are taken in one order, so none deadlock."""
    storable = [(id,) for id in sorted(ids) if "\0" not in id]
    return session.lookup(LOCK if lock else FIND, storable)


def load_experiments(
    session: Session, serials: Sequence[int]
) -> list[tuple[ExperimentRow, int, str, list[ArmRow], list[ArmStats]]]:
    """Each experiment's row, time of creation, definition, arms and statistics."""
    wanted = [(serial,) for serial in serials]
    arms: dict[int, tuple[list[ArmRow], list[ArmStats]]] = {serial: ([], []) for serial in serials}
    for serial, name, active, history, has_payload, *stats in session.lookup(ARMS, wanted):
        arms[serial][0].append(ArmRow(name, bool(active), history, bool(has_payload)))
        arms[serial][1].append(ArmStats(*stats))
    return [
        (ExperimentRow(*row), created_at, definition, *arms[row[0]])
        for created_at, definition, *row in session.lookup(EXPERIMENTS, wanted)
    ]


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
