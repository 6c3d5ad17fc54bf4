"""The endpoints that select, rank and reward, singly and in batches."""

from functools import partial
from typing import Annotated, cast

from fastapi import Body

from polyarm.api.access import allow
from polyarm.api.fast_path import fast
from polyarm.api.routes.items import serve_each, single_result
from polyarm.api.routes.routing import Id, RunningEngine, guarded_router
from polyarm.engine import Engine
from polyarm.schemas.decisions import (
    RankBatch,
    RankItem,
    RankRequest,
    RewardBatch,
    RewardItem,
    RewardRequest,
    SelectBatch,
    SelectItem,
    SelectRequest,
)
from polyarm.schemas.public import PublicReceipt
from polyarm.schemas.replies import Decision, Decisions, Ranking, Rankings, Receipt, Receipts
from polyarm.serving.batch import Result

router = guarded_router("Select and reward")


@router.post("/experiments/{id}/select")
@allow("app")
@fast
async def select(
    engine: RunningEngine, id: Id, body: Annotated[SelectRequest, Body(default_factory=SelectRequest)]
) -> Decision:
    """Choose an arm. The same `key` gets the same decision again; `eligible` limits this one choice."""
    return cast(Decision, single_result(await engine.writer.serve([(id, body)])))


@router.post("/experiments/{id}/rank")
@allow("app")
@fast
async def rank(engine: RunningEngine, id: Id, body: RankRequest) -> Ranking:
    """Choose `count` different arms, best first. Each is a decision. The same `key` gets the same list."""
    return cast(Ranking, single_result(await engine.writer.serve([(id, body)])))


@router.post("/experiments/{id}/reward", response_model=Receipt | PublicReceipt)
@allow("app")
@fast
async def reward(engine: RunningEngine, id: Id, body: RewardRequest) -> Receipt:
    """Report a decision's reward. Each `event` counts once, so sending it again changes nothing."""
    return cast(Receipt, single_result(await engine.writer.serve([(id, body)])))


@router.post("/batch/select")
@allow("app")
@fast
async def select_batch(engine: RunningEngine, body: SelectBatch) -> Decisions:
    """Make many selects, in any experiments. Results are in order, and each item fails or succeeds alone."""
    return Decisions(await serve_each(body.items, SelectItem, partial(_serve, engine)))


@router.post("/batch/rank")
@allow("app")
@fast
async def rank_batch(engine: RunningEngine, body: RankBatch) -> Rankings:
    """Rank many lists, in any experiments. Results are in order, and each item fails or succeeds alone."""
    await engine.check_reply_size([item for item in body.items if type(item) is RankItem])
    return Rankings(await serve_each(body.items, RankItem, partial(_serve, engine)))


@router.post("/batch/reward")
@allow("app")
@fast
async def reward_batch(engine: RunningEngine, body: RewardBatch) -> Receipts:
    """Send many rewards, in any experiments. Results are in order, and each item fails or succeeds alone."""
    return Receipts(await serve_each(body.items, RewardItem, partial(_serve, engine)))


async def _serve(engine: Engine, items: list[SelectItem] | list[RankItem] | list[RewardItem]) -> list[Result]:
    return await engine.writer.serve_many([(item.experiment, item) for item in items])
