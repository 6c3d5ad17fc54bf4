"""Export leases, which keep retention from erasing the decisions that an export has yet to read."""

from sqlalchemy import delete, func, select

from polyarm.storage.session import Session, Upsert
from polyarm.storage.tables import exports

_SAVE = Upsert(exports, replace=["read_through", "expires_at"])


def lease(session: Session, serial: int, token: int, read_through: int, expires_at: int) -> None:
    """Protect the decisions after the number `read_through`. Using the same token again renews the lease."""
    session.upsert({_SAVE: [(serial, token, read_through, expires_at)]})


def release(session: Session, serial: int, token: int, now: int) -> None:
    """End a lease, and clear away any that a crash has left behind."""
    is_over = (exports.c.token == token) | (exports.c.expires_at <= now)
    session.execute(delete(exports).where(exports.c.experiment == serial, is_over))


def least_read_through(session: Session, serial: int, now: int) -> int | None:
    is_current = (exports.c.experiment == serial) & (exports.c.expires_at > now)
    return session.execute(select(func.min(exports.c.read_through)).where(is_current)).scalar()
