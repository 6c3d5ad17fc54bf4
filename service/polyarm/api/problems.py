"""Turns any failure into an error response: an RFC 9457 problem, whose detail says what to change."""

import logging
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from polyarm.errors import ApiError
from polyarm.fields import ID_PATTERN, NO_CONTROL_CHARACTERS, NO_NUL
from polyarm.schemas.replies import Problem
from polyarm.schemas.tickets import EXPORT_PATH

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
MAX_FAULTS_NAMED = 5  # a detail lists this many validation errors, and only counts the rest

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

# Plainer messages to replace Pydantic's, by the pattern that did not match or by the type of error.
_MESSAGES_BY_PATTERN = {
    ID_PATTERN: "use only letters, digits, '.', '_' and '-', and start with a letter or digit",
    NO_CONTROL_CHARACTERS: "control characters are not allowed",
    NO_NUL: "the NUL character is not allowed",
    EXPORT_PATH: "give an export's path, such as /experiments/cta/decisions.csv, with no prefix or query",
}
_MESSAGES_BY_TYPE = {
    "extra_forbidden": "there is no such field",
    "json_invalid": "this must be JSON, in UTF-8 with no byte order mark ({error})",
    "model_type": "this must be a JSON object",
    "model_attributes_type": "this must be a JSON object",
    "union_tag_not_found": "give the policy's name",
}

_CONTENT = {MEDIA_TYPE: {"schema": TypeAdapter(Problem).json_schema()}}
OPENAPI_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused, and nothing changed", "content": _CONTENT},
    503: {"description": "Overloaded, or the database is away; try again", "content": _CONTENT},
}


class WrongMethodError(ApiError):
    """A 405, which carries the methods to list in the Allow header."""

    def __init__(self, allowed: set[str]) -> None:
        super().__init__(
            "method_not_allowed", "This path does not take that method; /docs lists those it does."
        )
        self.allowed = allowed


def no_such_path() -> ApiError:
    return ApiError("not_found", "There is nothing at this path; /docs lists the endpoints.")


def invalid(faults: Sequence[Mapping[str, Any]]) -> ApiError:
    """Sum up Pydantic's validation errors as one ApiError. It quotes no value, which may be a user's key."""
    lines = []
    for fault in faults[:MAX_FAULTS_NAMED]:
        place = ".".join(str(part)[:100] for part in fault["loc"]) or "body"
        context = fault.get("ctx", {})
        plainer = _MESSAGES_BY_PATTERN.get(context.get("pattern")) or _MESSAGES_BY_TYPE.get(fault["type"])
        message = plainer.format_map(context) if plainer else fault["msg"][:500]
        lines.append(f"{place}: {message.removeprefix('Value error, ')}")
    if len(faults) > MAX_FAULTS_NAMED:
        lines.append(f"and {len(faults) - MAX_FAULTS_NAMED:,} more")
    return ApiError("invalid_request", "; ".join(lines) + ".")


def as_api_error(error: Exception) -> ApiError:
    """The ApiError that the caller is told for any exception. An unexpected one becomes a plain 500."""
    match error:
        case ApiError():
            return error
        case ValidationError():
            return invalid(error.errors(include_url=False, include_input=False))
        case RequestValidationError():  # FastAPI starts each location with "body" or "query"
            return invalid([{**fault, "loc": fault["loc"][1:]} for fault in error.errors()])
        case HTTPException(status_code=404):
            return no_such_path()
        case HTTPException():
            return ApiError("invalid_request", f"{error.detail}.")
    return ApiError("internal_error", "The request failed; see the service's log.")


def log_failure(error: Exception) -> None:
    """Log an unexpected exception. A refused request is not logged, since its reply says what was wrong."""
    if not isinstance(error, ApiError | ValidationError):
        logger.error("A request failed", exc_info=error)


def problem(error: ApiError) -> Problem:
    return Problem(error.status, HTTPStatus(error.status).phrase, error.detail, error.code)


def problem_response(error: Exception) -> Response:
    refusal = as_api_error(error)
    response = failure_response(to_json(problem(refusal)), refusal.status, MEDIA_TYPE)
    if isinstance(error, WrongMethodError):
        response.headers["Allow"] = ", ".join(sorted(error.allowed))
    return response


def failure_response(body: bytes, status: int, media_type: str) -> Response:
    """An error response with any body, and the headers that its status calls for."""
    return Response(body, status, {"Cache-Control": "no-store", **_HEADERS.get(status, {})}, media_type)


def failing_as[Endpoint](describe: Callable[..., Response]) -> Callable[[Endpoint], Endpoint]:
    """Give a fast route its own format for errors, as OpenFeature's protocol needs.

    `describe` is called with the exception, and with the path's parameters as keywords.
    """

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["describe_failure"] = describe
        return endpoint

    return declare


async def handle(request: Request, error: Exception) -> Response:
    """The exception handler for the routes that FastAPI serves."""
    return problem_response(error)
