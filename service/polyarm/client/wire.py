"""Encoding Python values as paths and bodies, and decoding replies."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from polyarm.client.steps import Reply
from polyarm.errors import ApiError, PolyarmError
from polyarm.fields import ID_PATTERN, well_formed
from polyarm.schemas.replies import Problem, Receipt

UNEXPECTED_REPLY = "unexpected_reply"

# Parsing a URL takes a twentieth of a whole call, and most calls go to a few of them.
_parsed_url = lru_cache(maxsize=1024)(httpx.URL)


def experiment_path(experiment: str) -> str:
    # Escaping is not enough: the service decodes %2F before it routes, so "a/report" would reach a report.
    if not re.fullmatch(ID_PATTERN, str(experiment)):
        raise ApiError(
            "experiment_not_found",
            f"{experiment!r} is not an experiment's id, which has only letters, digits, '.', '_' and '-'",
        )
    return f"/experiments/{experiment}"


def arm_path(experiment: str, arm: str) -> str:
    if arm in ("", ".", ".."):
        raise ApiError("arm_not_found", f"no arm can be named {arm!r}")
    return f"{experiment_path(experiment)}/arms/{quote(str(arm), safe='', errors='surrogatepass')}"


def build_url(url: str, query: Mapping[str, str | int | None]) -> httpx.URL:
    """Add the query parameters that are not None to a URL."""
    params = {name: value for name, value in query.items() if value is not None}
    try:
        return httpx.URL(url, params=params) if params else _parsed_url(url)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise PolyarmError(f"the request cannot be sent: {error}") from error


def sendable(context: object) -> object:
    """A context with floats for its Decimals, and with any text mended that is not valid Unicode."""
    if not isinstance(context, Mapping):
        return context
    return well_formed(
        {name: float(value) if isinstance(value, Decimal) else value for name, value in context.items()}
    )


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON has no form for {type(value).__name__}")
    return value.tolist()


def encode(body: object) -> bytes:
    try:
        return to_json(body, fallback=_from_numpy)
    except (PydanticSerializationError, TypeError) as error:
        raise PolyarmError(f"the request cannot be sent: {error}") from error


@cache
def _parser(reply_type: Any) -> Callable[[bytes], Any]:
    return TypeAdapter(reply_type).validator.validate_json


def decode[T](reply_type: type[T], content: bytes) -> T:
    """Parse a reply as `reply_type`. Unknown fields are ignored, so a later service can add some."""
    try:
        value: T = _parser(reply_type)(content)  # type: ignore[arg-type]
    except ValidationError as error:
        raise PolyarmError("the reply is not one of Polyarm's: check the service's URL") from error
    return value


@dataclass(slots=True)
class _Acknowledgement:
    """The fields that a reward's reply has even with a public key."""

    decision_id: str
    duplicate: bool


def decode_receipt(content: bytes) -> Receipt | None:
    """Parse a reward's reply. Return None for a public key's, which holds no statistics."""
    try:
        return decode(Receipt, content)
    except PolyarmError:
        decode(_Acknowledgement, content)
        return None


def api_error(reply: Reply) -> ApiError:
    """Turn a reply with an error status into an ApiError."""
    try:
        problem = decode(Problem, reply.content)
    except PolyarmError as error:
        return ApiError(UNEXPECTED_REPLY, str(error), reply.status)
    return ApiError(problem.code, problem.detail, reply.status)


class LineDecoder[T]:
    """Parses rows from chunks of JSON Lines. httpx's `iter_lines` would also split a key at U+2028."""

    def __init__(self, reply_type: type[T]) -> None:
        self._reply_type = reply_type
        self._unfinished = b""

    def feed(self, chunk: bytes) -> list[T]:
        """Return the rows that this chunk completes."""
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        return [decode(self._reply_type, line) for line in lines]
