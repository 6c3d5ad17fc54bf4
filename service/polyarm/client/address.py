"""Where requests go, and the key that they carry."""

import os
import re

import httpx

from polyarm import __version__
from polyarm.client import wire
from polyarm.client.steps import Attempt
from polyarm.errors import PolyarmError

DEFAULT_URL = "http://127.0.0.1:8000"

# The service closes an idle connection after 75 s. Dropping it sooner avoids sending on one that is closing.
POOL_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=30)


class Address:
    """The service's URL and API key."""

    def __init__(self, url: str | None, api_key: str | None) -> None:
        self.url = _checked_url(url or os.environ.get("POLYARM_URL") or DEFAULT_URL)
        self._headers = httpx.Headers(
            {"Content-Type": "application/json", "User-Agent": f"polyarm/{__version__}"}
        )
        if api_key := (api_key or os.environ.get("POLYARM_API_KEY", "")).strip():
            # Checked here because httpx would quote the key in its own error message.
            if not re.fullmatch(r"[ -~]+", api_key):
                raise PolyarmError("the API key must be one line of ASCII text")
            self._headers["Authorization"] = f"Bearer {api_key}"

    def http_request(self, attempt: Attempt) -> httpx.Request:
        request = attempt.request
        return httpx.Request(
            request.method,
            wire.build_url(self.url + request.path, request.query or {}),
            headers=self._headers,
            content=request.content,
            extensions={"timeout": httpx.Timeout(attempt.timeout).as_dict()},
        )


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
