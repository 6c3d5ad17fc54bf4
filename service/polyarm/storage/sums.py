"""The statements that read, move and remove an experiment's sums and arm statistics."""

from collections.abc import Mapping

from sqlalchemy import ColumnElement, Delete, delete, func, insert, literal, select, tuple_

from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.sums import Sums
from polyarm.storage.rows import CellKey
from polyarm.storage.session import Lookup, Row, Session
from polyarm.storage.statements import SUMS
from polyarm.storage.tables import arm_stats, period_sums

CHECKPOINT = -1  # the generation that holds what has left the log
LAST_GENERATION = 2**62

_ALL = Lookup(
    f"SELECT experiment, period, offer, arm, {', '.join(SUMS)} FROM period_sums "
    "WHERE experiment = ? AND generation = ? AND metric = ?",
    ("bigint", "bigint", "int"),
)


def load(session: Session, generations: Mapping[int, int], metric: int) -> dict[int, list[Row]]:
    """The cells of one generation of each experiment, by serial: period, offer and arm, and then the sums."""
    cells: dict[int, list[Row]] = {serial: [] for serial in generations}
    for row in session.lookup(_ALL, [(*each, metric) for each in generations.items()]):
        cells[row[0]].append(row[1:])
    return cells


def load_keys(session: Session, serial: int, generation: int) -> list[CellKey]:
    query = select(*period_sums.c["metric", "period", "offer", "arm"]).where(_of(serial, generation))
    return list(map(tuple, session.execute(query)))


def count_cells(session: Session, serial: int, generation: int, metric: int) -> int:
    query = select(func.count()).where(_of(serial, generation), period_sums.c.metric == metric)
    return int(session.execute(query).scalar_one())


def total_squares(session: Session, serial: int, generation: int, metric: int) -> float:
    query = select(func.sum(period_sums.c.credit_squares))
    return session.execute(query.where(_of(serial, generation), period_sums.c.metric == metric)).scalar() or 0


def take(
    session: Session, serial: int, generation: int, metric: int, first: int, last: int, most: int | None
) -> dict[CellKey, Sums[float]]:
    """Remove up to `most` cells of the periods named from `first` to `last`, and return them."""
    in_range = (period_sums.c.metric == metric) & period_sums.c.period.between(first, last)
    returned = period_sums.c[("period", "offer", "arm", *SUMS)]
    rows = session.execute(_removal(session, _of(serial, generation) & in_range, most).returning(*returned))
    return {(metric, period, offer, arm): Sums(*sums) for period, offer, arm, *sums in map(tuple, rows)}


def drop_generations(session: Session, serial: int, first: int, last: int, most: int | None) -> bool:
    """Remove up to `most` cells of the generations from `first` to `last`, and say whether that was all."""
    session.execute(
        delete(arm_stats).where(arm_stats.c.experiment == serial, arm_stats.c.generation.between(first, last))
    )
    doomed = (period_sums.c.experiment == serial) & period_sums.c.generation.between(first, last)
    removed = session.execute(_removal(session, doomed, most)).rowcount
    return most is None or removed < most


def drop_arm(session: Session, serial: int, arm: int) -> None:
    """Remove an arm's statistics. Its cells stay, since its traffic is part of the timeline and the gain."""
    session.execute(delete(arm_stats).where(arm_stats.c.experiment == serial, arm_stats.c.arm == arm))


def drop_metric(session: Session, serial: int, metric: int) -> None:
    session.execute(
        delete(period_sums).where(period_sums.c.experiment == serial, period_sums.c.metric == metric)
    )


def checkpoint_stats(session: Session, serial: int) -> dict[int, ArmStats[float]]:
    query = select(arm_stats).where(arm_stats.c.experiment == serial, arm_stats.c.generation == CHECKPOINT)
    return {arm: ArmStats(*values) for _, _, arm, *values in map(tuple, session.execute(query))}


def copy_checkpoint(session: Session, serial: int, generation: int) -> None:
    """Start a generation that has no cells yet from those of the checkpoint."""
    values = [literal(generation) if column.name == "generation" else column for column in period_sums.c]
    cells = select(*values).where(_of(serial, CHECKPOINT))
    session.execute(insert(period_sums).from_select(period_sums.c.keys(), cells))


def _of(serial: int, generation: int) -> ColumnElement[bool]:
    return (period_sums.c.experiment == serial) & (period_sums.c.generation == generation)


def _removal(session: Session, condition: ColumnElement[bool], most: int | None) -> Delete:
    """Neither database can put a limit on a DELETE, so it is bounded by the key of the first row to stay."""
    key, removal = period_sums.primary_key.columns, delete(period_sums).where(condition)
    if most is None:
        return removal
    first_kept = session.execute(select(*key).where(condition).order_by(*key).offset(most).limit(1)).first()
    return removal if first_kept is None else removal.where(tuple_(*key) < tuple(first_kept))
