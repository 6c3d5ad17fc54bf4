"""Download tickets: short-lived signed tokens that let a browser fetch one export without a key.

A link cannot carry a header, so the ticket goes in its URL. It is an expiry time, a label of its signer,
and an HMAC of the time and the export's path, so nothing is stored and any replica can check it.
"""

import hmac
from functools import cached_property
from hashlib import blake2s, scrypt
from time import time

LIFETIME_SECONDS = 60


class Secret:
    """What a key signs its tickets with.

    Other people can see tickets and fingerprints, so both come from scrypt, which makes guessing a key slow.
    That is too slow to do for every key of a long file, so it waits until it is needed, and the label tells
    which secrets a ticket could be from.
    """

    def __init__(self, key: str, owner: str) -> None:
        self.label = blake2s(owner.encode(), digest_size=4).hexdigest().encode()
        self._key = key

    @property
    def fingerprint(self) -> str:
        return self._stretched[:3].hex()

    def sign(self, message: bytes) -> bytes:
        return hmac.digest(self._stretched[3:], message, "sha256")[:16].hex().encode()

    @cached_property
    def _stretched(self) -> bytes:
        return scrypt(self._key.encode(), salt=b"polyarm", n=2**14, r=8, p=1, dklen=35)


def issue(secret: Secret, path: str) -> str:
    return _ticket(secret, path, b"%d" % (time() + LIFETIME_SECONDS)).decode()


def is_valid(ticket: bytes, path: str, secret: Secret) -> bool:
    """Whether the ticket is unexpired, and signed for this path by this secret."""
    expiry, _, signed = ticket.partition(b".")
    return (
        signed.startswith(secret.label)
        and hmac.compare_digest(ticket, _ticket(secret, path, expiry))
        and time() < int(expiry)
    )


def attachment_header(path: str) -> bytes:
    """The header that makes a browser save an export. Nothing in a ticket's path needs escaping."""
    _, _, id, file = path.split("/")
    return f'content-disposition: attachment; filename="{id}-{file}"\r\n'.encode()


def _ticket(secret: Secret, path: str, expiry: bytes) -> bytes:
    return expiry + b"." + secret.label + secret.sign(expiry + b"." + path.encode())
