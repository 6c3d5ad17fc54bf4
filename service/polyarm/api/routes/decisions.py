"""Select and reward."""

from typing import Annotated, Any, TypeVar, cast

from fastapi import Body
from pydantic import ValidationError

from polyarm.api.access import allow
from polyarm.api.fast_path import fast
from polyarm.api.problems import as_api_error, problem
from polyarm.api.routes.routing import Id, RunningEngine, guarded_router
from polyarm.engine.decisions.batch import Item, Result
from polyarm.engine.engine import Engine
from polyarm.errors import ApiError
from polyarm.schemas.decisions import (
    RewardBatch,
    RewardItem,
    RewardRequest,
    SelectBatch,
    SelectItem,
    SelectRequest,
)
from polyarm.schemas.replies import Decision, Decisions, Failure, Receipt, Receipts

T = TypeVar("T", SelectItem, RewardItem)

router = guarded_router("Select and reward")


@router.post("/experiments/{id}/select")
@allow("app")
@fast
async def select(
    engine: RunningEngine, id: Id, body: Annotated[SelectRequest, Body(default_factory=SelectRequest)]
) -> Decision:
    """Choose an arm. The same `key` gets the same decision again; `eligible` limits this one choice."""
    return cast(Decision, _only(await engine.writer.serve([(id, body)])))


@router.post("/experiments/{id}/reward")
@allow("app")
@fast
async def reward(engine: RunningEngine, id: Id, body: RewardRequest) -> Receipt:
    """Report what happened. A decision holds one reward, so sending it again changes nothing."""
    return cast(Receipt, _only(await engine.writer.serve([(id, body)])))


@router.post("/batch/select")
@allow("app")
@fast
async def select_batch(engine: RunningEngine, body: SelectBatch) -> Decisions:
    """Many selects, for any experiments. Results are in order, and an item that fails does so alone."""
    return Decisions(await _serve_items(engine, body.items, SelectItem))


@router.post("/batch/reward")
@allow("app")
@fast
async def reward_batch(engine: RunningEngine, body: RewardBatch) -> Receipts:
    """Many rewards, for any experiments. Results are in order, and an item that fails does so alone."""
    return Receipts(await _serve_items(engine, body.items, RewardItem))


def _only(results: list[Result]) -> Decision | Receipt:
    [result] = results
    if isinstance(result, ApiError):
        raise result
    return result


async def _serve_items(engine: Engine, items: list[Any], model: type[T]) -> list[Any]:
    well_formed: list[Item] = [(item.experiment, item) for item in items if type(item) is model]
    served = await engine.writer.serve_many(well_formed)
    if served and all(isinstance(result, ApiError) and result.code == "unavailable" for result in served):
        raise cast(ApiError, served[0])
    next_served = iter(served).__next__
    results = [next_served() if type(item) is model else _fault_in(item, model) for item in items]
    return [Failure(problem(result)) if type(result) is ApiError else result for result in results]


def _fault_in(item: object, model: type[T]) -> ApiError:
    try:
        model.model_validate(item)
    except ValidationError as error:
        return as_api_error(error)
    return ApiError("invalid_request", "This item is malformed.")
