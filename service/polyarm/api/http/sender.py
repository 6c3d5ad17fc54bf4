"""Writes a connection's replies, and deals with callers that are slow to read them."""

import asyncio
import socket
import struct
from collections.abc import Callable, Iterable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from time import monotonic, time

from polyarm import limits
from polyarm.api.http.capacity import Capacity
from polyarm.api.http.parser import HttpRequest
from polyarm.api.problems import log_failure

_STATUS_LINES = {
    status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus
}


class CallerLeftError(Exception):
    """The caller disconnected while its reply was being sent."""


def header_lines(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%b: %b\r\n" % (name, value) for name, value in headers)


@lru_cache(maxsize=1)
def _date_line(second: int) -> bytes:
    return b"date: %b\r\n" % formatdate(second, usegmt=True).encode()


class Sender:
    """Writes the replies of one connection.

    A whole reply takes one call of `send` or `refuse`. A reply in parts takes `begin` and then `send_part`
    for each part, or ends early with `break_off`. `on_end` is called when a reply is over.
    """

    def __init__(
        self, transport: asyncio.Transport, capacity: Capacity, on_end: Callable[[HttpRequest], None]
    ):
        self.is_blocked = False  # some bytes are waiting for the socket to take them
        self.is_retiring = False  # the service is stopping, so the next reply is the last
        self.closes_after_reply = False  # the latest reply said "Connection: close"
        self._transport = transport
        self._capacity = capacity
        self._on_end = on_end
        self._unblocked = asyncio.Event()
        self._unsent, self._progressed_at = 0, 0.0
        self._head = b""  # from `begin`, held back to go out with the first part
        self._is_streaming = False  # the current reply has a body of unknown length
        self._is_chunked = False
        transport.set_write_buffer_limits(0)  # so that "blocked" means that any byte is unsent

    def send_continue(self) -> None:
        self._write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def send(self, request: HttpRequest, status: int, headers: bytes, body: bytes) -> None:
        """Send a whole reply in a single write. A second packet would add a sixth to a select's cost."""
        head = self._make_head(request, status, headers)
        self._write(head if request.method == "HEAD" else head + body)
        self._on_end(request)

    def refuse(self, request: HttpRequest, error: Exception) -> None:
        """Send the error response for an exception, in the format of the request's route."""
        log_failure(error)
        response = request.describe_failure(error)
        self.send(request, response.status_code, header_lines(response.raw_headers), bytes(response.body))

    def begin(self, request: HttpRequest, status: int, headers: bytes, *, has_length: bool) -> None:
        """Start a reply whose body will come through `send_part`."""
        self._is_streaming = not has_length and request.method != "HEAD" and status not in (204, 304)
        self._is_chunked = self._is_streaming and request.version == "1.1"
        if self._is_chunked:
            headers += b"transfer-encoding: chunked\r\n"
        elif self._is_streaming:
            # In HTTP/1.0 a normal close marks the end of the body, so an early one must be a TCP reset.
            self._reset_on_close(True)
        self._head = self._make_head(request, status, headers)

    async def send_part(self, request: HttpRequest, part: bytes, *, is_last: bool) -> None:
        """Send one part of a body. Raises CallerLeftError if more is to come and the caller has gone."""
        if request.method == "HEAD":
            part = b""
        elif self._is_chunked:
            part = (part and b"%x\r\n%b\r\n" % (len(part), part)) + (b"0\r\n\r\n" if is_last else b"")
        head, self._head = self._head, b""
        self._write(head + part)
        if is_last:
            if self._is_streaming and not self._is_chunked:
                self._reset_on_close(False)
            self._is_streaming = False
            self._on_end(request)
            return
        # Only a streamed export waits for its reader. If a static file did, every stalled download would keep
        # a file open.
        if self.is_blocked and self._is_streaming:
            await self._unblocked.wait()
        if self._transport.is_closing():
            raise CallerLeftError

    def break_off(self, request: HttpRequest) -> None:
        """End an unfinished reply by dropping the connection."""
        self._transport.abort()
        self._on_end(request)

    def abort(self) -> None:
        """Drop the connection with a TCP reset, so that the kernel frees the unsent bytes too."""
        self._reset_on_close(True)
        self._transport.abort()

    def block(self) -> None:
        self.is_blocked = True
        self._unblocked.clear()
        self._unsent, self._progressed_at = self._transport.get_write_buffer_size(), monotonic()

    def unblock(self) -> None:
        self.is_blocked = False
        self._unblocked.set()
        self._capacity.release_unsent(self)

    def seconds_stalled(self, now: float) -> float:
        """The time since the caller was last seen to read anything."""
        unsent = self._transport.get_write_buffer_size()
        if unsent < self._unsent:
            self._progressed_at = now
        self._unsent = unsent
        return now - self._progressed_at

    def check_deadline(self, now: float) -> None:
        """Abort the connection if the caller has read nothing for too long.

        An export gets longer. It holds only one page in memory, and its reader may be busy with the last one.
        """
        timeout = limits.EXPORT_SEND_SECONDS if self._is_streaming else limits.SEND_SECONDS
        if self.seconds_stalled(now) > timeout:
            self.abort()

    def _make_head(self, request: HttpRequest, status: int, headers: bytes) -> bytes:
        if not self._transport.is_closing():
            request.status = status
        # A caller that never got its "100 Continue" may send either the body or another request next. There
        # is no telling which, so the connection has to close.
        is_ambiguous = not request.is_complete and request.awaits_continue
        self.closes_after_reply = self.is_retiring or is_ambiguous or not request.keep_alive
        end = b"connection: close\r\n\r\n" if self.closes_after_reply else b"\r\n"
        return _STATUS_LINES[status] + _date_line(int(time())) + headers + request.cors_headers + end

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)
            if self.is_blocked:
                self._capacity.hold_unsent(self, len(data))

    def _reset_on_close(self, reset: bool) -> None:
        if not self._transport.is_closing():
            linger = struct.pack("ii", reset, 0)
            self._transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
