"""HTTP by hand, for what no well-behaved client would send. Python's own client code reads the replies."""

import http.client
import json
import socket
from dataclasses import dataclass


def request(method, target, body=b"", *headers, version="1.1", chunks=None):
    """With `chunks`, a list of pieces, the body is chunked."""
    if chunks is None:
        framing = [f"Content-Length: {len(body)}"] if body else []
    else:
        framing = ["Transfer-Encoding: chunked"]
        body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])
    lines = [f"{method} {target} HTTP/{version}", "Host: localhost", *headers, *framing, "", ""]
    return "\r\n".join(lines).encode() + body


def cut(data, random, most):
    """The data in up to `most` pieces, none of them empty."""
    ends = sorted({random.randint(1, len(data)) for _ in range(random.randrange(most))}) if data else []
    return [piece for start, end in zip([0, *ends], [*ends, None], strict=True) if (piece := data[start:end])]


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Wire:
    def __init__(self, service, receive_buffer=None):
        self.socket = socket.socket()
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(60)
        self.socket.connect(("127.0.0.1", service.port))
        self.send = self.socket.sendall
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()

    def ask(self, data):
        self.send(data)
        return self.reply()

    def reply(self, method="GET"):
        response = http.client.HTTPResponse(_KeptOpen(self.file), method=method)
        response.begin()
        return Reply(response.status, response.headers, response.read())

    def is_at_end(self):
        return not self.file.peek(1)


class _KeptOpen:
    """HTTPResponse would take a new buffer for each reply, and lose the start of the next."""

    def __init__(self, file):
        self.read, self.readline = file.read, file.readline

    def makefile(self, _):
        return self

    def close(self):
        pass

    flush = close
