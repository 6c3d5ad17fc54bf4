"""Selects and rewards that share a transaction, served with a fixed number of statements."""

from collections import Counter
from typing import TypeAlias

from pydantic_core import from_json

from polyarm.engine.decisions.desk import Desk, lotteries
from polyarm.engine.state import by_kind, chances, evidence_on
from polyarm.engine.transaction import Transaction
from polyarm.errors import ApiError
from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.schemas.replies import Decision, Receipt
from polyarm.storage import statements
from polyarm.storage.rows import number_in
from polyarm.storage.session import Lookup, Row, Session

Item: TypeAlias = tuple[str, SelectRequest | RewardRequest]
Result: TypeAlias = Decision | Receipt | ApiError

# Loading an arm costs a fraction of what an item does, and a commit should not keep others waiting.
ARMS_LOADED_PER_COMMIT = 10_000


def size_of(item: Item) -> int:
    """Its work, in plain items. A select among some of the arms may need probabilities of its own."""
    _, request = item
    if isinstance(request, SelectRequest) and request.eligible:
        return 5 + len(request.eligible) // 10
    return 1


def serve_batch(items: list[Item], transaction: Transaction) -> list[Result | None]:
    """None stands for an item that must wait for another commit, as this one had enough to load."""
    ledgers = transaction.lock({id: None for id, _ in items}, enough_arms=ARMS_LOADED_PER_COMMIT)
    desks = {id: Desk(ledger, transaction.random) for id, ledger in ledgers.items()}
    selects: list[tuple[Desk, SelectRequest]] = []
    rewards: list[tuple[Desk, RewardRequest]] = []
    for id, request in items:
        if id in desks:
            if isinstance(request, SelectRequest):
                selects.append((desks[id], request))
            else:
                rewards.append((desks[id], request))
    _load_decisions(transaction.session, desks, selects, rewards)
    _prepare_lotteries({desk for desk, request in selects if request.eligible is None})

    results: list[Result | None] = []
    for id, request in items:
        if not (desk := desks.get(id)):
            results.append(None if id in transaction.postponed else transaction.refusal(id))
            continue
        try:
            results.append(
                desk.select(request) if isinstance(request, SelectRequest) else desk.reward(request)
            )
        except ApiError as error:
            results.append(error.with_traceback(None))
    _attach_payloads(transaction.session, desks, items, results)
    return results


def _load_decisions(
    session: Session,
    desks: dict[str, Desk],
    selects: list[tuple[Desk, SelectRequest]],
    rewards: list[tuple[Desk, RewardRequest]],
) -> None:
    by_serial = {desk.state.row.serial: desk for desk in desks.values()}

    def load(query: Lookup, wanted: list[Row]) -> None:
        for decision in statements.load_decisions(session, query, wanted):
            by_serial[decision.experiment].learn(decision)

    ids = {
        (desk.state.row.serial, number_in(request.decision_id))
        for desk, request in rewards
        if request.decision_id
    }
    load(statements.BY_NUMBER, sorted(ids))
    keys = {(desk.state.row.serial, request.key) for desk, request in selects + rewards if request.key}
    load(statements.BY_KEY, sorted(keys))
    arms = Counter((desk, desk.state.positions.get(request.arm)) for desk, request in rewards if request.arm)
    # Rewards by id or key may settle some of an arm's newest decisions first, so fetch that many more.
    load(
        statements.NEWEST_PENDING,
        [
            (desk.state.row.serial, arm, count + len(desk.pending[arm]))
            for (desk, arm), count in arms.items()
            if arm is not None
        ],
    )


def _prepare_lotteries(desks: set[Desk]) -> None:
    desk_of = {desk.state: desk for desk in desks}
    for alike in by_kind(desk_of):
        first = alike[0]
        evidence = evidence_on(alike, desk_of[first].ledger.now)
        for state, lottery in zip(alike, lotteries(chances(first, evidence, first.candidates)), strict=True):
            desk_of[state].lotteries[state.candidates] = lottery


def _attach_payloads(
    session: Session, desks: dict[str, Desk], items: list[Item], results: list[Result | None]
) -> None:
    wanted: dict[tuple[int, int], list[Decision]] = {}
    for (id, _), result in zip(items, results, strict=True):
        if type(result) is Decision:
            state = desks[id].state
            if state.arms[arm := state.positions[result.arm]].has_payload:
                wanted.setdefault((state.row.serial, arm), []).append(result)
    for place, text in statements.load_payloads(session, list(wanted)).items():
        payload = from_json(text)
        for decision in wanted[place]:
            decision.payload = payload
