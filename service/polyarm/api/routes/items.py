"""Requests as items of a batch, each of which succeeds or fails alone."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ValidationError

from polyarm.api.problems import as_api_error, problem
from polyarm.errors import ApiError
from polyarm.schemas.replies import Failure

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)


def single_result(results: Sequence[T | ApiError]) -> T:
    """The result of a batch of one."""
    [result] = results
    if isinstance(result, ApiError):
        raise result
    return result


async def serve_each(
    items: list[Any], model: type[Model], serve: Callable[[list[Model]], Awaitable[Sequence[object]]]
) -> list[Any]:
    """Serve the items that are well formed, and put a failure in the place of any that is refused."""
    served = await serve([item for item in items if type(item) is model])
    if served and all(isinstance(result, ApiError) and result.code == "unavailable" for result in served):
        raise cast(ApiError, served[0])
    next_served = iter(served).__next__
    results = [next_served() if type(item) is model else _fault_in(item, model) for item in items]
    return [Failure(problem(result)) if type(result) is ApiError else result for result in results]


def _fault_in(item: object, model: type[BaseModel]) -> ApiError:
    try:
        model.model_validate(item)
    except ValidationError as error:
        return as_api_error(error)
    return ApiError("invalid_request", "This item is malformed.")
