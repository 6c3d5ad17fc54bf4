"""The way in. Every request is admitted, read and counted here; select and reward are answered here too."""

import logging
import re
from collections.abc import Awaitable, Callable
from functools import cache
from time import perf_counter
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from polyarm import limits, metrics
from polyarm.api import traffic
from polyarm.api.access import Guard
from polyarm.api.problems import problem_response
from polyarm.engine.outages import OVERLOADED, unavailable
from polyarm.errors import ApiError

logger = logging.getLogger(__name__)

SMALL_BODY_BYTES = 4096
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_JSON = (b"content-type", b"application/json")
_NO_STORE = (b"cache-control", b"no-store")
_ANY_JSON = TypeAdapter[Any](Any)


class Shortcut:
    """A route's function, with the reader and the writer for the types that it declares."""

    def __init__(self, endpoint: Callable[..., Awaitable[object]]) -> None:
        types = get_type_hints(endpoint)
        self.name = endpoint.__name__
        self.endpoint = endpoint
        self.parse = TypeAdapter(types["body"]).validator.validate_json
        self.render = TypeAdapter(types["return"]).serializer.to_json


_TRAFFIC_PATH = re.compile(r"/experiments/([^/]+)/(select|reward)")
_SHORTCUTS = {
    "select": Shortcut(traffic.select),
    "reward": Shortcut(traffic.reward),
    "/batch/select": Shortcut(traffic.select_batch),
    "/batch/reward": Shortcut(traffic.reward_batch),
}


def _find_shortcut(scope: Scope) -> tuple[Shortcut | None, tuple[str, ...]]:
    if scope["method"] == "POST":
        if match := _TRAFFIC_PATH.fullmatch(scope["path"]):
            return _SHORTCUTS[match[2]], (match[1],)
        if scope["path"].startswith("/batch/"):
            return _SHORTCUTS.get(scope["path"]), ()
    return None, ()


@cache
def _meters(route: str, status: int) -> tuple[Callable[[], None], Callable[[float], None]]:
    return metrics.requests.labels(route, status).inc, metrics.latency.labels(route).observe


class Gate:
    def __init__(self, app: ASGIApp, guard: Guard) -> None:
        self.app = app
        self._guard = guard
        self._bytes_held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, body, status = perf_counter(), bytearray(), 200
        shortcut, path_values = _find_shortcut(scope)
        try:
            headers, state = dict(scope["headers"]), scope["state"]
            state["role"] = self._guard.admit(scope, headers, is_traffic=shortcut is not None)
            await self._read(receive, body, int(headers.get(b"content-length", 0)))
            if shortcut:
                request = shortcut.parse(body or b"{}")
                reply = shortcut.render(await shortcut.endpoint(state["engine"], *path_values, request))
                reply_headers = [_JSON, _NO_STORE, (b"content-length", b"%d" % len(reply))]
                await send({"type": "http.response.start", "status": 200, "headers": reply_headers})
                await send({"type": "http.response.body", "body": reply})
            else:
                status = await self._pass_on(scope, bytes(body), receive, send)
        except ClientDisconnect:
            return None
        except Exception as error:
            if (
                "status" in scope
            ):  # the answer has begun, and only a broken connection can tell of the failure
                raise
            if not isinstance(error, ApiError | ValidationError):
                logger.exception("A request failed")
            response = problem_response(error)
            status = response.status_code
            await response(scope, receive, send)
        finally:
            self._bytes_held -= len(body)
        route = shortcut or scope.get("route")
        count, observe = _meters(route.name if route else "other", status)
        count()
        return observe(perf_counter() - began)

    async def _read(self, receive: Receive, body: bytearray, declared_size: int) -> None:
        more = True
        while more and declared_size <= limits.BODY_BYTES >= len(body):
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            body += (chunk := message.get("body", b""))
            self._bytes_held += len(chunk)
            if self._bytes_held > limits.WAITING_BODY_BYTES and len(body) > SMALL_BODY_BYTES:
                raise unavailable(OVERLOADED)
            more = message.get("more_body", False)
        if more or len(body) > limits.BODY_BYTES:
            raise ApiError(
                "too_large", f"A body may take at most {limits.BODY_BYTES:,} bytes; send less at a time."
            )

    async def _pass_on(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> int:
        """Hand the request to FastAPI, and return the status of its answer."""
        unread: list[Message] = [{"type": "http.request", "body": body}]
        if body:
            # FastAPI would refuse a bare `curl -d`, and accept text that is not valid Unicode.
            _ANY_JSON.validate_json(body)
            MutableHeaders(scope=scope)["content-type"] = "application/json"

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope["status"] = message["status"]
                headers = MutableHeaders(scope=message)
                headers["cache-control"] = "no-store"
                headers["x-content-type-options"] = "nosniff"
                if scope["path"] != "/docs":  # Swagger UI starts from an inline script
                    headers["content-security-policy"] = CONTENT_SECURITY_POLICY
            await send(message)

        await self.app(scope, replay, send_with_headers)
        return int(scope.get("status", 499))
