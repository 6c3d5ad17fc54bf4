"""The rules of rank.

The first position is a select, and each lower one is drawn from the arms that are left.
"""

from collections import Counter
from collections.abc import Sequence

from pydantic_core import to_json

from polyarm import limits
from polyarm.counting.offer import UNKNOWN, Reason, decode
from polyarm.errors import ApiError
from polyarm.schemas.decisions import RankRequest
from polyarm.schemas.replies import RankedDecision, Ranking
from polyarm.serving import returning
from polyarm.serving.select import Selector, arms_to_draw, eligible_arms, no_arm_left
from polyarm.storage import statements
from polyarm.storage.rows import DecisionRow
from polyarm.storage.session import Session


def rank(selector: Selector, request: RankRequest) -> Ranking:
    cache, state = selector.cache, selector.cache.state
    if not (arms := eligible_arms(state, request)):
        raise no_arm_left(None)
    # A select is refused if it leaves out an arm that an operator has pinned. A list just does without it.
    is_pinned_by_operator = state.definition.pinned_arm is not None and state.ended_at is None
    lacks_pin = is_pinned_by_operator and state.candidates[0] not in arms
    first_arms = arms if lacks_pin else arms_to_draw(state, request, selector.probabilities)
    last_number = state.row.decisions
    first, first_is_repeated = selector.choose(request, first_arms)
    if first_is_new := first.number > last_number:
        first.position = 1

    listed = [(first, first_is_repeated), *_lower_positions(selector, request, arms, first, first_is_new)]
    if len(listed) > 1:
        state.row.ranked = True
    ranked = []
    for position, (decision, repeated) in enumerate(listed, 1):
        # A reward by key and arm must find the decision that was shown last.
        if repeated and decision is not returning.last_given(cache.of_arm(request.key, decision.arm)):
            cache.unit.give_again(decision, decision.credits_to)
        name = state.arms[decision.arm].name
        ranked.append(RankedDecision(decision.id, name, None, decision.probability, repeated, position))
    return Ranking(ranked)


def check_reply_size(session: Session, counts: Counter[str]) -> None:
    """Refuse lists whose payloads could make too large a reply. `counts` has each experiment's positions."""
    sizes = session.lookup(*statements.by_id(statements.LARGEST_PAYLOAD, counts))
    if sum(counts[id] * (size or 0) for id, size in sizes) > limits.REPLY_PAYLOADS:
        raise ApiError(
            "too_large",
            f"The reply could hold more than {limits.REPLY_PAYLOADS:,} characters of payloads. "
            f"Nothing changed; a batch whose counts add up to {limits.BATCH_ITEMS:,} or less always fits.",
        )


def _lower_positions(
    selector: Selector,
    request: RankRequest,
    arms: tuple[int, ...],
    first: DecisionRow,
    first_is_new: bool,
) -> list[tuple[DecisionRow, bool]]:
    """The decision in each position below the first, and whether it had been made before."""
    cache, count = selector.cache, min(request.count, len(arms))
    left = [arm for arm in arms if arm != first.arm]
    kept = _keep_positions(returning.judged(cache.state, cache.ranked_for(request.key)), left, count)
    eligible = None if arms is cache.state.active else to_json(arms).decode()
    offer = decode(first.offer)
    if offer.reason is Reason.PAIRED:  # a pair tells of the first position alone
        offer = UNKNOWN
    context_holder = first.number if first_is_new else None

    listed = []
    for position in range(2, count + 1):
        if (decision := kept.get(position)) is None:
            decision = selector.draw(request, tuple(left), eligible, offer.at(position))
            decision.position = position
            if request.context:
                selector.keep_context(request, decision, context_holder)
            context_holder = context_holder or decision.number
            cache.add(decision)
            left.remove(decision.arm)
        listed.append((decision, position in kept))
    return listed


def _keep_positions(earlier: Sequence[DecisionRow], left: list[int], count: int) -> dict[int, DecisionRow]:
    """The visitor's earlier decisions that can keep their positions. Their arms are taken out of `left`."""
    kept: dict[int, DecisionRow] = {}
    for decision in earlier:
        position = decision.position or 1
        if position <= count and position not in kept and decision.arm in left:
            kept[position] = decision
            left.remove(decision.arm)
    return kept
