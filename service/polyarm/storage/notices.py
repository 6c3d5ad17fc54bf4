"""The statements that store and list notices, and keep track of posting them to the webhook."""

from typing import NamedTuple

from sqlalchemy import delete, func, insert, select, update

from polyarm.scope import Scope
from polyarm.storage import catalog, jobs
from polyarm.storage.jobs import AT_ONCE, WHOLE_SERVICE, Due
from polyarm.storage.session import Session
from polyarm.storage.tables import experiments, notices

POSTING_JOB = "post_notices"


class NoticeRow(NamedTuple):
    number: int
    at: int
    experiment_id: str
    kind: str
    arm: str | None
    text: str
    attempts: int  # to post it


_ROWS = select(*notices.c[NoticeRow._fields])


def add(session: Session, serial: int, id: str, at: int, kind: str, arm: str | None, text: str) -> None:
    """Store a notice, and have it posted. Both happen with the transaction that it tells of, or neither."""
    values = {"at": at, "experiment_id": id, "kind": kind, "arm": arm, "text": text}
    session.execute(insert(notices).values(experiment=serial, attempts=0, post_at=0, **values))
    jobs.bring_forward(session, {Due(POSTING_JOB, WHOLE_SERVICE): AT_ONCE})


def newest(
    session: Session, id: str | None, before: int | None, limit: int, scope: Scope | None
) -> list[NoticeRow]:
    """The newest notices of the experiments that exist, or of the one with this id."""
    query = _ROWS.join(experiments, experiments.c.serial == notices.c.experiment).where(
        catalog.in_scope(scope)
    )
    query = query.where(experiments.c.id.is_not(None) if id is None else experiments.c.id == id)
    if before is not None:
        query = query.where(notices.c.number < before)
    return list(map(NoticeRow._make, session.execute(query.order_by(notices.c.number.desc()).limit(limit))))


def next_to_post(session: Session, longest_wait: int) -> NoticeRow | None:
    """A notice that is due to be posted. A time too far ahead is from a clock that has been put back."""
    now = session.now()
    is_due = (notices.c.post_at <= now) | (notices.c.post_at > now + longest_wait)
    query = _ROWS.where(is_due).order_by(notices.c.post_at, notices.c.number).limit(1)
    return next(map(NoticeRow._make, session.execute(query)), None)


def record_attempt(session: Session, number: int, retry_at: int | None) -> None:
    values = {"attempts": notices.c.attempts + 1, "post_at": retry_at}
    session.execute(update(notices).where(notices.c.number == number).values(values))


def leave_unposted(session: Session) -> None:
    """Give up on the notices that nobody has tried to post."""
    session.execute(update(notices).where(notices.c.post_at == 0).values(post_at=None))


def next_attempt_at(session: Session) -> int | None:
    return session.execute(select(func.min(notices.c.post_at))).scalar()


def remove_older(session: Session, moment: int, most: int) -> int | None:
    """Remove some of the notices from before this moment, and return the time of the oldest that is left."""
    oldest = select(notices.c.number).order_by(notices.c.number).limit(most).correlate(None)
    session.execute(delete(notices).where(notices.c.number.in_(oldest), notices.c.at < moment))
    return session.execute(select(notices.c.at).order_by(notices.c.number).limit(1)).scalar()
