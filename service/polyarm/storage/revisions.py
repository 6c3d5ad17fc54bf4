"""The statements that record and list an experiment's edits."""

from sqlalchemy import func, insert, select

from polyarm.storage.session import Row, Session
from polyarm.storage.tables import revisions


def add(session: Session, serial: int, made_at: int, author: str, from_decision: int, change: str) -> int:
    """Record an edit of a locked experiment, and return its number."""
    number = latest(session, serial) + 1
    session.execute(insert(revisions).values((serial, number, made_at, from_decision, author, change)))
    return number


def latest(session: Session, serial: int) -> int:
    query = select(func.max(revisions.c.number)).where(revisions.c.experiment == serial)
    return session.execute(query).scalar() or 0


def newest(session: Session, serial: int, before: int | None, limit: int) -> list[Row]:
    """The newest revisions. Each row has its number, time, author, first decision and change."""
    query = select(*revisions.c["number", "made_at", "author", "from_decision", "change"])
    query = query.where(revisions.c.experiment == serial)
    if before is not None:
        query = query.where(revisions.c.number < before)
    return list(map(tuple, session.execute(query.order_by(revisions.c.number.desc()).limit(limit))))
