"""Posting a notice to the address that the operator has set, signed as Standard Webhooks describes."""

import asyncio
import html
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from ssl import SSLContext

from pydantic_core import to_json
lazy import httpx
lazy import standardwebhooks

from polyarm.schemas.replies import Notice

TIMEOUT_SECONDS = 10  # for the whole exchange, so that an answer which trickles in cannot last for ever


class Webhook:
    def __init__(self, url: str, secret: str | None) -> None:
        self._url, self._secret = url, secret

    async def post(self, notice: Notice) -> str | None:
        """Return why it failed, if it did. That never quotes the address, which is often a secret."""
        body = _body(notice)
        client = httpx.AsyncClient(verify=await asyncio.to_thread(_tls), timeout=None)
        # Streaming leaves the answer's body unread, however long it is.
        exchange = client.stream("POST", self._url, content=body, headers=self._headers(notice, body))
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS), client, exchange as answer:
                return None if answer.is_success else f"the webhook answered with status {answer.status_code}"
        except TimeoutError:
            return f"the webhook did not answer within {TIMEOUT_SECONDS} seconds"
        except httpx.HTTPError as error:
            return f"the webhook could not be reached ({type(error).__name__})"

    def _headers(self, notice: Notice, body: bytes) -> dict[str, str]:
        id, now = str(notice.id), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
        }
        if self._secret:
            headers["webhook-signature"] = standardwebhooks.Webhook(self._secret).sign(id, now, body)
        return headers


def _body(notice: Notice) -> bytes:
    """Slack reads <...> in `text` as a link or a mention, and *...* as bold unless `mrkdwn` is false."""
    return to_json(asdict(notice) | {"text": html.escape(notice.text, quote=False), "mrkdwn": False})


@cache
def _tls() -> SSLContext:
    """Loading the certificates takes long enough to delay requests, so it is done once, on a thread."""
    return httpx.create_ssl_context()
