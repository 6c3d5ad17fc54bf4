"""Calls the busiest endpoints straight from the connection, without FastAPI or an asyncio task.

FastAPI's handling of a request would cost more than all the rest of a select.
"""

import asyncio
import json
from collections.abc import Callable, Coroutine
from functools import partial
from inspect import signature
from typing import Any, get_type_hints

import orjson
from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from polyarm.api.http.parser import HttpRequest
from polyarm.api.http.sender import Sender
from polyarm.engine import Engine
from polyarm.fields import well_formed

AsyncFunction = Callable[..., Coroutine[Any, Any, object]]

_HEADERS = b"content-type: application/json\r\ncache-control: no-store\r\ncontent-length: %d\r\n"


def fast[Endpoint: AsyncFunction](endpoint: Endpoint) -> Endpoint:
    """Put an endpoint on the fast path.

    Its parameters must be `engine`, the path's parameters and `body`, in that order. The annotation of
    `body` says how it is parsed, and the reply must be a dataclass. It runs outside any task, so it may await
    the engine but may not use `asyncio.timeout` or a task group.
    """
    vars(endpoint)["is_fast"] = True
    return endpoint


def is_fast(endpoint: object) -> bool:
    return hasattr(endpoint, "is_fast")


class FastRoute:
    """An endpoint on the fast path, with a parser for the body that it declares."""

    def __init__(self, endpoint: AsyncFunction, path_names: list[str], status: int) -> None:
        if list(signature(endpoint).parameters) != (expected := ["engine", *path_names, "body"]):
            raise TypeError(f"the fast route {endpoint.__name__} must take {expected}")
        types = get_type_hints(endpoint)
        self._endpoint = endpoint
        self._status = status
        self._validate = TypeAdapter(types["body"]).validator.validate_json

    def answer(
        self, engine: Engine, path_values: tuple[str, ...], request: HttpRequest, sender: Sender
    ) -> None:
        _run(self._answer(engine, path_values, request, sender))

    async def _answer(
        self, engine: Engine, path_values: tuple[str, ...], request: HttpRequest, sender: Sender
    ) -> None:
        try:
            body = self._parse(request.body or b"{}")
            reply = orjson.dumps(await self._endpoint(engine, *path_values, body))
        except Exception as error:
            sender.refuse(request, error)
        else:
            sender.send(request, self._status, _HEADERS % len(reply), reply)

    def _parse(self, body: bytes | bytearray) -> object:
        """A visitor's text must not fail a select, so a context that is not valid Unicode is mended."""
        try:
            return self._validate(body)
        except ValidationError as error:
            if error.errors()[0]["type"] != "json_invalid" or b"\\ud" not in body.lower():
                raise
            try:
                mended = to_json(json.loads(body, object_hook=_with_context_mended))
            except ValueError, RecursionError, PydanticSerializationError:
                raise error from None
            return self._validate(mended)


def _with_context_mended(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"context": well_formed(fields["context"])} if "context" in fields else fields


def _run(coroutine: Coroutine[Any, Any, None], _: object = None) -> None:
    """Drive a coroutine as an asyncio task would, but at less cost and with no cancellation.

    It runs now until it awaits a future, and is resumed by that future's callback.
    """
    try:
        awaited = coroutine.send(None)
    except StopIteration:
        return
    if awaited is None:  # `asyncio.sleep(0)` yields no future
        asyncio.get_running_loop().call_soon(_run, coroutine)
    else:
        awaited._asyncio_future_blocking = False  # as a task does, so that others may await it too
        awaited.add_done_callback(partial(_run, coroutine))
