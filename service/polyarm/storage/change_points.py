"""The statements that record the changes that were found in arms, and list them."""

from sqlalchemy import delete, insert, select

from polyarm.storage.session import Session
from polyarm.storage.tables import change_points


def add(session: Session, serial: int, found_at: int, arm: int, text: str) -> None:
    session.execute(insert(change_points).values(experiment=serial, found_at=found_at, arm=arm, change=text))


def drop_found_after(session: Session, serial: int, moment: int) -> None:
    found_later = change_points.c.experiment == serial, change_points.c.found_at > moment
    session.execute(delete(change_points).where(*found_later))


def newest(session: Session, serial: int, limit: int | None) -> list[tuple[int, str]]:
    """Each one's arm, and the change as JSON."""
    query = select(*change_points.c["arm", "change"]).where(change_points.c.experiment == serial)
    return list(map(tuple, session.execute(query.order_by(change_points.c.found_at.desc()).limit(limit))))
