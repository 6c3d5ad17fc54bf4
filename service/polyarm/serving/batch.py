"""Selects, ranks and rewards that share a transaction, served with a fixed number of statements."""

from collections import defaultdict
from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from polyarm.counting.state import ExperimentState, no_such_experiment
from polyarm.errors import ApiError
from polyarm.learning.context_model import context_model_of
from polyarm.learning.evidence import by_shape, evidence_on, probabilities_of
from polyarm.schemas.decisions import RankRequest, RewardRequest, SelectRequest, Visit
from polyarm.schemas.replies import Decision, Ranking, Receipt
from polyarm.serving.decision_cache import DecisionCache
from polyarm.serving.loading import fill_caches, first_queries
from polyarm.serving.payloads import attach_payloads
from polyarm.serving.probabilities import distributions_of, probabilities_for
from polyarm.serving.rank import rank
from polyarm.serving.reward import reward
from polyarm.serving.select import Selector
from polyarm.serving.transaction import Transaction
from polyarm.storage import statements
from polyarm.storage.session import Query

type Item = tuple[str, SelectRequest | RankRequest | RewardRequest]  # with its experiment's id
type Result = Decision | Ranking | Receipt | ApiError

# A commit should not keep others waiting. An arm costs a fraction of an item to load, or to work out a
# probability for.
ARMS_LOADED_PER_COMMIT = 10_000
PROBABILITIES_PER_COMMIT = 20_000
ITEMS_PREFETCHED = 500  # with more, working out their queries twice costs more than a round trip


class _Admitted(NamedTuple):
    caches: list[DecisionCache | None]  # each item's, or None if the item is not to be served in this commit
    visits: list[tuple[DecisionCache, Visit]]
    rewards: list[tuple[DecisionCache, RewardRequest]]


def size_of(item: Item) -> int:
    """An item's work, in plain selects. A select among some of the arms may need probabilities of its own."""
    _, request = item
    if request.action == "reward":
        return 1
    size = 5 + len(request.eligible) // 10 if request.eligible else 1
    return size * request.count if request.action == "rank" else size


def prefetch(items: list[Item], states: Mapping[str, ExperimentState]) -> list[Query]:
    """The queries that `serve_batch` will start with, as far as the states in memory tell."""
    ids = {id for id, _ in items}
    lock = statements.by_id(statements.LOCK, ids)
    serials = {id: states[id].row.serial for id in ids if id in states}
    if len(serials) < len(ids) or len(items) > ITEMS_PREFETCHED:
        return [lock]
    return [lock, *first_queries([(serials[id], request) for id, request in items])]


def serve_batch(items: list[Item], transaction: Transaction) -> list[Result | None]:
    """Serve items in order.

    A result of None means that this commit had enough to do, and the item must wait.
    """
    units = transaction.lock({id: None for id, _ in items}, enough_arms=ARMS_LOADED_PER_COMMIT)
    units = {id: unit for id, unit in units.items() if id not in transaction.postponed}
    session, random = transaction.session, transaction.random
    caches = {id: DecisionCache(unit, context_model_of(session, unit.state)) for id, unit in units.items()}
    admitted = _admit(items, caches)
    fill_caches(session, caches.values(), admitted.visits, admitted.rewards)
    selectors = _selectors(admitted.visits, random)

    results: list[Result | None] = []
    for (id, request), cache in zip(items, admitted.caches, strict=True):
        try:
            if cache is None:
                results.append(_turned_away(id, request.is_public, transaction))
            elif request.action == "select":
                results.append(selectors[cache].select(request))
            elif request.action == "reward":
                results.append(reward(cache, request, random))
            else:
                results.append(rank(selectors[cache], request))
        except ApiError as error:
            results.append(error.with_traceback(None))
    if any(unit.state.has_payloads for unit in units.values()):
        attach_payloads(
            session,
            [
                (cache.state, request, result)
                for (_, request), cache, result in zip(items, admitted.caches, results, strict=True)
                if cache
            ],
        )
    for unit in units.values():
        if unit.contexts and not unit.state.row.uses_context:
            unit.use_context()
    return results


def _admit(items: list[Item], caches: dict[str, DecisionCache]) -> _Admitted:
    """Decide which items this commit serves.

    A commit has a budget of probabilities. When that is spent, each experiment may still use an equal share.
    """
    of_items, visits, rewards = admitted = _Admitted([], [], [])
    serving, probabilities_left = caches.copy(), PROBABILITIES_PER_COMMIT
    share_left = dict.fromkeys(caches, PROBABILITIES_PER_COMMIT // max(len(caches), 1))
    for id, request in items:
        cache = serving.get(id)
        if cache is None or (request.is_public and not cache.state.definition.public):
            cache = None
        elif request.action == "reward":
            rewards.append((cache, request))
        elif request.action == "select" and cache.model is None:
            visits.append((cache, request))  # it shares its probabilities with other selects
        else:
            probabilities = (request.count if request.action == "rank" else 1) * len(cache.state.arms)
            share_left[id] -= probabilities
            if probabilities_left > 0 or share_left[id] >= 0:
                probabilities_left -= probabilities
                visits.append((cache, request))
            else:  # the experiment's later items wait too, to stay in order
                del serving[id]
                cache = None
        of_items.append(cache)
    return admitted


def _turned_away(id: str, is_public: bool, transaction: Transaction) -> ApiError | None:
    """The refusal of an item that was not admitted, or None if it only has to wait."""
    unit = transaction.units.get(id)
    if id in transaction.postponed:
        return None
    if is_public and not (unit and unit.state.definition.public):
        return no_such_experiment(id)
    return None if unit else transaction.refusal(id)


def _selectors(visits: list[tuple[DecisionCache, Visit]], random: Random) -> dict[DecisionCache, Selector]:
    """A selector for each experiment. The usual probabilities are worked out for many of them at once."""
    by_experiment = defaultdict(list)
    for cache, visit in visits:
        by_experiment[cache].append(visit)
    selectors, usual = {}, {}
    for cache, own in by_experiment.items():
        now = cache.unit.now
        probabilities = probabilities_for(cache.state, now, cache.model, own)
        selectors[cache] = Selector(cache, probabilities, random)
        if own[0].eligible is None and cache.model is None:
            usual[cache.state] = probabilities
    for alike in by_shape(usual):
        stacked = probabilities_of(alike[0], evidence_on(alike, now), alike[0].candidates)
        for state, distribution in zip(alike, distributions_of(stacked), strict=True):
            usual[state].usual = distribution
    return selectors
