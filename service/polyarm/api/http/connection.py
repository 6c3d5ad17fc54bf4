"""One HTTP connection, as a state machine that handles a single request at a time.

A request is admitted as soon as its head has arrived, so the body of a refused request is never kept. The
next request is not looked at until this one has been answered.
"""

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from time import monotonic
from typing import Any, Protocol, cast

from uvicorn.server import ServerState

from polyarm import limits
from polyarm.api.http.capacity import Capacity
from polyarm.api.http.parser import HttpRequest, RequestParser
from polyarm.api.http.sender import Sender
from polyarm.errors import ApiError
from polyarm.outages import unavailable

# How long an idle connection stays open once the service is stopping. Closing it at once could cut off a
# request that is already on its way.
LAST_CALL_SECONDS = 1
# How long input is still read and discarded after the last reply. Closing a socket that has unread input
# resets the connection, and the caller might lose that reply.
LINGER_SECONDS = 2
CROWDED = "Too many connections are open. This one changed nothing; try again shortly."

# Answers a request that has been read, through the sender. If it starts a task to do so, it returns the task.
type Responder = Callable[[HttpRequest, Sender], asyncio.Task[None] | None]


class RequestHandler(Protocol):
    """What a connection needs from the application. `Dispatcher` implements it."""

    def admit(self, request: HttpRequest) -> tuple[Responder, bool]:
        """Return a request's responder and whether to trust its connection, or raise ApiError to refuse."""

    def record(self, request: HttpRequest) -> None:
        """Take note of a request that is over. This is called once for each request."""


class Phase(Enum):
    """What a connection is waiting for. That decides which timeout applies."""

    NEW = auto()  # the first request
    IDLE = auto()  # another request
    HEAD = auto()  # the rest of a request line and its headers
    BODY = auto()  # the rest of an admitted request's body
    DISCARDING_BODY = auto()  # the rest of a body whose request has already been answered
    ANSWERING = auto()  # the application's reply
    SENDING = auto()  # the caller to read a reply
    CLOSING = auto()  # the caller to close its end


# The members are copied to globals for speed: looking one up on its Enum takes as long as a call.
NEW, IDLE, HEAD, BODY, DISCARDING_BODY, ANSWERING, SENDING, CLOSING = Phase


class Connection(asyncio.Protocol):
    """The asyncio protocol for one socket. Uvicorn creates it, with the state from the app's lifespan."""

    def __init__(self, *, server_state: ServerState, app_state: dict[str, Any], **_: object) -> None:
        self._server = server_state
        self._handler: RequestHandler = app_state["handler"]
        self._capacity: Capacity = app_state["capacity"]
        self._phase, self._since = NEW, monotonic()
        self._upload: tuple[HttpRequest, Responder] | None = None  # the request whose body is being read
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
        """Keep the socket open if a reply is due, since a caller that has finished sending may still read."""
        self._has_seen_eof = True
        return self._phase in (ANSWERING, SENDING)

    def pause_writing(self) -> None:
        self._sender.block()

    def resume_writing(self) -> None:
        self._sender.unblock()
        if self._phase is SENDING:
            self._after_reply()

    def retire(self, within: float) -> None:
        """Make the next reply this connection's last. Uvicorn calls this when it begins to stop."""
        self._sender.is_retiring = True
        if self._phase in (NEW, IDLE, HEAD):
            self._since = monotonic()

    def shutdown(self) -> None:
        """Do nothing, as `retire` has arranged the close. Uvicorn calls this when it stops listening."""

    def turn_away(self) -> None:
        """Close the connection because too many are open. A caller that has only begun to ask gets 503."""
        if self._phase in (NEW, HEAD):
            self._refuse_and_close(unavailable(CROWDED))
        self._transport.abort()

    def check_deadline(self, now: float) -> None:
        """Close the connection if it has timed out. A request that arrived only in part gets 408 first."""
        if self._sender.is_blocked:
            self._sender.check_deadline(now)
        elif (seconds := self._timeout_seconds()) is not None and now - self._since > seconds:
            if self._phase in (HEAD, BODY):
                detail = f"The request's {self._phase.name.lower()} did not arrive within {seconds} s"
                self._refuse_and_close(ApiError("request_timeout", f"{detail}; send it again."))
            else:
                self._transport.close()

    def _timeout_seconds(self) -> float | None:
        """How long the connection may stay in its current phase, or None if no limit applies here."""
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
        """Act on the bytes received: read more of a body, admit the next request, or wait for more."""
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
        else:  # a route that needs no key takes no body, so nobody can use up memory without a key
            self._start(request, answer)

    def _read_body(self, request: HttpRequest, answer: Responder) -> None:
        """Take in what has arrived of a request's body, and start answering once it is complete."""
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
        """Raise ApiError if the body is over its route's limit, or the worker has no room for it."""
        size = len(request.body)
        # Only the last 20 digits are read. Leading zeros are valid, and int() refuses thousands of digits.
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
        """End a connection that can be read no further, with an error reply if a request still needs one."""
        if self._parser.is_in_body and not self._upload:  # that body's request has already been answered
            self._hang_up()
        else:
            request = self._upload[0] if self._upload else HttpRequest(self._peer)
            request.keep_alive = False
            self._sender.refuse(request, error)

    def _end_request(self, request: HttpRequest) -> None:
        """Release and record a request, once its reply has been written or its caller has gone."""
        self._capacity.resize_body(self._body_bytes, 0)
        self._upload, self._body_bytes = None, 0
        self._handler.record(request)
        if self._sender.is_blocked:
            self._phase = SENDING
        else:
            self._after_reply()

    def _after_reply(self) -> None:
        """Close the connection, go on to a pipelined request, or wait for the next one."""
        if self._transport.is_closing():
            self._phase = CLOSING
        elif self._sender.closes_after_reply:
            self._hang_up()
        elif self._parser.has_more:  # by way of the event loop, so that other connections get a turn first
            self._phase = ANSWERING
            asyncio.get_running_loop().call_soon(self._advance)
        else:
            self._wait_in(IDLE)

    def _hang_up(self) -> None:
        """Close our half of the connection, and give the caller `LINGER_SECONDS` to close the other."""
        self._transport.write_eof()
        self._wait_in(CLOSING)

    def _wait_in(self, phase: Phase) -> None:
        """Wait for input in this phase. Its timeout runs from its start, so a trickle cannot prolong it."""
        if self._phase is not phase:
            self._phase, self._since = phase, monotonic()
        if self._has_seen_eof:
            self._transport.close()
        else:
            self._transport.resume_reading()
