"""Helpers for the engine's batch calls, which return a result or an ApiError for each item."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from polyarm.api.problems import as_api_error, problem
from polyarm.errors import ApiError
from polyarm.schemas.replies import Failure


def single_result[T](results: Sequence[T | ApiError]) -> T:
    """Return the result of a batch of one item, or raise its error."""
    [result] = results
    if isinstance(result, ApiError):
        raise result
    return result


async def serve_each[Model: BaseModel](
    items: list[Any], model: type[Model], serve: Callable[[list[Model]], Awaitable[Sequence[object]]]
) -> list[Any]:
    """Serve a batch request, and return a result or a `Failure` for each item, in order.

    An item that failed validation is not a `model`, and is not served. If the service was unavailable for
    every item that was served, the whole request fails with 503, so that the client tries it again.
    """
    served = await serve([item for item in items if type(item) is model])
    if served and all(isinstance(result, ApiError) and result.code == "unavailable" for result in served):
        raise cast(ApiError, served[0])
    next_served = iter(served).__next__
    results = [next_served() if type(item) is model else _fault_in(item, model) for item in items]
    return [Failure(problem(result)) if type(result) is ApiError else result for result in results]


def _fault_in(item: object, model: type[BaseModel]) -> ApiError:
    """Validate a malformed item again, to say what is wrong with it."""
    try:
        model.model_validate(item)
    except ValidationError as error:
        return as_api_error(error)
    return ApiError("invalid_request", "This item is malformed.")
