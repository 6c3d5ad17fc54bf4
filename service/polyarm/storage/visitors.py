"""The statements that link keys into visitors, find a visitor's decisions, and erase its keys.

A key that has no row in `visitor_keys` is a visitor by itself.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import astuple

from sqlalchemy import bindparam, delete, update

from polyarm.storage.rows import DecisionRow
from polyarm.storage.session import Lookup, Session, Upsert
from polyarm.storage.tables import contexts, decisions, experiments, visitor_keys

# For a key that has an alias, each of its visitor's keys.
LINKED = Lookup(
    "SELECT asked.key, linked.key AS other FROM visitor_keys asked "
    "JOIN visitor_keys linked USING (visitor) WHERE asked.key = ?",
    ("text",),
)
_LOGGED = Lookup(
    "SELECT (SELECT id FROM experiments WHERE serial = experiment) AS id, count(*) AS decisions "
    "FROM decisions WHERE key = ? GROUP BY experiment",
    ("text",),
)
_LINK = Upsert(visitor_keys, replace=["visitor"])
_ANONYMISE = Upsert(decisions, replace=["key", "given_at", "feed_position"])


def keys_of(session: Session, *keys: str) -> set[str]:
    """These keys, and all that are linked to them."""
    return {*keys, *(other for _, other in session.lookup(LINKED, [(key,) for key in keys]))}


def link(session: Session, keys: set[str]) -> None:
    visitor = min(keys)
    session.upsert({_LINK: [(key, visitor) for key in keys]})


def unlink(session: Session, keys: set[str]) -> None:
    session.execute(delete(visitor_keys).where(visitor_keys.c.key.in_(keys)))


def count_decisions(session: Session, keys: Collection[str]) -> Counter[str]:
    """How many decisions these keys have, by the id of each experiment where they have any."""
    counts = Counter[str]()
    for id, count in session.lookup(_LOGGED, [(key,) for key in keys]):
        if id is not None:  # otherwise the experiment has been deleted
            counts[id] += count
    return counts


def anonymise(session: Session, serial: int, rows: list[DecisionRow]) -> None:
    """Take the keys and contexts off these decisions of a locked experiment, which need not be readable."""
    values = {"feed": experiments.c.feed + len(rows), "version": experiments.c.version + 1}
    extension = update(experiments).where(experiments.c.serial == serial).values(values)
    feed = session.execute(extension.returning(experiments.c.feed)).scalar()
    if feed is not None:
        for feed_position, row in enumerate(rows, feed - len(rows) + 1):
            row.feed_position = feed_position
    for row in rows:
        row.key = row.given_at = None
    session.upsert({_ANONYMISE: [astuple(row) for row in rows]})
    erasure = delete(contexts).where(
        contexts.c.experiment == serial, contexts.c.number == bindparam("erased")
    )
    session.execute(erasure, [{"erased": row.number} for row in rows])
