"""Selects, ranks and rewards that share a transaction, served with a fixed number of statements."""

from collections import defaultdict
from collections.abc import Mapping
from random import Random
from typing import TypeAlias

from pydantic_core import from_json

from polyarm.counting.state import State, no_such_experiment
from polyarm.counting.unit_of_work import Ledger
from polyarm.errors import ApiError
from polyarm.learning.context_model import personal_of
from polyarm.learning.evidence import by_kind, chances, evidence_on
from polyarm.schemas.decisions import RankRequest, RewardRequest, SelectRequest, ServingRequest, Visit
from polyarm.schemas.replies import Decision, Ranking, Receipt
from polyarm.serving.decision_cache import Recalled
from polyarm.serving.prefetch import first_questions, recall
from polyarm.serving.probabilities import bookmaker_for, odds_of
from polyarm.serving.rank import rank
from polyarm.serving.reward import reward
from polyarm.serving.select import Selector
from polyarm.serving.transaction import Transaction
from polyarm.storage import statements
from polyarm.storage.session import Question, Session

Item: TypeAlias = tuple[str, SelectRequest | RankRequest | RewardRequest]
Result: TypeAlias = Decision | Ranking | Receipt | ApiError

# A commit should not keep others waiting. Loading or weighing an arm costs a fraction of what an item does.
ARMS_LOADED_PER_COMMIT = 10_000
ARMS_WEIGHED_PER_COMMIT = 20_000
ITEMS_FORESEEN = 500  # with more, to work out the look-ups twice costs more than a round trip


def size_of(item: Item) -> int:
    """Its work, in plain items. A select among some of the arms may need probabilities of its own."""
    _, request = item
    if request.action == "reward":
        return 1
    size = 5 + len(request.eligible) // 10 if request.eligible else 1
    return size * request.count if request.action == "rank" else size


def foresee(items: list[Item], states: Mapping[str, State]) -> list[Question]:
    """The look-ups that `serve_batch` will start with, as far as the states in memory tell."""
    ids = {id for id, _ in items}
    lock = statements.about(statements.LOCK, ids)
    serials = {id: states[id].row.serial for id in ids if id in states}
    if len(serials) < len(ids) or len(items) > ITEMS_FORESEEN:
        return [lock]
    return [lock, *first_questions([(serials[id], request) for id, request in items])]


def serve_batch(items: list[Item], transaction: Transaction) -> list[Result | None]:
    """None stands for an item that must wait for another commit, as this one had enough to do."""
    ledgers = transaction.lock({id: None for id, _ in items}, enough_arms=ARMS_LOADED_PER_COMMIT)
    ledgers = {id: ledger for id, ledger in ledgers.items() if id not in transaction.postponed}
    session, random = transaction.session, transaction.random
    recalled = {id: Recalled(ledger, personal_of(session, ledger.state)) for id, ledger in ledgers.items()}
    admitted, visits, rewards = _admit(items, recalled)
    recall(session, recalled.values(), visits, rewards)
    selectors = _selectors(visits, random)

    results: list[Result | None] = []
    for (id, request), known in zip(items, admitted, strict=True):
        try:
            if known is None:
                results.append(_turned_away(id, request, transaction))
            elif request.action == "select":
                results.append(selectors[known].select(request))
            elif request.action == "reward":
                results.append(reward(known, request, random))
            else:
                results.append(rank(selectors[known], request))
        except ApiError as error:
            results.append(error.with_traceback(None))
    _attach_payloads(session, ledgers, items, results)
    for ledger in ledgers.values():
        if ledger.contexts and ledger.state.row.fitted is None:
            transaction.call_for_model(ledger)
    return results


def _admit(
    items: list[Item], recalled: dict[str, Recalled]
) -> tuple[list[Recalled | None], list[tuple[Recalled, Visit]], list[tuple[Recalled, RewardRequest]]]:
    """Each item's experiment, or None if it is not to be served now; and those that are, by kind."""
    admitted: list[Recalled | None] = []
    visits: list[tuple[Recalled, Visit]] = []
    rewards: list[tuple[Recalled, RewardRequest]] = []
    serving, allowed = recalled.copy(), ARMS_WEIGHED_PER_COMMIT
    for id, request in items:
        known = serving.get(id)
        if known is None or (request.is_public and not known.ledger.state.definition.public):
            known = None
        elif request.action == "reward":
            rewards.append((known, request))
        elif not (draws := request.count if request.action == "rank" else bool(known.personal)):
            visits.append((known, request))  # it shares its odds with others
        elif allowed > 0:
            allowed -= draws * len(known.ledger.state.arms)
            visits.append((known, request))
        else:  # the experiment's later items wait too, to stay in order
            del serving[id]
            known = None
        admitted.append(known)
    return admitted, visits, rewards


def _turned_away(id: str, request: ServingRequest, transaction: Transaction) -> ApiError | None:
    ledger = transaction.ledgers.get(id)
    if id in transaction.postponed:
        return None
    if request.is_public and not (ledger and ledger.state.definition.public):
        return no_such_experiment(id)
    return None if ledger else transaction.refusal(id)


def _selectors(visits: list[tuple[Recalled, Visit]], random: Random) -> dict[Recalled, Selector]:
    """With the usual odds worked out for many experiments at once."""
    by_experiment = defaultdict(list)
    for known, visit in visits:
        by_experiment[known].append(visit)
    selectors, usual = {}, {}
    for known, own in by_experiment.items():
        state, now = known.ledger.state, known.ledger.now
        bookmaker = bookmaker_for(state, now, known.personal, own)
        selectors[known] = Selector(known, bookmaker, random)
        if own[0].eligible is None and not known.personal:
            usual[state] = bookmaker
    for alike in by_kind(usual):
        probabilities = chances(alike[0], evidence_on(alike, now), alike[0].candidates)
        for state, odds in zip(alike, odds_of(probabilities), strict=True):
            usual[state].usual = odds
    return selectors


def _attach_payloads(
    session: Session, ledgers: dict[str, Ledger], items: list[Item], results: list[Result | None]
) -> None:
    if not (with_payloads := {id for id, ledger in ledgers.items() if ledger.state.has_payloads}):
        return
    wanted: dict[tuple[int, int], list[Decision]] = {}
    for (id, _), result in zip(items, results, strict=True):
        if id in with_payloads and isinstance(result, Decision | Ranking):
            state = ledgers[id].state
            for decision in result.decisions if isinstance(result, Ranking) else [result]:
                if state.arms[arm := state.numbers[decision.arm]].has_payload:
                    wanted.setdefault((state.row.serial, arm), []).append(decision)
    for place, text in statements.load_payloads(session, list(wanted)).items():
        payload = from_json(text)
        for decision in wanted[place]:
            decision.payload = payload
