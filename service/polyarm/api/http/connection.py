"""One caller's connection: a request is admitted, read and answered before the next is looked at."""

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from time import monotonic
from typing import Any, Protocol, TypeAlias, cast

from uvicorn.server import ServerState

from polyarm import limits
from polyarm.api.http.capacity import Capacity
from polyarm.api.http.parser import HttpRequest, RequestParser
from polyarm.api.http.sender import Sender
from polyarm.errors import ApiError
from polyarm.outages import unavailable

# Closing an idle connection can cut off a request that is on its way, so a stop first waits for that.
LAST_CALL_SECONDS = 1
# Closing with input unread resets the connection, and the caller may lose its reply.
LINGER_SECONDS = 2
CROWDED = "Too many connections are open. This one changed nothing; try again shortly."

Responder: TypeAlias = Callable[[HttpRequest, Sender], asyncio.Task[None] | None]


class RequestHandler(Protocol):
    def admit(self, request: HttpRequest) -> tuple[Responder, bool]:
        """What answers this head, and whether its caller has a secret key. Raises ApiError to refuse it."""

    def record(self, request: HttpRequest) -> None:
        """Called once for each request, when it is over."""


class Phase(Enum):
    NEW = auto()
    IDLE = auto()
    HEAD = auto()
    BODY = auto()
    DISCARDING_BODY = auto()
    ANSWERING = auto()
    SENDING = auto()
    CLOSING = auto()


# Looking a member up on its Enum takes as long as a call.
NEW, IDLE, HEAD, BODY, DISCARDING_BODY, ANSWERING, SENDING, CLOSING = Phase


class Connection(asyncio.Protocol):
    """Uvicorn makes one for each socket, with the state that the app's lifespan yielded."""

    def __init__(self, *, server_state: ServerState, app_state: dict[str, Any], **_: object) -> None:
        self._server = server_state
        self._handler: RequestHandler = app_state["handler"]
        self._capacity: Capacity = app_state["capacity"]
        self._phase, self._since = NEW, monotonic()
        self._upload: tuple[HttpRequest, Responder] | None = None
        self._body_bytes = 0
        self._has_seen_eof = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        self._peer = peer and peer[:2]
        self._parser = RequestParser(self._peer)
        self._sender = Sender(self._transport, self._capacity, self._end_request)
        self._sender.is_retiring = self._server.lame_duck
        self._server.connections.add(cast(Any, self))
        self._capacity.join(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._phase = CLOSING
        self._server.connections.discard(cast(Any, self))
        self._capacity.leave(self)
        self._parser.close()
        self._sender.unblock()
        if self._upload:
            self._end_request(self._upload[0])

    def data_received(self, data: bytes) -> None:
        if self._phase is CLOSING:
            return
        self._parser.receive(data)
        if self._phase is not ANSWERING and self._phase is not SENDING:
            self._advance()
        if (self._phase is ANSWERING or self._phase is SENDING) and self._parser.has_more:
            self._transport.pause_reading()

    def eof_received(self) -> bool:
        """A caller that has finished sending may still be reading."""
        self._has_seen_eof = True
        return self._phase in (ANSWERING, SENDING)

    def pause_writing(self) -> None:
        self._sender.block()

    def resume_writing(self) -> None:
        self._sender.unblock()
        if self._phase is SENDING:
            self._after_reply()

    def retire(self, within: float) -> None:
        """Uvicorn is stopping: the next reply is the last."""
        self._sender.is_retiring = True
        if self._phase in (NEW, IDLE, HEAD):
            self._since = monotonic()

    def shutdown(self) -> None:
        """Uvicorn has stopped listening. It waits for this connection, which `retire` has told to end."""

    def turn_away(self) -> None:
        if self._phase in (NEW, HEAD):
            self._refuse_and_close(unavailable(CROWDED))
        self._transport.abort()

    def check_deadline(self, now: float) -> None:
        if self._sender.is_blocked:
            self._sender.check_deadline(now)
        elif (seconds := self._timeout_seconds()) is not None and now - self._since > seconds:
            if self._phase in (HEAD, BODY):
                detail = f"The request's {self._phase.name.lower()} did not arrive within {seconds} s"
                self._refuse_and_close(ApiError("request_timeout", f"{detail}; send it again."))
            else:
                self._transport.close()

    def _timeout_seconds(self) -> float | None:
        """How long the caller may leave the connection in this phase."""
        if self._phase is ANSWERING or self._phase is SENDING:
            return None
        if self._phase is CLOSING:
            return LINGER_SECONDS
        if self._phase is BODY:
            return limits.UPLOAD_SECONDS
        if self._server.lame_duck:
            return LAST_CALL_SECONDS
        if self._phase is IDLE:
            return limits.IDLE_SECONDS
        return limits.UPLOAD_SECONDS if self._phase is DISCARDING_BODY else limits.HEAD_SECONDS

    def _advance(self) -> None:
        if self._transport.is_closing():
            return
        try:
            if self._upload:
                self._read_body(*self._upload)
            elif request := self._parser.next_request():
                self._admit(request)
            elif self._parser.is_in_head:
                self._wait_in(HEAD)
            elif self._phase is not NEW:
                self._wait_in(DISCARDING_BODY if self._parser.is_in_body else IDLE)
        except ApiError as malformed:
            self._refuse_and_close(malformed)

    def _admit(self, request: HttpRequest) -> None:
        self._phase = ANSWERING
        try:
            answer, is_trusted = self._handler.admit(request)
        except Exception as refusal:
            self._sender.refuse(request, refusal)
            return
        if is_trusted:
            self._capacity.trust(self)
        if request.body_limit:
            self._upload = request, answer
            self._read_body(request, answer)
        else:  # What needs no key takes no body, so a stranger cannot make us hold one.
            self._start(request, answer)

    def _read_body(self, request: HttpRequest, answer: Responder) -> None:
        if not request.is_complete:
            self._parser.read_body(request)
        try:
            self._account_for_body(request)
        except ApiError as refusal:
            self._phase = ANSWERING
            self._sender.refuse(request, refusal)
            return
        if request.is_complete:
            self._start(request, answer)
            return
        if request.awaits_continue:
            del request.headers[b"expect"]
            self._sender.send_continue()
        self._wait_in(BODY)

    def _account_for_body(self, request: HttpRequest) -> None:
        size = len(request.body)
        # Python refuses to read thousands of digits, which leading zeros can make of any length.
        declared = 0 if request.is_complete else int(request.headers.get(b"content-length", b"0")[-20:])
        if size > request.body_limit or declared > request.body_limit:
            detail = f"A body may take at most {request.body_limit:,} bytes; send less at a time."
            raise ApiError("too_large", detail)
        self._capacity.resize_body(self._body_bytes, size)
        self._body_bytes = size

    def _start(self, request: HttpRequest, answer: Responder) -> None:
        self._phase, self._upload = ANSWERING, None
        if task := answer(request, self._sender):
            self._server.tasks.add(task)
            task.add_done_callback(self._server.tasks.discard)

    def _refuse_and_close(self, error: ApiError) -> None:
        """Nothing more can be read from this connection."""
        if self._parser.is_in_body and not self._upload:  # That request has had its answer.
            self._hang_up()
        else:
            request = self._upload[0] if self._upload else HttpRequest(self._peer)
            request.keep_alive = False
            self._sender.refuse(request, error)

    def _end_request(self, request: HttpRequest) -> None:
        self._capacity.resize_body(self._body_bytes, 0)
        self._upload, self._body_bytes = None, 0
        self._handler.record(request)
        if self._sender.is_blocked:
            self._phase = SENDING
        else:
            self._after_reply()

    def _after_reply(self) -> None:
        if self._transport.is_closing():
            self._phase = CLOSING
        elif self._sender.closes_after_reply:
            self._hang_up()
        elif self._parser.has_more:  # Other connections get a turn first.
            self._phase = ANSWERING
            asyncio.get_running_loop().call_soon(self._advance)
        else:
            self._wait_in(IDLE)

    def _hang_up(self) -> None:
        self._transport.write_eof()
        self._wait_in(CLOSING)

    def _wait_in(self, phase: Phase) -> None:
        """The time counts from the phase's start, so that a trickle of bytes cannot prolong it."""
        if self._phase is not phase:
            self._phase, self._since = phase, monotonic()
        if self._has_seen_eof:
            self._transport.close()
        else:
            self._transport.resume_reading()
