"""The restricted endpoints that are called instead of the usual ones when a request has a public key.

Anyone can read a public key from a page, so these reveal no probabilities, statistics or rewards. A route
that is not in `PUBLIC_ENDPOINTS` is closed to public keys.
"""

from polyarm import limits
from polyarm.api.fast_path import AsyncFunction
from polyarm.api.routes import decisions, openfeature
from polyarm.engine import Engine
from polyarm.errors import ApiError
from polyarm.schemas.ofrep import BulkEvaluationRequest, Evaluated, EvaluationRequest, Flags
from polyarm.schemas.public import PublicFlagSelect, PublicRank, PublicReceipt, PublicReward, PublicSelect
from polyarm.schemas.replies import Decision, Ranking

# These replace the usual details of two errors, which quote what the decision has earned.
_PUBLIC_DETAILS = {
    "reward_conflict": 'This decision already holds another value; give each click an "event" of its own.',
    "reward_out_of_range": "This reward would take its decision's total outside the experiment's range.",
}


async def select(engine: Engine, id: str, body: PublicSelect) -> Decision:
    decision = await decisions.select(engine, id, body)
    decision.probability = None
    return decision


async def rank(engine: Engine, id: str, body: PublicRank) -> Ranking:
    ranking = await decisions.rank(engine, id, body)
    for decision in ranking.decisions:
        decision.probability = None
    return ranking


async def reward(engine: Engine, id: str, body: PublicReward) -> PublicReceipt:
    if body.decision_id is None or body.replace:
        raise ApiError("forbidden", "A public key may reward only by decision_id, and without replace.")
    try:
        receipt = await decisions.reward(engine, id, body)
    except ApiError as error:
        raise ApiError(error.code, _PUBLIC_DETAILS.get(error.code, error.detail)) from None
    return PublicReceipt(receipt.decision_id, receipt.arm, receipt.duplicate)


async def evaluate_flag(engine: Engine, key: str, body: EvaluationRequest) -> Evaluated:
    return await openfeature.evaluate_one(engine, key, body.context.as_select(PublicFlagSelect))


async def evaluate_flags(engine: Engine, body: BulkEvaluationRequest) -> Flags:
    """Each experiment stores the context, so they share the room for it."""
    ids = body.context.experiments
    room = min(limits.PUBLIC_BULK_CONTEXT_BYTES // max(len(ids), 1), limits.CONTEXT_BYTES)
    return await openfeature.evaluate_many(engine, ids, body.context.as_select(PublicFlagSelect, room))


# Each usual endpoint, and the one that a public key gets instead.
PUBLIC_ENDPOINTS: dict[object, AsyncFunction] = {
    decisions.select: select,
    decisions.rank: rank,
    decisions.reward: reward,
    openfeature.evaluate_flag: evaluate_flag,
    openfeature.evaluate_flags: evaluate_flags,
}
