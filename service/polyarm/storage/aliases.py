"""The statements that link keys into visitors. A key that has no row is a visitor by itself."""

from sqlalchemy import delete

from polyarm.storage.session import Lookup, Session, Upsert
from polyarm.storage.tables import visitor_keys

# For a key that has an alias, each of its visitor's keys.
LINKED = Lookup(
    "SELECT asked.key, linked.key AS other FROM visitor_keys asked "
    "JOIN visitor_keys linked USING (visitor) WHERE asked.key = ?",
    ("text",),
)
_LINK = Upsert(visitor_keys, replace=["visitor"])


def keys_of(session: Session, *keys: str) -> set[str]:
    """These keys, and all that are linked to them."""
    return {*keys, *(other for _, other in session.lookup(LINKED, [(key,) for key in keys]))}


def link(session: Session, keys: set[str]) -> None:
    visitor = min(keys)
    session.upsert({_LINK: [(key, visitor) for key in keys]})


def unlink(session: Session, keys: set[str]) -> None:
    session.execute(delete(visitor_keys).where(visitor_keys.c.key.in_(keys)))
