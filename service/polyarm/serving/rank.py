"""The rules of rank. The first position is a select, and each lower one is drawn from the arms left."""

from collections.abc import Sequence

from pydantic_core import to_json

from polyarm.counting import offer as choices
from polyarm.schemas.decisions import RankRequest
from polyarm.schemas.replies import RankedDecision, Ranking
from polyarm.serving import returning
from polyarm.serving.select import Selector, eligible_arms, no_arm_left, offer_for
from polyarm.storage.rows import DecisionRow


def rank(selector: Selector, request: RankRequest) -> Ranking:
    recalled, state = selector.recalled, selector.recalled.ledger.state
    if not (arms := eligible_arms(state, request)):
        raise no_arm_left(None)
    # A select is refused if it leaves out an arm that an operator has pinned. A list just does without.
    lacks_pin = state.life.ended_at is None and state.candidates[0] not in arms
    first, repeated = selector.choose(
        request, arms if lacks_pin else offer_for(state, request, selector.bookmaker)
    )
    if not repeated:
        first.position = 1
    holder = None if repeated else first.number
    listed, count = [(first, repeated)], min(request.count, len(arms))
    left = [arm for arm in arms if arm != first.arm]
    kept = _kept(recalled.ranked_for(request.key), left, count)
    logged = None if arms is state.active else to_json(arms).decode()
    for position in range(2, count + 1):
        if not (decision := kept.get(position)):
            decision = selector.draw(request, tuple(left), logged, choices.below(first.choices, position))
            decision.position = position
            selector.keep_context(request, decision, holder)
            holder = holder or decision.number
            recalled.learn(decision)
            left.remove(decision.arm)
        listed.append((decision, position in kept))

    for decision, repeated in listed:  # a reward by key and arm must find the one that was shown last
        if repeated and decision is not returning.last_given(recalled.of_arm(request.key, decision.arm)):
            recalled.ledger.give_again(decision, decision.credits_to)
    return Ranking(
        [
            RankedDecision(
                decision.id, state.arms[decision.arm].name, None, decision.probability, repeated, position
            )
            for position, (decision, repeated) in enumerate(listed, 1)
        ]
    )


def _kept(earlier: Sequence[DecisionRow], left: list[int], count: int) -> dict[int, DecisionRow]:
    """The visitor's earlier decisions that can keep their positions. Their arms are taken out of `left`."""
    kept: dict[int, DecisionRow] = {}
    for decision in earlier:
        position = decision.position or 1
        if position <= count and position not in kept and decision.arm in left:
            kept[position] = decision
            left.remove(decision.arm)
    return kept
