"""One request to the service, tried again within its deadline for as long as that is safe."""

import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import httpx

from polyarm.client import wire
from polyarm.client.steps import Outcome, Reply, Request, Steps, Wait, attempt
from polyarm.errors import UnreachableError

FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1.0
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
UNAVAILABLE_STATUSES = (502, 503, 504)

# Drawing from the global generator would disturb an application that has seeded it.
_jitter = random.SystemRandom()


class Service:
    """The retry loop for requests to the service at `url`."""

    def __init__(self, url: str, timeout: float) -> None:
        self.url = url
        self.timeout = timeout

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        idempotent: bool,
        query: Mapping[str, str | int | None] | None = None,
        timeout: float | None = None,
        stream: bool = False,
    ) -> Steps[Reply]:
        """`send` a request that goes by itself."""
        content = body if body is None or isinstance(body, bytes) else wire.encode(body)
        return self.send(Request(method, path, content, query, stream), attempt, idempotent, timeout)

    def send[R: Request](
        self,
        request: R,
        send_once: Callable[[R, float], Steps[Outcome]],
        idempotent: bool,
        timeout: float | None,
    ) -> Steps[Reply]:
        """Call `send_once` with the request and its deadline until that succeeds, and return the reply.

        Raise ApiError if the service refuses, and UnreachableError if time runs out. Once the request may
        have reached the service, it is retried only if it is `idempotent`: applying it twice does no harm.
        """
        timeout = self.timeout if timeout is None else timeout
        deadline = time.monotonic() + timeout
        failures, sent, reason = 0, False, None

        while True:
            outcome = yield from send_once(request, deadline)
            if isinstance(outcome, Reply) and httpx.codes.is_success(outcome.status):
                return outcome
            if not is_unavailable(outcome):
                raise wire.api_error(outcome) if isinstance(outcome, Reply) else outcome
            # A timeout keeps the earlier reason, since the last attempt may have had next to no time.
            reason = failure_reason(outcome) or reason
            sent = sent or not isinstance(outcome, NEVER_SENT)
            failures += 1
            pause = pause_after(failures)
            if (sent and not idempotent) or time.monotonic() + pause >= deadline:
                break
            yield Wait(pause)

        reason = reason or f"no answer within {timeout:g} s"
        warning = "; the request may have been applied" if sent and request.method != "GET" else ""
        raise self.unreachable(reason + warning)

    def unreachable(self, reason: str) -> UnreachableError:
        return UnreachableError(f"cannot reach the service at {self.url}: {reason}")

    @contextmanager
    def reading_stream(self) -> Iterator[None]:
        """Turn a network error while reading a streamed reply into an UnreachableError."""
        try:
            yield
        except httpx.RequestError as error:
            reason = failure_reason(error) or f"nothing came for {self.timeout:g} s"
            raise UnreachableError(f"the reply from {self.url} broke off before its end: {reason}") from error


def pause_after(failures: int) -> float:
    """How long to wait after this many failures in a row. It doubles, up to a limit, and is jittered."""
    doublings = min(failures - 1, 32)  # a long outage must not overflow a float
    longest = min(FIRST_PAUSE_SECONDS * 2.0**doublings, LONGEST_PAUSE_SECONDS)
    return _jitter.uniform(longest / 2, longest)


def is_unavailable(outcome: Outcome) -> bool:
    """Whether an attempt failed for want of the service, so that a later one may succeed."""
    if isinstance(outcome, Reply):
        return outcome.status in UNAVAILABLE_STATUSES
    return isinstance(outcome, httpx.RequestError | TimeoutError)


def failure_reason(outcome: Outcome) -> str | None:
    """Say why an attempt failed, or return None if it only ran out of time."""
    if isinstance(outcome, Reply):
        error = wire.api_error(outcome)
        is_ours = error.code != wire.UNEXPECTED_REPLY
        return str(error) if is_ours else f"{outcome.status} {httpx.codes.get_reason_phrase(outcome.status)}"
    if isinstance(outcome, TimeoutError | httpx.TimeoutException):
        return None
    return str(outcome) or "the connection was lost"
