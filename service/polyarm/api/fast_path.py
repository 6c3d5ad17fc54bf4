"""The thin path. FastAPI's routing costs more than a select does, so the gate calls these routes itself."""

import re
from collections.abc import Awaitable, Callable
from typing import get_type_hints

from pydantic import TypeAdapter
from starlette.types import Scope, Send

from polyarm.api.routes import decisions

_JSON = (b"content-type", b"application/json")
_NO_STORE = (b"cache-control", b"no-store")


class Shortcut:
    """A route's function, with a parser and a serialiser for the types that it declares."""

    def __init__(self, endpoint: Callable[..., Awaitable[object]]) -> None:
        types = get_type_hints(endpoint)
        self.name = endpoint.__name__
        self._endpoint = endpoint
        self._parse = TypeAdapter(types["body"]).validator.validate_json
        self._render = TypeAdapter(types["return"]).serializer.to_json

    async def answer(self, scope: Scope, path_values: tuple[str, ...], body: bytearray, send: Send) -> None:
        request = self._parse(body or b"{}")
        reply = self._render(await self._endpoint(scope["state"]["engine"], *path_values, request))
        headers = [_JSON, _NO_STORE, (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})


_SINGLE_PATH = re.compile(r"/experiments/([^/]+)/(select|reward)")
_SINGLE = {"select": Shortcut(decisions.select), "reward": Shortcut(decisions.reward)}
_BATCH = {
    "/batch/select": Shortcut(decisions.select_batch),
    "/batch/reward": Shortcut(decisions.reward_batch),
}


def find_shortcut(scope: Scope) -> tuple[Shortcut | None, tuple[str, ...]]:
    """The request's shortcut if it has one, and the values in its path."""
    if scope["method"] != "POST":
        return None, ()
    if match := _SINGLE_PATH.fullmatch(scope["path"]):
        return _SINGLE[match[2]], (match[1],)
    return _BATCH.get(scope["path"]), ()
