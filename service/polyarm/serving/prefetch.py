"""Loading the decisions that a batch's requests name, and those that their rewards may be credited to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pydantic_core import from_json

from polyarm.schemas.decisions import RewardRequest, Visit
from polyarm.serving.decision_cache import Recalled
from polyarm.storage import aliases
from polyarm.storage.rows import DecisionRow, number_in
from polyarm.storage.session import Question, Row, Session
from polyarm.storage.statements import BY_KEY, BY_NUMBER, NEWEST_PENDING


def first_questions(requests: Sequence[tuple[int, Visit | RewardRequest]]) -> list[Question]:
    """Each request comes with its experiment's serial. Asks for aliases, and decisions by number and key."""
    numbered = {
        (serial, number_in(request.decision_id))
        for serial, request in requests
        if request.action == "reward" and request.decision_id
    }
    keyed = {(serial, request.key) for serial, request in requests if request.key}
    keys = {(key,) for _, key in keyed}
    return [(aliases.LINKED, sorted(keys)), (BY_NUMBER, sorted(numbered)), (BY_KEY, sorted(keyed))]


def recall(
    session: Session,
    recalled: Iterable[Recalled],
    visits: list[tuple[Recalled, Visit]],
    rewards: list[tuple[Recalled, RewardRequest]],
) -> None:
    """The first questions do for most batches. Aliases, rewards by arm and credits each ask more."""
    by_serial = {known.serial: known for known in recalled}
    credited: set[Row] = set()

    def learn(rows: list[Row]) -> None:
        for row in rows:
            decision = DecisionRow(*row)
            known = by_serial[decision.experiment]
            if decision.number > known.trimmed:  # the others only wait to be erased
                known.learn(decision)
                if decision.credits_to:
                    credited.update((known.serial, number) for number in from_json(decision.credits_to))

    questions = first_questions([(known.serial, request) for known, request in visits + rewards])
    links, by_number, by_key = session.lookup_together(*questions)
    if links:
        _, _, (_, keyed) = questions
        linked = defaultdict(list)
        for key, other in links:
            linked[key].append(other)
        visitors = {key: min(keys) for keys in linked.values() for key in keys}
        for known in by_serial.values():
            known.visitors = visitors
        others = {(serial, other) for serial, key in keyed for other in linked.get(key, ())} - set(keyed)
        by_key += session.lookup(BY_KEY, sorted(others))
    learn(by_number + by_key)
    learn(session.lookup(NEWEST_PENDING, _wanted_by_arm(rewards)))
    learn(
        session.lookup(
            BY_NUMBER, [(serial, n) for serial, n in credited if n not in by_serial[serial].by_number]
        )
    )


def _wanted_by_arm(rewards: list[tuple[Recalled, RewardRequest]]) -> list[Row]:
    """Rewards by id or key may settle some of an arm's newest decisions first, so fetch that many more."""
    arms = Counter(
        (known, known.ledger.state.numbers.get(request.arm))
        for known, request in rewards
        if request.arm and not request.key
    )
    return [
        (known.serial, arm, count + sum(decision.arm == arm for decision in known.by_number.values()))
        for (known, arm), count in arms.items()
        if arm is not None
    ]
