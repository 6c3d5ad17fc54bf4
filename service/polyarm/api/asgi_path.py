"""Passes a request to FastAPI through ASGI. Every route that is not on the fast path goes this way."""

import asyncio
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.types import ASGIApp, Message, Scope

from polyarm.api import origins, tickets
from polyarm.api.http.parser import HttpRequest
from polyarm.api.http.sender import CallerLeftError, Sender, header_lines
from polyarm.api.keyring import Caller
from polyarm.api.problems import log_failure
from polyarm.engine import Engine

_HEADERS = b"x-content-type-options: nosniff\r\n"
_CONTENT_SECURITY_POLICY = (
    b"content-security-policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    b"img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    b"frame-ancestors 'none'\r\n"
)
_ANY_JSON = TypeAdapter[Any](Any)


def answer(
    app: ASGIApp, engine: Engine, caller: Caller | None, request: HttpRequest, sender: Sender
) -> asyncio.Task[None] | None:
    """Start a task in which FastAPI answers the request. `caller` is None on a route that needs no key."""
    body = bytes(request.body) if caller else b""
    if body:
        try:
            _ANY_JSON.validate_json(body)  # FastAPI's own parser would accept text that is not valid Unicode
        except ValidationError as error:
            sender.refuse(request, error)
            return None
        # Every body is read as JSON. FastAPI would refuse a bare `curl -d`, which labels it as a form.
        request.headers[b"content-type"] = b"application/json"
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},  # from 2.4, `send` reports a disconnect
        "http_version": request.version,
        "method": request.method,
        "path": request.path,
        "query_string": request.query,
        "headers": list(request.headers.items()),
        "client": request.peer,
        "state": {"engine": engine, "caller": caller},
    }
    is_download = caller is not None and caller.has_ticket
    return asyncio.create_task(_AsgiCall(request, body, sender, is_download=is_download).run(app, scope))


class _AsgiCall:
    """The `receive` and `send` callables that an ASGI app needs for one request."""

    def __init__(self, request: HttpRequest, body: bytes, sender: Sender, *, is_download: bool) -> None:
        self._request = request
        self._is_download = is_download
        self._sender = sender
        self._unread: list[Message] = [{"type": "http.request", "body": body}]
        self._ended = asyncio.Event()

    async def run(self, app: ASGIApp, scope: Scope) -> None:
        try:
            await app(scope, self._receive, self._send)
        except CallerLeftError:
            pass
        except Exception as error:  # FastAPI has answered 500, unless the response had already begun
            log_failure(error)
        finally:
            if not self._ended.is_set():  # only a broken connection can now show that the reply is incomplete
                self._sender.break_off(self._request)

    async def _receive(self) -> Message:
        if self._unread:
            return self._unread.pop()
        await self._ended.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            given = {b"cache-control": b"no-store"} | dict(message["headers"])
            # A cached reply without CORS headers would keep failing after the page's origin is listed.
            if origins.is_unlisted(self._request):
                given[b"cache-control"] = b"no-store"
            headers = header_lines(given.items()) + _HEADERS
            if self._request.path != "/docs":  # Swagger UI starts from an inline script
                headers += _CONTENT_SECURITY_POLICY
            if self._is_download and message["status"] == 200:
                headers += tickets.attachment_header(self._request.path)
            has_length = b"content-length" in given
            self._sender.begin(self._request, message["status"], headers, has_length=has_length)
        else:
            if is_last := not message.get("more_body"):
                self._ended.set()
            await self._sender.send_part(self._request, bytes(message.get("body", b"")), is_last=is_last)
