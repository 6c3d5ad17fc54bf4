"""Parses a connection's bytes into requests.

The syntax is read by llhttp, through httptools. This module turns its callbacks into requests that the
connection takes one at a time, however the bytes were split or pipelined.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from urllib.parse import unquote

import httptools
from starlette.responses import Response

from polyarm import limits
from polyarm.api.problems import problem_response
from polyarm.errors import ApiError

# llhttp is fed this much at a time. It parses all that it is given, and a flood of pipelined requests would
# take many times more memory parsed than as bytes.
SLICE_BYTES = 4096
NOT_HTTP = "The request is not valid HTTP/1.1."


@dataclass(slots=True)
class HttpRequest:
    """One HTTP request. The defaults describe a request whose head never arrived in full."""

    peer: tuple[str, int] | None
    method: str = "-"
    target: bytes = b"-"  # the URL as it was sent
    path: str = ""
    query: bytes = b""
    version: str = "1.1"
    headers: dict[bytes, bytes] = field(default_factory=dict)  # the names are in lower case
    keep_alive: bool = False
    body: bytearray = field(default_factory=bytearray)
    is_complete: bool = False  # whether all of the body has arrived
    began: float = field(default_factory=monotonic)
    # The dispatcher and the sender fill in the rest.
    route_name: str = "other"
    body_limit: int = limits.BODY_BYTES
    cors_headers: bytes = b""
    describe_failure: Callable[[Exception], Response] = problem_response
    status: int | None = None  # stays None if the caller leaves before the reply

    @property
    def awaits_continue(self) -> bool:
        """Whether the caller is holding back its body until it gets "100 Continue"."""
        expects = self.headers.get(b"expect", b"").lower() == b"100-continue"
        return expects and self.version == "1.1" and not (self.is_complete or self.body)


class RequestParser:
    """An incremental parser for one connection's requests.

    Malformed input raises ApiError, but only after the requests that came before it have been handed over.
    """

    def __init__(self, peer: tuple[str, int] | None) -> None:
        self.is_in_head = False
        self._peer = peer
        self._llhttp = httptools.HttpRequestParser(self)
        self._unparsed = bytearray()
        self._parsed: deque[HttpRequest] = deque()
        self._unfinished: HttpRequest | None = None
        self._fault: str | None = None
        self._bytes_outside_body = 0
        self._target = b""
        self._headers: dict[bytes, bytes] = {}

    @property
    def has_more(self) -> bool:
        """Whether there is input still to deal with, or a request that has arrived only in part."""
        return bool(self._unparsed or self._parsed or self._unfinished or self.is_in_head or self._fault)

    @property
    def is_in_body(self) -> bool:
        return self._unfinished is not None

    def receive(self, data: bytes) -> None:
        self._unparsed += data

    def next_request(self) -> HttpRequest | None:
        """Return the next request whose head has arrived, discarding any unread body of the one before."""
        while not self._parsed:
            if self._unfinished:
                self._unfinished.body.clear()
            if not self._parse_slice():
                return None
        return self._parsed.popleft()

    def read_body(self, request: HttpRequest) -> None:
        """Parse what has arrived of a request's body, stopping once it is over the request's limit."""
        while not request.is_complete and len(request.body) <= request.body_limit and self._parse_slice():
            pass

    def close(self) -> None:
        """Break the reference cycle with llhttp, so that the buffers are freed at once."""
        del self._llhttp

    def _parse_slice(self) -> bool:
        """Feed llhttp the next slice of input. Returns False if there is none."""
        if self._fault:
            raise ApiError("invalid_request", self._fault, 400)
        if not self._unparsed:
            return False
        piece = self._unparsed[:SLICE_BYTES]
        del self._unparsed[:SLICE_BYTES]
        self._bytes_outside_body += len(piece)
        try:
            self._llhttp.feed_data(piece)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(rest=piece[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._fault = NOT_HTTP
        if self._bytes_outside_body > limits.HEAD_BYTES:
            self._fault = f"The URL and headers may take at most {limits.HEAD_BYTES:,} bytes."
        return True

    def _decline_upgrade(self, rest: bytearray) -> None:
        """Parse a request again without its Upgrade header.

        httptools skips the body of a request that offers another protocol, and Java's HTTP client offers
        HTTP/2 by default.
        """
        request = self._parsed.pop()
        if request.headers.pop(b"upgrade", None) is None:  # httptools treats CONNECT as an upgrade too
            self._fault = NOT_HTTP
            return
        line = b"%b %b HTTP/%b\r\n" % (request.method.encode(), request.target, request.version.encode())
        headers = b"".join(b"%b:%b\r\n" % header for header in request.headers.items())
        self._unparsed[:0] = line + headers + b"\r\n" + rest
        self._llhttp = httptools.HttpRequestParser(self)

    # The remaining methods are the callbacks that httptools calls.

    def on_message_begin(self) -> None:
        self.is_in_head = True
        self._target, self._headers = b"", {}

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.is_in_head:  # trailers, which follow a chunked body, are ignored
            name, value = name.lower(), value.rstrip(b" \t")
            earlier = self._headers.get(name)
            self._headers[name] = value if earlier is None else earlier + b", " + value

    def on_headers_complete(self) -> None:
        url, version = httptools.parse_url(self._target), self._llhttp.get_http_version()
        self._unfinished = HttpRequest(
            self._peer,
            self._llhttp.get_method().decode(),
            self._target,
            unquote((url.path or b"/").decode("ascii")),
            url.query or b"",
            version,
            self._headers,
            version == "1.1" and self._llhttp.should_keep_alive(),
        )
        self._parsed.append(self._unfinished)
        self.is_in_head = False

    def on_body(self, piece: bytes) -> None:
        assert self._unfinished
        self._unfinished.body += piece
        self._bytes_outside_body = 0

    def on_message_complete(self) -> None:
        assert self._unfinished
        self._unfinished.is_complete = True
        self._unfinished = None
        self._bytes_outside_body = 0
