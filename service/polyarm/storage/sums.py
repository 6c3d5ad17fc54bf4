"""The statements that read and rearrange an experiment's period sums."""

from sqlalchemy import ColumnElement, delete, func, insert, literal, select, tuple_

from polyarm.stats.arm_stats import ArmStats
from polyarm.storage.session import Lookup, Row, Session
from polyarm.storage.statements import ADD_SUMS, SUMS
from polyarm.storage.tables import arm_stats, period_sums

CHECKPOINT = -1  # the edition that holds what has left the log

_CELL = period_sums.c[("period", "choices", "arm", *SUMS)]
_ALL = Lookup(
    f"SELECT {', '.join(_CELL.keys())} FROM period_sums WHERE experiment = ? AND edition = ?",
    ("bigint", "bigint"),
)
_LAST_ARM = Lookup(
    "SELECT period, max(arm) FROM period_sums WHERE experiment = ? AND period = ? GROUP BY period",
    ("bigint", "bigint"),
)


def load(session: Session, serial: int, edition: int) -> list[Row]:
    """Each cell's period, choices, arm and sums."""
    return session.lookup(_ALL, [(serial, edition)])


def sizes(session: Session, serial: int, edition: int) -> list[Row]:
    """Each period, oldest first, with how many selections and cells it has."""
    period = period_sums.c.period
    query = select(period, func.sum(period_sums.c.selections), func.count())
    query = query.where(period_sums.c.experiment == serial, period_sums.c.edition == edition)
    return list(map(tuple, session.execute(query.group_by(period).order_by(period))))


def last_arms(session: Session, serial: int, periods: set[int]) -> dict[int, int]:
    """The highest arm that each of these periods has."""
    return dict(session.lookup(_LAST_ARM, [(serial, period) for period in periods]))


def take(session: Session, serial: int, edition: int, first: int, last: int, most: int | None) -> list[Row]:
    """Remove cells of the periods from `first` to `last`, and return them as `load` does."""
    return _take(
        session, serial, most, period_sums.c.edition == edition, period_sums.c.period.between(first, last)
    )


def add(session: Session, serial: int, edition: int, cells: list[Row]) -> None:
    """Each cell at most once."""
    session.upsert({ADD_SUMS: [(serial, period, edition, *rest) for period, *rest in cells]})


def any_before(session: Session, serial: int, edition: int) -> bool:
    earlier = period_sums.c.experiment == serial, period_sums.c.edition.between(0, edition - 1)
    return session.execute(select(period_sums.c.arm).where(*earlier).limit(1)).first() is not None


def drop_editions(session: Session, serial: int, before: int, most: int | None) -> None:
    """Remove some of what earlier editions have left."""
    earlier = arm_stats.c.edition.between(0, before - 1)
    session.execute(delete(arm_stats).where(arm_stats.c.experiment == serial, earlier))
    _take(session, serial, most, period_sums.c.edition.between(0, before - 1))


def drop_arm(session: Session, serial: int, arm: int) -> None:
    """Its cells stay, since what it earned is part of the experiment's gain."""
    session.execute(delete(arm_stats).where(arm_stats.c.experiment == serial, arm_stats.c.arm == arm))


def checkpoint_stats(session: Session, serial: int) -> dict[int, ArmStats[float]]:
    query = select(arm_stats).where(arm_stats.c.experiment == serial, arm_stats.c.edition == CHECKPOINT)
    return {arm: ArmStats(*values) for _, _, arm, *values in map(tuple, session.execute(query))}


def copy_checkpoint(session: Session, serial: int, edition: int) -> None:
    """Start an edition that has no cells yet from those of the checkpoint."""
    values = [literal(edition) if column.name == "edition" else column for column in period_sums.c]
    cells = select(*values).where(period_sums.c.experiment == serial, period_sums.c.edition == CHECKPOINT)
    session.execute(insert(period_sums).from_select(period_sums.c.keys(), cells))


def _take(session: Session, serial: int, most: int | None, *conditions: ColumnElement[bool]) -> list[Row]:
    key = period_sums.primary_key.columns
    some = select(*key).where(period_sums.c.experiment == serial, *conditions).limit(most)
    removal = delete(period_sums).where(tuple_(*key).in_(some.correlate(None)))
    return list(map(tuple, session.execute(removal.returning(*_CELL))))
