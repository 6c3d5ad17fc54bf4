"""Selects and rewards that share a transaction, served with a fixed number of statements."""

from collections import Counter
from collections.abc import Iterable
from random import Random
from typing import TypeAlias

from pydantic_core import from_json

from polyarm.engine.decisions.recalled import Recalled
from polyarm.engine.decisions.reward import reward
from polyarm.engine.decisions.select import Selector, odds_of
from polyarm.engine.ledger import Ledger
from polyarm.engine.transaction import Transaction
from polyarm.engine.weighing import by_kind, chances, evidence_on
from polyarm.errors import ApiError
from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.schemas.replies import Decision, Receipt
from polyarm.storage import aliases, statements
from polyarm.storage.rows import number_in
from polyarm.storage.session import Lookup, Row, Session

Item: TypeAlias = tuple[str, SelectRequest | RewardRequest]
Result: TypeAlias = Decision | Receipt | ApiError

# Loading an arm costs a fraction of what an item does, and a commit should not keep others waiting.
ARMS_LOADED_PER_COMMIT = 10_000


def size_of(item: Item) -> int:
    """Its work, in plain items. A select among some of the arms may need probabilities of its own."""
    _, request = item
    if request.action == "select" and request.eligible:
        return 5 + len(request.eligible) // 10
    return 1


def serve_batch(items: list[Item], transaction: Transaction) -> list[Result | None]:
    """None stands for an item that must wait for another commit, as this one had enough to load."""
    ledgers = transaction.lock({id: None for id, _ in items}, enough_arms=ARMS_LOADED_PER_COMMIT)
    ledgers = {id: ledger for id, ledger in ledgers.items() if id not in transaction.postponed}
    session, random = transaction.session, transaction.random
    linked = aliases.linked(session, {request.key for id, request in items if request.key and id in ledgers})
    visitors = {key: min(keys) for keys in linked.values() for key in keys}
    recalled = {id: Recalled(ledger, visitors) for id, ledger in ledgers.items()}
    selects: list[tuple[Recalled, SelectRequest]] = []
    rewards: list[tuple[Recalled, RewardRequest]] = []
    for id, request in items:
        if id in recalled:
            if request.action == "select":
                selects.append((recalled[id], request))
            else:
                rewards.append((recalled[id], request))
    _recall(session, recalled.values(), linked, selects, rewards)
    selectors = _selectors(selects, random)

    results: list[Result | None] = []
    for id, request in items:
        if not (known := recalled.get(id)):
            results.append(None if id in transaction.postponed else transaction.refusal(id))
            continue
        try:
            results.append(
                selectors[known].select(request)
                if request.action == "select"
                else reward(known, request, random)
            )
        except ApiError as error:
            results.append(error.with_traceback(None))
    _attach_payloads(session, ledgers, items, results)
    return results


def _recall(
    session: Session,
    recalled: Iterable[Recalled],
    linked: dict[str, list[str]],
    selects: list[tuple[Recalled, SelectRequest]],
    rewards: list[tuple[Recalled, RewardRequest]],
) -> None:
    """Load the decisions that the requests name, and those that their rewards may be credited to."""
    by_serial = {known.serial: known for known in recalled}
    credited: set[Row] = set()

    def load(query: Lookup, wanted: Iterable[Row]) -> None:
        for decision in statements.load_decisions(session, query, sorted(wanted)):
            by_serial[decision.experiment].learn(decision)
            if decision.credits_to:
                credited.update((decision.experiment, number) for number in from_json(decision.credits_to))

    load(
        statements.BY_NUMBER,
        {(known.serial, number_in(request.decision_id)) for known, request in rewards if request.decision_id},
    )
    keyed = {(known.serial, request.key) for known, request in selects + rewards if request.key}
    load(statements.BY_KEY, {(serial, each) for serial, key in keyed for each in linked.get(key, [key])})
    arms = Counter(
        (known, known.ledger.state.numbers.get(request.arm)) for known, request in rewards if request.arm
    )
    # Rewards by id or key may settle some of an arm's newest decisions first, so fetch that many more.
    load(
        statements.NEWEST_PENDING,
        [
            (known.serial, arm, count + sum(decision.arm == arm for decision in known.by_number.values()))
            for (known, arm), count in arms.items()
            if arm is not None
        ],
    )
    load(
        statements.BY_NUMBER, [(serial, n) for serial, n in credited if n not in by_serial[serial].by_number]
    )


def _selectors(selects: list[tuple[Recalled, SelectRequest]], random: Random) -> dict[Recalled, Selector]:
    """With the usual odds worked out for many experiments at once."""
    selectors = {known: Selector(known, random) for known in {known for known, _ in selects}}
    usual = {known.ledger.state: known for known, request in selects if request.eligible is None}
    for alike in by_kind(usual):
        first = alike[0]
        evidence = evidence_on(alike, usual[first].ledger.now)
        for state, odds in zip(alike, odds_of(chances(first, evidence, first.candidates)), strict=True):
            selectors[usual[state]].usual_odds = odds
    return selectors


def _attach_payloads(
    session: Session, ledgers: dict[str, Ledger], items: list[Item], results: list[Result | None]
) -> None:
    wanted: dict[tuple[int, int], list[Decision]] = {}
    for (id, _), result in zip(items, results, strict=True):
        if type(result) is Decision:
            state = ledgers[id].state
            if state.arms[arm := state.numbers[result.arm]].has_payload:
                wanted.setdefault((state.row.serial, arm), []).append(result)
    for place, text in statements.load_payloads(session, list(wanted)).items():
        payload = from_json(text)
        for decision in wanted[place]:
            decision.payload = payload
