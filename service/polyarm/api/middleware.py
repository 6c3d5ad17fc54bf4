"""The way in: every request is admitted, read and counted here."""

import asyncio
import logging
from collections.abc import Callable
from functools import cache
from time import perf_counter
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from polyarm import limits, metrics
from polyarm.api.access import Guard
from polyarm.api.fast_path import find_shortcut
from polyarm.api.problems import problem_response
from polyarm.engine.outages import OVERLOADED, unavailable
from polyarm.errors import ApiError

logger = logging.getLogger(__name__)

SMALL_BODY_BYTES = 4096
CALLER_LEFT = 499  # nginx's status for it
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_ANY_JSON = TypeAdapter[Any](Any)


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
            await self.app(scope, receive, send)
            return
        began, body = perf_counter(), bytearray()
        shortcut, path_values = find_shortcut(scope)
        try:
            headers = dict(scope["headers"])
            scope["state"]["role"] = role = self._guard.admit(scope, headers, is_traffic=shortcut is not None)
            if role:  # What is open to all takes no body, so a stranger cannot make us hold one.
                await self._read(receive, body, int(headers.get(b"content-length", 0)))
            if shortcut:
                await shortcut.answer(scope, path_values, body, send)
                scope["status"] = 200
            else:
                await self._pass_on(scope, bytes(body), receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            await _refuse(error, scope, receive, send)
        finally:
            self._bytes_held -= len(body)
            route = shortcut or scope.get("route")
            count, observe = _meters(route.name if route else "other", scope.get("status", CALLER_LEFT))
            count()
            observe(perf_counter() - began)

    async def _read(self, receive: Receive, body: bytearray, declared_size: int) -> None:
        _check_size(declared_size)
        if self._keep(await receive(), body):  # Most bodies come whole, and need no timer.
            try:
                async with asyncio.timeout(limits.UPLOAD_SECONDS):
                    while self._keep(await receive(), body):
                        pass
            except TimeoutError:
                detail = f"The body did not arrive within {limits.UPLOAD_SECONDS} seconds; send it again."
                raise ApiError("invalid_request", detail) from None

    def _keep(self, message: Message, body: bytearray) -> bool:
        """Add a piece to the body, and say whether more will follow."""
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += (piece := message.get("body", b""))
        self._bytes_held += len(piece)
        if len(body) > SMALL_BODY_BYTES:
            _check_size(len(body))
            if self._bytes_held > limits.WAITING_BODY_BYTES:
                raise unavailable(OVERLOADED)
        return bool(message.get("more_body"))

    async def _pass_on(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Hand the request to FastAPI."""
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


def _check_size(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise ApiError(
            "too_large", f"A body may take at most {limits.BODY_BYTES:,} bytes; send less at a time."
        )


async def _refuse(error: Exception, scope: Scope, receive: Receive, send: Send) -> None:
    if "status" in scope:  # The answer has begun, so only a broken connection can tell of the failure.
        raise error
    if not isinstance(error, ApiError | ValidationError):
        logger.exception("A request failed")
    response = problem_response(error)
    scope["status"] = response.status_code
    await response(scope, receive, send)
