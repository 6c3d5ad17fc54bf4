"""Going through a log for the decisions that exclusions cover. This runs in a process of the scanner."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from pydantic_core import from_json

from polyarm import limits
from polyarm.counting.exclusions import Rule, excluded_by
from polyarm.counting.state import find_state
from polyarm.experiments.exclusions import describe, rule_for
from polyarm.experiments.revising import Editor
from polyarm.schemas.exclusions import NewExclusion
from polyarm.schemas.replies import Exclusion
from polyarm.storage import excluded_keys, scans, visitors
from polyarm.storage.database import Database
from polyarm.storage.session import Session

_NO_ID = 0  # of an exclusion that is only being tried


def out_of_line(database: Database, serial: int, rules: list[Rule], numbers: range) -> list[int]:
    """Those of these decisions whose `excluded_by` does not yet follow the exclusions."""
    with database.reading() as session:
        named_by = _with_aliases(session, excluded_keys.by_exclusion(session, serial))
    return sorted(
        number
        for some in scans.newest_first(numbers)
        for number, context, key, decided_at, stored in _read(database, serial, rules, some)
        if excluded_by(rules, named_by.get(key, ()), context, decided_at, stored) != stored
    )


def try_adding(database: Database, id: str, new: NewExclusion, editor: Editor) -> Exclusion:
    """Count the decisions that an exclusion would cover."""
    rule, keys = rule_for(new, _NO_ID), sorted(set(new.keys or ()))
    with database.reading() as session:
        state = find_state(session, id)
        editor.check(state.revision)
        serial, named_by = state.row.serial, _with_aliases(session, {_NO_ID: keys})
        numbers = scans.made_between(session, serial, state.logged, rule.since, rule.until)

    reply, deadline = describe(state, rule, keys), time.monotonic() + limits.SCAN_SECONDS
    reply.id = None
    for some in scans.newest_first(numbers):
        if time.monotonic() > deadline:
            part = f"Only the newest {numbers.stop - some.stop:,} of {len(numbers):,} decisions were counted."
            reply.note = f"{part} {reply.note}" if reply.note else part
            break
        for _, context, key, decided_at, _ in _read(database, serial, [rule], some):
            reply.decisions += rule.covers(named_by.get(key, ()), context, decided_at)
    return reply


def _read(
    database: Database, serial: int, rules: list[Rule], numbers: range
) -> Iterator[tuple[int, dict[str, object], str, int, str | None]]:
    """Each decision's number, context, key, time and `excluded_by`."""
    columns = "number", "key", "decided_at", "excluded_by"
    lookup = scans.lookup_for(columns, with_context=any(rule.context for rule in rules))
    with database.reading() as session:
        rows = scans.read(session, lookup, serial, numbers)
    for context, number, key, decided_at, stored in rows:
        yield number, from_json(context) if context else {}, key, decided_at, stored


def _with_aliases(session: Session, keys: Mapping[int, list[str]]) -> dict[str, set[int]]:
    """From each exclusion's keys to the exclusions that name each key's visitor."""
    named_by = defaultdict(set)
    for exclusion, own in keys.items():
        for key in visitors.keys_of(session, *own):
            named_by[key].add(exclusion)
    return named_by
