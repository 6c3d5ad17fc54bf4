"""One request to the service, tried again within its deadline for as long as that is safe."""

import os
import random
import re
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from polyarm import __version__
from polyarm.client import wire
from polyarm.errors import PolyarmError, UnreachableError

DEFAULT_URL = "http://127.0.0.1:8000"
FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1.0
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
UNAVAILABLE_STATUSES = (502, 503, 504)

# The service closes an idle connection after 75 s. Dropping it sooner avoids sending on one that is closing.
POOL_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=30)

# Drawing from the global generator would disturb an application that has seeded it.
_jitter = random.SystemRandom()


@dataclass(slots=True)
class Attempt:
    """One try at a request: wait for `pause` seconds, then spend at most `timeout` on it.

    With `stream`, the body of a successful reply is left unread.
    """

    request: httpx.Request
    pause: float
    timeout: float
    stream: bool


type AttemptResult = httpx.Response | httpx.RequestError | TimeoutError
# A call in progress: it yields attempts, is sent the result of each, and returns a T.
type Steps[T] = Generator[Attempt, AttemptResult, T]


class Service:
    """The service's URL and API key, and the retry loop for requests to it."""

    def __init__(self, url: str | None, api_key: str | None, timeout: float) -> None:
        self.url = _checked_url(url or os.environ.get("POLYARM_URL") or DEFAULT_URL)
        self._timeout = timeout
        self._headers = httpx.Headers(
            {"Content-Type": "application/json", "User-Agent": f"polyarm/{__version__}"}
        )
        if api_key := (api_key or os.environ.get("POLYARM_API_KEY", "")).strip():
            # Checked here because httpx would quote the key in its own error message.
            if not re.fullmatch(r"[ -~]+", api_key):
                raise PolyarmError("the API key must be one line of ASCII text")
            self._headers["Authorization"] = f"Bearer {api_key}"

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
    ) -> Steps[httpx.Response]:
        """Yield attempts until one succeeds, and return its response.

        Raise ApiError if the service refuses, and UnreachableError if time runs out. Once the request may
        have reached the service, it is retried only if it is `idempotent`: applying it twice does no harm.
        """
        timeout = self._timeout if timeout is None else timeout
        deadline = time.monotonic() + timeout
        url = wire.build_url(self.url + path, query or {})
        content = body if body is None or isinstance(body, bytes) else wire.encode(body)
        pause, backoff, sent = 0.0, FIRST_PAUSE_SECONDS, False
        reason = f"no answer within {timeout:g} s"

        while (left := deadline - time.monotonic() - pause) > 0:
            request = httpx.Request(
                method,
                url,
                headers=self._headers,
                content=content,
                extensions={"timeout": httpx.Timeout(left).as_dict()},
            )
            outcome = yield Attempt(request, pause, left, stream)
            if isinstance(outcome, httpx.Response):
                if outcome.is_success:
                    return outcome
                if outcome.status_code not in UNAVAILABLE_STATUSES:
                    raise wire.api_error(outcome)
            # A timeout keeps the earlier reason, since the last attempt may have had next to no time.
            reason = _failure_reason(outcome) or reason
            sent = sent or not isinstance(outcome, NEVER_SENT)
            if sent and not idempotent:
                break
            pause = _jitter.uniform(backoff / 2, backoff)
            backoff = min(2 * backoff, LONGEST_PAUSE_SECONDS)

        warning = "; the request may have been applied" if sent and method != "GET" else ""
        raise UnreachableError(f"cannot reach the service at {self.url}: {reason}{warning}")

    @contextmanager
    def reading_stream(self) -> Iterator[None]:
        """Turn a network error while reading a streamed reply into an UnreachableError."""
        try:
            yield
        except httpx.RequestError as error:
            reason = _failure_reason(error) or f"nothing came for {self._timeout:g} s"
            raise UnreachableError(f"the reply from {self.url} broke off before its end: {reason}") from error


def _failure_reason(outcome: AttemptResult) -> str | None:
    """Say why an attempt failed, or return None if it only ran out of time."""
    if isinstance(outcome, httpx.Response):
        is_ours = outcome.headers.get("Content-Type", "").startswith("application/problem+json")
        return str(wire.api_error(outcome)) if is_ours else f"{outcome.status_code} {outcome.reason_phrase}"
    if isinstance(outcome, TimeoutError | httpx.TimeoutException):
        return None
    return str(outcome) or "the connection was lost"


def _checked_url(text: str) -> str:
    # The text is not quoted, as it may hold a password.
    advice = f"the service's URL must look like {DEFAULT_URL}, with no password or query"
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        raise PolyarmError(advice) from None
    has_address = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    if not has_address or url.userinfo or url.query or url.fragment:
        raise PolyarmError(advice)
    return str(url).rstrip("/")
