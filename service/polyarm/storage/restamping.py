"""The statements that bring an experiment's log back from the future."""

from sqlalchemy import func, select, update

from polyarm.storage.session import Session
from polyarm.storage.tables import decisions, period_sums


def restamp(session: Session, serial: int, now: int) -> int:
    """Move all later times to the microseconds after `now`, in the same order, and return the last."""
    logged, last = decisions.c.experiment == serial, now
    for column in decisions.c["decided_at", "given_at", "rewarded_at"]:
        place = func.row_number().over(order_by=column).label("place")
        later = select(decisions.c.number, place).where(logged, column > now).subquery()
        move = update(decisions).where(logged, decisions.c.number == later.c.number)
        last += session.execute(move.values({column: later.c.place + last})).rowcount
    return last


def enter_in_feed(session: Session, serial: int, now: int, feed: int) -> int:
    """Number the decisions that have a later time as changes after `feed`, and return the last number."""
    logged, number = decisions.c.experiment == serial, decisions.c.number
    is_later = (decisions.c.decided_at > now) | (decisions.c.rewarded_at > now)
    later = (
        select(number, func.row_number().over(order_by=number).label("place"))
        .where(logged, is_later)
        .subquery()
    )
    entry = update(decisions).where(logged, number == later.c.number).values(change=later.c.place + feed)
    return feed + session.execute(entry).rowcount


def rename_periods(session: Session, serial: int, now: int) -> dict[int, int]:
    """Name each later period by its first decision again, and return the new name of each."""
    logged, number, period = decisions.c.experiment == serial, decisions.c.number, decisions.c.period
    later = select(period, func.min(decisions.c.decided_at), func.min(number), func.max(number))
    later = later.where(logged, period > now).group_by(period).order_by(period)
    renamed = {}
    # Names only move back, so from the earliest on, each finds its new one free.
    for old, new, first, last in map(tuple, session.execute(later).all()):
        session.execute(update(decisions).where(logged, number.between(first, last)).values(period=new))
        sums = update(period_sums).where(period_sums.c.experiment == serial, period_sums.c.period == old)
        session.execute(sums.values(period=new))
        renamed[old] = new
    return renamed


def pending_times(session: Session, serial: int, arm: int) -> list[int]:
    pending = decisions.c.experiment == serial, decisions.c.arm == arm, decisions.c.outcome == "pending"
    return list(session.execute(select(decisions.c.decided_at).where(*pending)).scalars())
