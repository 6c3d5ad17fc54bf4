"""The statements that store, find and forget the keys that exclusions name."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import delete, select

from polyarm.storage import visitors
from polyarm.storage.session import Lookup, Session, Upsert
from polyarm.storage.tables import excluded_keys

_ADD = Upsert(excluded_keys)
_NAMING = Lookup(
    "SELECT key, exclusion FROM excluded_keys WHERE experiment = ? AND key = ?", ("bigint", "text")
)
_EXPERIMENTS = Lookup(
    "SELECT id FROM excluded_keys JOIN experiments ON serial = experiment WHERE key = ? AND id IS NOT NULL",
    ("text",),
)


def add(session: Session, serial: int, exclusion: int, keys: Collection[str]) -> None:
    session.upsert({_ADD: [(serial, key, exclusion) for key in set(keys)]})


def remove(session: Session, serial: int, exclusion: int) -> None:
    own = excluded_keys.c.experiment == serial, excluded_keys.c.exclusion == exclusion
    session.execute(delete(excluded_keys).where(*own))


def forget(session: Session, keys: Collection[str]) -> None:
    session.execute(delete(excluded_keys).where(excluded_keys.c.key.in_(keys)))


def by_exclusion(session: Session, serial: int) -> dict[int, list[str]]:
    """The keys of each of an experiment's exclusions, as they were given."""
    query = select(*excluded_keys.c["exclusion", "key"]).where(excluded_keys.c.experiment == serial)
    keys = defaultdict(list)
    for exclusion, key in sorted(map(tuple, session.execute(query))):
        keys[exclusion].append(key)
    return keys


def exclusions_naming(session: Session, serial: int, keys: Collection[str]) -> dict[str, set[int]]:
    """For each of these keys, the exclusions that name it or one of its aliases."""
    links = [*session.lookup(visitors.LINKED, [(key,) for key in keys]), *((key, key) for key in keys)]
    naming = defaultdict(set)
    for key, exclusion in session.lookup(_NAMING, list({(serial, other) for _, other in links})):
        naming[key].add(exclusion)
    found: dict[str, set[int]] = defaultdict(set)
    for key, other in links:
        if other in naming:
            found[key] |= naming[other]
    return found


def experiments_naming(session: Session, keys: Collection[str]) -> set[str]:
    """The ids of the experiments that have an exclusion with one of these keys."""
    return {id for (id,) in session.lookup(_EXPERIMENTS, [(key,) for key in keys])}
