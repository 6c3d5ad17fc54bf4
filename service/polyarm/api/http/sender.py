"""Writes a connection's replies, and keeps count of what the caller has yet to read."""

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
    pass


def header_lines(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%b: %b\r\n" % (name, value) for name, value in headers)


@lru_cache(maxsize=1)
def _date_line(second: int) -> bytes:
    return b"date: %b\r\n" % formatdate(second, usegmt=True).encode()


class Sender:
    """A reply is one `send` or `refuse`; or `begin`, any number of `send_part`, and perhaps `break_off`."""

    def __init__(
        self, transport: asyncio.Transport, capacity: Capacity, on_end: Callable[[HttpRequest], None]
    ):
        self.is_blocked = False
        self.is_retiring = False
        self.closes_after_reply = False
        self._transport = transport
        self._capacity = capacity
        self._on_end = on_end
        self._unblocked = asyncio.Event()
        self._unsent, self._progressed_at = 0, 0.0
        self._head = b""
        self._is_chunked = self._is_streaming = False
        transport.set_write_buffer_limits(0)  # so that "blocked" means that any byte is unsent

    def send_continue(self) -> None:
        self._write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def send(self, request: HttpRequest, status: int, headers: bytes, body: bytes) -> None:
        """Head and body go in one packet: a second costs both ends a sixth of a whole select."""
        head = self._make_head(request, status, headers)
        self._write(head if request.method == "HEAD" else head + body)
        self._on_end(request)

    def refuse(self, request: HttpRequest, error: Exception) -> None:
        log_failure(error)
        response = request.describe_failure(error)
        self.send(request, response.status_code, header_lines(response.raw_headers), bytes(response.body))

    def begin(self, request: HttpRequest, status: int, headers: bytes, *, has_length: bool) -> None:
        self._is_streaming = not has_length and request.method != "HEAD" and status not in (204, 304)
        self._is_chunked = self._is_streaming and request.version == "1.1"
        if self._is_chunked:
            headers += b"transfer-encoding: chunked\r\n"
        elif self._is_streaming:  # Closing ends such a body, so a reset must tell that it is not whole.
            self._reset_on_close(True)
        self._head = self._make_head(request, status, headers)

    async def send_part(self, request: HttpRequest, part: bytes, *, is_last: bool) -> None:
        """Raises CallerLeftError once the caller has gone."""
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
        # A file does not wait for its reader, or every stalled download would keep one open.
        if self.is_blocked and self._is_streaming:
            await self._unblocked.wait()
        if self._transport.is_closing():
            raise CallerLeftError

    def break_off(self, request: HttpRequest) -> None:
        self._transport.abort()
        self._on_end(request)

    def abort(self) -> None:
        self._reset_on_close(True)  # or the kernel would go on holding what is unsent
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
        unsent = self._transport.get_write_buffer_size()
        if unsent < self._unsent:
            self._progressed_at = now
        self._unsent = unsent
        return now - self._progressed_at

    def check_deadline(self, now: float) -> None:
        """An export holds just a page, and its reader may be working through the last one."""
        if self.seconds_stalled(now) > (
            limits.EXPORT_SEND_SECONDS if self._is_streaming else limits.SEND_SECONDS
        ):
            self.abort()

    def _make_head(self, request: HttpRequest, status: int, headers: bytes) -> bytes:
        if not self._transport.is_closing():
            request.status = status
        # Without a "100 Continue", there is no telling whether the body or another request comes next.
        is_in_doubt = not request.is_complete and request.awaits_continue
        self.closes_after_reply = self.is_retiring or is_in_doubt or not request.keep_alive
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
