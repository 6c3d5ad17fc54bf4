"""Loading the decisions that a batch's requests name, and those that their rewards may be credited to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic_core import from_json

from polyarm.schemas.decisions import RewardRequest, Visit
from polyarm.serving.decision_cache import DecisionCache
from polyarm.storage import excluded_keys, visitors
from polyarm.storage.rows import DecisionRow, number_in
from polyarm.storage.session import Query, Row, Session
from polyarm.storage.statements import BY_KEY, BY_NUMBER, NEWEST_PENDING


class FirstQueries(NamedTuple):
    """The queries that are enough for most batches."""

    links: Query  # the other keys of each key's visitor
    by_number: Query
    by_key: Query


def first_queries(requests: Sequence[tuple[int, Visit | RewardRequest]]) -> FirstQueries:
    """Each request comes with its experiment's serial."""
    numbered = {
        (serial, number_in(request.decision_id))
        for serial, request in requests
        if request.action == "reward" and request.decision_id
    }
    keyed = {(serial, request.key) for serial, request in requests if request.key}
    keys = {(key,) for _, key in keyed}
    return FirstQueries(
        Query(visitors.LINKED, sorted(keys)), Query(BY_NUMBER, sorted(numbered)), Query(BY_KEY, sorted(keyed))
    )


def fill_caches(
    session: Session,
    caches: Iterable[DecisionCache],
    visits: list[tuple[DecisionCache, Visit]],
    rewards: list[tuple[DecisionCache, RewardRequest]],
) -> None:
    """Aliases, rewards by arm, credits and excluded keys each take a query more than the first ones."""
    by_serial = {cache.state.row.serial: cache for cache in caches}
    credited: set[tuple[int, int]] = set()

    def add(rows: list[Row]) -> None:
        for row in rows:
            decision = DecisionRow(*row)
            cache = by_serial[decision.experiment]
            if decision.number > cache.state.retention.trimmed:  # the others only wait to be erased
                cache.add(decision)
                if decision.credits_to:
                    credited.update(
                        (decision.experiment, number) for number in from_json(decision.credits_to)
                    )

    queries = first_queries([(cache.state.row.serial, request) for cache, request in visits + rewards])
    links, by_number, by_key = session.lookup_together(*queries)
    if links:
        by_key += _follow_links(session, by_serial.values(), links, queries.by_key.wanted)
    add(by_number)
    for cache in by_serial.values():
        cache.by_id = {decision.id: decision for decision in cache.by_number.values()}
    add(by_key)
    add(session.lookup(NEWEST_PENDING, _wanted_by_arm(rewards)))
    missing = [(serial, number) for serial, number in credited if number not in by_serial[serial].by_number]
    add(session.lookup(BY_NUMBER, missing))
    for serial, cache in by_serial.items():
        if cache.state.exclusions and any(rule.has_keys for rule in cache.state.exclusions):
            keys = {visit.key for own, visit in visits if own is cache and visit.key}
            cache.named_by = excluded_keys.exclusions_naming(session, serial, keys)


def _follow_links(
    session: Session, caches: Iterable[DecisionCache], links: list[Row], keyed: Sequence[Row]
) -> list[Row]:
    """Tell the caches which keys are one visitor, and load the decisions of the visitors' other keys."""
    linked = defaultdict(list)
    for key, other in links:
        linked[key].append(other)
    visitor_of = {key: min(keys) for keys in linked.values() for key in keys}
    for cache in caches:
        cache.visitors = visitor_of
    others = {(serial, other) for serial, key in keyed for other in linked.get(key, ())} - set(keyed)
    return session.lookup(BY_KEY, sorted(others))


def _wanted_by_arm(rewards: list[tuple[DecisionCache, RewardRequest]]) -> list[Row]:
    """The serial, the arm, and how many of its newest pending decisions the rewards by arm may need."""
    counts = Counter(
        (cache, cache.state.numbers.get(request.arm))
        for cache, request in rewards
        if request.arm and not request.key
    )
    wanted: list[Row] = []
    for (cache, arm), count in counts.items():
        if arm is not None:
            # Rewards by id or key may settle some of the newest first, so as many more are fetched.
            named = sum(decision.arm == arm for decision in cache.by_number.values())
            wanted.append((cache.state.row.serial, arm, count + named))
    return wanted
