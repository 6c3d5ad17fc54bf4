"""The table of background jobs: when each is due for an experiment, and which replica is running it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, delete, func, select, update

from polyarm.storage.session import Row, Session, Upsert
from polyarm.storage.tables import definitions, experiments, jobs

NEVER = 2**62
WHOLE_SERVICE = 0  # in place of an experiment's serial, for a job that serves them all


@dataclass(frozen=True, slots=True)
class Schedule:
    """When a job is next due, which is as soon as any of these is met."""

    at: int = NEVER
    at_decision_count: int = NEVER  # the experiment has made this many in all
    at_update_count: int = NEVER  # its decisions have had this many updates in all
    at_if_updated: int = NEVER  # this time has come, and there has been an update since the job last began


AT_ONCE = Schedule(at=0)


class Due(NamedTuple):
    job: str
    serial: int


class Claim(NamedTuple):
    serial: int
    id: str | None  # None for a deleted experiment
    note: str | None  # what the job's last run left for this one


class Finished(NamedTuple):
    schedule: Schedule | None  # None if the job is not needed again
    note: str | None


_TRIGGERS = list(Schedule.__slots__)
_triggers = attrgetter(*_TRIGGERS)
_BRING_FORWARD = Upsert(jobs, lower=_TRIGGERS)
_RELEASE = Upsert(jobs, lower=_TRIGGERS, replace=["released_at", "note", "lease", "leased_until"])
_WITH_EXPERIMENTS = jobs.outerjoin(experiments, jobs.c.experiment == experiments.c.serial)


def bring_forward(session: Session, schedules: Mapping[Due, Schedule]) -> None:
    """Make jobs due by these schedules at the latest. A job that is running will run again."""
    in_order = sorted(schedules)  # rows are always locked in one order, so that none deadlock
    session.upsert({_BRING_FORWARD: [_row(due, schedules[due]) for due in in_order]})


def make_all_due(session: Session, serials: Collection[int]) -> None:
    """Make due at once whichever jobs these experiments have."""
    session.execute(update(jobs).where(jobs.c.experiment.in_(serials)).values(at=0))


def make_due_where_trimmed(session: Session, job: str) -> None:
    """Make a job due at once for each experiment that has it, if retention has cut into its log."""
    trimmed = select(definitions.c.experiment).where(definitions.c.trimmed > 0)
    in_order = select(jobs.c.experiment).where(_of(job, trimmed)).order_by(jobs.c.experiment)
    session.execute(update(jobs).where(_of(job, in_order.with_for_update().correlate(None))).values(at=0))


def find_due(session: Session, longest_lease: int) -> list[Due]:
    """The jobs that are due and that no replica is running, with those that have waited longest first."""
    query = select(jobs.c.job, jobs.c.experiment).select_from(_WITH_EXPERIMENTS)
    query = query.where(_is_due(session.now(), longest_lease)).order_by(
        jobs.c.at, jobs.c.at_if_updated, jobs.c.experiment
    )
    return list(map(Due._make, session.execute(query)))


def claim(session: Session, job: str, serials: Collection[int], lease: int, length: int) -> list[Claim]:
    """Take on a job for those of the experiments that it is still due for, and that no replica has."""
    now = session.now()
    query = select(jobs.c.experiment, experiments.c.id, jobs.c.note).select_from(_WITH_EXPERIMENTS)
    query = query.where(_of(job, serials), _is_due(now, length)).with_for_update(of=jobs, skip_locked=True)
    claims = list(map(Claim._make, session.execute(query)))
    updates = select(experiments.c.updates).where(experiments.c.serial == jobs.c.experiment).scalar_subquery()
    taken = (
        update(jobs).where(_of(job, [each.serial for each in claims])).values(dict.fromkeys(_TRIGGERS, NEVER))
    )
    session.execute(
        taken.values(lease=lease, leased_until=now + length, updates_seen=func.coalesce(updates, 0))
    )
    return claims


def renew(session: Session, job: str, serials: Collection[int], lease: int, length: int) -> None:
    ours = select(jobs.c.experiment).where(_of(job, serials), jobs.c.lease == lease)
    free = ours.with_for_update(skip_locked=True).correlate(None)  # to wait for one could deadlock
    session.execute(update(jobs).where(_of(job, free)).values(leased_until=session.now() + length))


def leases(session: Session, serials: Collection[int]) -> dict[tuple[int, int], str | None]:
    """The experiment's id for each serial and lease that a job is running under."""
    query = select(jobs.c.experiment, jobs.c.lease, experiments.c.id).select_from(_WITH_EXPERIMENTS)
    query = query.where(jobs.c.experiment.in_(serials), jobs.c.lease.is_not(None))
    return {(serial, lease): id for serial, lease, id in map(tuple, session.execute(query))}


def release(session: Session, job: str, lease: int, finished: Mapping[int, Finished]) -> None:
    """End the runs for these serials, except where another replica has taken over."""
    ours = select(jobs.c.experiment).where(_of(job, finished), jobs.c.lease == lease)
    serials = session.execute(ours.order_by(jobs.c.experiment).with_for_update()).scalars().all()
    # Only the earlier of two schedules is kept, as a job may have been brought forward while it ran.
    rows = [_row(Due(job, serial), *finished[serial], released_at=session.now()) for serial in serials]
    session.upsert({_RELEASE: rows})
    if ended := [serial for serial in serials if finished[serial].schedule is None]:
        is_never_due = [jobs.c[trigger] == NEVER for trigger in _TRIGGERS]
        session.execute(delete(jobs).where(_of(job, ended), *is_never_due))


def _row(due: Due, schedule: Schedule | None, note: str | None = None, released_at: int = 0) -> Row:
    return due.serial, due.job, *_triggers(schedule or Schedule()), 0, released_at, note, None, None


def _of(job: str, serials: Collection[int] | Select[int]) -> ColumnElement[bool]:
    return (jobs.c.job == job) & jobs.c.experiment.in_(serials)


def _is_due(now: int, longest_lease: int) -> ColumnElement[bool]:
    is_met = (
        (jobs.c.at <= now)
        | (jobs.c.at_decision_count <= experiments.c.decisions)
        | (jobs.c.at_update_count <= experiments.c.updates)
        | ((jobs.c.at_if_updated <= now) & (jobs.c.updates_seen != experiments.c.updates))
        # A schedule from the future was made by a clock that has since been put back.
        | (jobs.c.released_at > now + longest_lease)
    )
    # So was a lease that ends too far ahead.
    lease_is_over = ~jobs.c.leased_until.between(now + 1, now + 2 * longest_lease)
    return (jobs.c.leased_until.is_(None) & is_met) | lease_is_over
