"""The statements that say when an experiment's ending, retention and fitting are next to be looked at."""

from dataclasses import astuple, dataclass, fields
from typing import Literal, TypeAlias

from sqlalchemy import ColumnElement, delete, func, select, update

from polyarm.storage.session import Session, Upsert
from polyarm.storage.tables import alarms, experiments

Job: TypeAlias = Literal["end", "trim", "fit"]


@dataclass(slots=True)
class Alarm:
    """A job is due as soon as one of the first three is met."""

    due_at: int | None = None
    decisions: int | None = None
    if_active_at: int | None = None  # but only once the experiment's activity is no longer this:
    activity: int | None = None
    note: str | None = None  # what the job remembers


_FIELDS = [field.name for field in fields(Alarm)]
_SET, _RING = Upsert(alarms, replace=_FIELDS), Upsert(alarms, replace=["due_at"])
_ACTIVITY = experiments.c.decisions + experiments.c.changes + experiments.c.closed_through


def set_alarm(session: Session, serial: int, job: Job, alarm: Alarm | None) -> None:
    if alarm:
        session.upsert({_SET: [(serial, job, *astuple(alarm), None)]})
    else:
        session.execute(delete(alarms).where(_of(serial, job)))


def ring(session: Session, serial: int, job: Job) -> None:
    """Make the job due now, even if it is under way."""
    session.upsert({_RING: [(serial, job, *astuple(Alarm(due_at=0)), None)]})


def ring_all(session: Session, serial: int) -> None:
    """Make due whichever jobs the experiment has."""
    session.execute(update(alarms).where(alarms.c.experiment == serial).values(due_at=0))


def note(session: Session, serial: int, job: Job) -> str | None:
    return session.execute(select(alarms.c.note).where(_of(serial, job))).scalar()


def due(session: Session, job: Job, now: int) -> list[tuple[str, int]]:
    """The ids and serials of the experiments, those that have waited longest first."""
    query = select(experiments.c.id, experiments.c.serial).join(alarms).where(alarms.c.job == job)
    query = query.where(experiments.c.id.is_not(None), _is_due(now))
    return list(
        map(tuple, session.execute(query.order_by(func.coalesce(alarms.c.due_at, alarms.c.if_active_at))))
    )


def claim(session: Session, serial: int, job: Job, now: int, until: int) -> bool:
    """Take on a job that is due, unless another replica has. If the lease runs out, it is due again."""
    free = select(alarms.c.job).join(experiments).where(_of(serial, job), _is_due(now))
    if session.execute(free.with_for_update(of=alarms, skip_locked=True)).first() is None:
        return False
    session.execute(update(alarms).where(_of(serial, job)).values(due_at=None, leased_until=until))
    return True


def change(session: Session, serial: int, job: Job, lease: int, **values: int | None) -> bool:
    """False, and nothing changes, unless the job is still under the lease that ends then."""
    ours = _of(serial, job) & (alarms.c.leased_until == lease)
    return session.execute(update(alarms).where(ours).values(values)).rowcount > 0


def _of(serial: int, job: Job) -> ColumnElement[bool]:
    return (alarms.c.experiment == serial) & (alarms.c.job == job)


def _is_due(now: int) -> ColumnElement[bool]:
    is_met = (
        (alarms.c.due_at <= now)
        | (alarms.c.decisions <= experiments.c.decisions)
        | ((alarms.c.if_active_at <= now) & (alarms.c.activity != _ACTIVITY))
    )
    return (alarms.c.leased_until.is_(None) & is_met) | (alarms.c.leased_until <= now)
