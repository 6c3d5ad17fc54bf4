"""What the client's rules ask of a runtime. A rule is a generator that yields each `Attempt` and `Wait`."""

import time
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import httpx


@dataclass(slots=True)
class Request:
    """With `stream`, the body of a successful reply is left unread."""

    method: str
    path: str
    content: bytes | None = None
    query: Mapping[str, str | int | None] | None = None
    stream: bool = False


@dataclass(slots=True)
class Reply:
    """The answer to a request, or to one item of a batch. An `httpx.Response` costs too much for an item."""

    status: int
    content: bytes = b""
    unread: httpx.Response | None = None  # in place of `content`, if the request was for a stream


type Outcome = Reply | Exception


class Signal(Protocol):
    """Ends one `Wait`, whether that has begun yet or not."""

    def set(self) -> None: ...


@dataclass(slots=True)
class Attempt:
    """Send a request once, and spend at most `timeout` on it. The generator is sent its `Outcome`."""

    request: Request
    timeout: float


@dataclass(slots=True)
class Wait:
    """Wait for `seconds`, or until the signal is set. `Wait(0)` gives an event loop one turn."""

    seconds: float
    signal: Signal | None = None


# Work in progress that returns a T. If its caller is cancelled, it is closed, so `finally` tidies up.
type Steps[T] = Generator[Attempt | Wait, Any, T]


class Runtime(Protocol):
    """Threads or asyncio, as far as the rules need to know them."""

    def new_signal(self) -> Signal: ...

    def start(self, steps: Steps[None]) -> bool:
        """Carry out steps in the background. Return False if the process may start no more threads."""


def attempt(request: Request, deadline: float) -> Steps[Outcome]:
    """Send a request once, unless its deadline has passed."""
    left = deadline - time.monotonic()
    outcome: Outcome = (yield Attempt(request, left)) if left > 0 else out_of_time()
    return outcome


def out_of_time() -> Exception:
    """The outcome of a request whose time ran out before it was sent."""
    return httpx.PoolTimeout("the request was not sent")
