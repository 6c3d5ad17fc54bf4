"""The statements that keep retention from erasing what an export has yet to read."""

from sqlalchemy import delete, func, select

from polyarm.storage.session import Session, Upsert
from polyarm.storage.tables import holds

_HOLD = Upsert(holds, replace=["position", "held_until"])


def hold(session: Session, serial: int, token: int, position: int, until: int) -> None:
    session.upsert({_HOLD: [(serial, token, position, until)]})


def release(session: Session, serial: int, token: int, now: int) -> None:
    """Those that a crash left behind go too."""
    is_over = (holds.c.token == token) | (holds.c.held_until <= now)
    session.execute(delete(holds).where(holds.c.experiment == serial, is_over))


def earliest(session: Session, serial: int, now: int) -> int | None:
    query = select(func.min(holds.c.position)).where(holds.c.experiment == serial, holds.c.held_until > now)
    return session.execute(query).scalar()
