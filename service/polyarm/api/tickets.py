"""Download tickets: short-lived signed tokens that let a browser fetch one export without a key.

A link cannot carry a header, so the ticket goes in its URL. It is an expiry time and an HMAC of that time and
the export's path, so nothing is stored and any replica can check it.
"""

import hmac
from collections.abc import Iterable
from time import time

from polyarm.errors import ApiError

LIFETIME_SECONDS = 60


def issue(secret: bytes, path: str) -> str:
    return _ticket(secret, path, b"%d" % (time() + LIFETIME_SECONDS)).decode()


def check(ticket: bytes, path: str, secrets: Iterable[bytes]) -> None:
    """Refuse the request with 401 unless the ticket is unexpired, and signed for this path by a secret."""
    expiry, _, _ = ticket.partition(b".")
    is_signed = any(hmac.compare_digest(ticket, _ticket(secret, path, expiry)) for secret in secrets)
    if not (is_signed and time() < int(expiry)):
        raise ApiError("unauthorized", "This ticket has expired or is for another path; ask /tickets again.")


def attachment_header(path: str) -> bytes:
    """The header that makes a browser save an export. Nothing in a ticket's path needs escaping."""
    _, _, id, file = path.split("/")
    return f'content-disposition: attachment; filename="{id}-{file}"\r\n'.encode()


def _ticket(secret: bytes, path: str, expiry: bytes) -> bytes:
    return expiry + b"." + hmac.digest(secret, expiry + b"." + path.encode(), "sha256")[:16].hex().encode()
