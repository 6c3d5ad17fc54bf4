"""The statements that read and merge an experiment's closed periods."""

from collections.abc import Sequence

from sqlalchemy import delete

from polyarm.storage.rows import PeriodRow
from polyarm.storage.session import Lookup, Session
from polyarm.storage.statements import PendingWrites
from polyarm.storage.tables import periods

_ALL = Lookup(
    "SELECT experiment, started_at, ended_at, merged, dropped_offers FROM periods "
    "WHERE experiment = ? ORDER BY started_at"
)


def load(session: Session, serials: Sequence[int]) -> dict[int, list[PeriodRow]]:
    """Each experiment's, oldest first."""
    found: dict[int, list[PeriodRow]] = {serial: [] for serial in serials}
    for serial, started_at, ended_at, merged, dropped in session.lookup(_ALL, [(each,) for each in serials]):
        found[serial].append(PeriodRow(started_at, ended_at, bool(merged), dropped))
    return found


def replace(session: Session, serial: int, first: int, last: int, new: list[PeriodRow]) -> None:
    """Put `new` in the place of the periods that start from the time `first` to the time `last`."""
    session.execute(
        delete(periods).where(periods.c.experiment == serial, periods.c.started_at.between(first, last))
    )
    changes = PendingWrites()
    changes.add_periods(serial, new)
    changes.save(session)
