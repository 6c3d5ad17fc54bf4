"""The statements that bring an experiment's times back from the future. See jobs/rewind.py."""

from sqlalchemy import func, select, update

from polyarm.storage.rows import PeriodRow
from polyarm.storage.session import Session
from polyarm.storage.tables import arm_stats, arms, decisions, period_sums, periods


def restamp_log(session: Session, serial: int, now: int) -> int:
    """Move the log's later times to the microseconds after `now`, in the same order, and return the last."""
    logged, last = decisions.c.experiment == serial, now
    for column in decisions.c["decided_at", "given_at", "first_rewarded_at", "rewarded_at"]:
        place = func.row_number().over(order_by=column).label("place")
        later = select(decisions.c.number, place).where(logged, column > now).subquery()
        move = update(decisions).where(logged, decisions.c.number == later.c.number)
        last += session.execute(move.values({column: later.c.place + last})).rowcount
    return last


def restamp_arms(session: Session, serial: int, now: int, now_in_seconds: float) -> None:
    session.execute(
        update(arms).where(arms.c.experiment == serial, arms.c.added_at > now).values(added_at=now)
    )
    session.execute(
        update(arms).where(arms.c.experiment == serial, arms.c.switched_at > now).values(switched_at=now)
    )
    later = update(arm_stats).where(arm_stats.c.experiment == serial, arm_stats.c.as_of > now_in_seconds)
    session.execute(later.values(as_of=now_in_seconds))
    later = update(arm_stats).where(
        arm_stats.c.experiment == serial, arm_stats.c.learns_since > now_in_seconds
    )
    session.execute(later.values(learns_since=now_in_seconds))


def enter_in_feed(session: Session, serial: int, now: int, feed: int) -> int:
    """Number the decisions that have a later time as changes after `feed`, and return the last number."""
    logged, number = decisions.c.experiment == serial, decisions.c.number
    is_later = (decisions.c.decided_at > now) | (decisions.c.rewarded_at > now)
    place = func.row_number().over(order_by=number).label("place")
    later = select(number, place).where(logged, is_later).subquery()
    entry = (
        update(decisions).where(logged, number == later.c.number).values(feed_position=later.c.place + feed)
    )
    return feed + session.execute(entry).rowcount


def rename_periods(session: Session, serial: int, now: int) -> list[PeriodRow]:
    """Name each later period by its first decision again, once the log is restamped, and return them."""
    logged, number, period = decisions.c.experiment == serial, decisions.c.number, decisions.c.period
    times = func.min(decisions.c.decided_at), func.max(decisions.c.decided_at)
    later = select(period, *times, func.min(number), func.max(number)).where(logged, period > now)
    later = later.group_by(period).order_by(period)
    renamed = []
    # Names only move back, so from the earliest on, each finds its new one free.
    for old_name, start, end, first, last in map(tuple, session.execute(later).all()):
        session.execute(update(decisions).where(logged, number.between(first, last)).values(period=start))
        sums = update(period_sums).where(period_sums.c.experiment == serial, period_sums.c.period == old_name)
        session.execute(sums.values(period=start))
        renamed.append(PeriodRow(start, end))
    straddling = update(periods).where(periods.c.experiment == serial, periods.c.ended_at > now)
    session.execute(straddling.values(ended_at=now))
    return renamed
