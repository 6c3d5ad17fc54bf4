"""Who may call what. One check stands before every route, and what it does not know needs an admin."""

import re
from functools import lru_cache
from hashlib import blake2s
from hmac import compare_digest
from ipaddress import ip_address

from starlette.types import Scope

from polyarm.errors import ApiError
from polyarm.schemas.replies import Role
from polyarm.settings import Settings

OPEN_TO_ALL = re.compile(r"/(|healthz|readyz|docs|openapi\.json|(static|docs)/.*)")
FORWARDING_HEADERS = (
    b"forwarded",
    b"x-forwarded-for",
    b"x-forwarded-host",
    b"x-forwarded-proto",
    b"x-real-ip",
    b"via",
)
_HOST_NAME = re.compile(r"\[(.*)\](?::\d+)?|([^:]*)(?::\d+)?")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _names_this_machine(host_header: bytes) -> bool:
    match = _HOST_NAME.fullmatch(host_header.decode("latin-1"))
    return match is not None and is_loopback(match[1] or match[2] or "")


def _digest(key: bytes) -> bytes:
    """Comparing digests hides even the length of a key."""
    return blake2s(key).digest()


class Guard:
    def __init__(self, settings: Settings) -> None:
        roles: dict[Role, frozenset[str]] = {
            "app": settings.app_keys,
            "read": settings.read_keys,
            "admin": settings.admin_keys,
        }
        self._keys = [(_digest(key.encode()), role) for role, keys in roles.items() for key in keys]

    def admit(self, scope: Scope, headers: dict[bytes, bytes], *, is_traffic: bool) -> Role | None:
        """The caller's role, or None where none is needed. Anyone else is refused."""
        is_read = scope["method"] in ("GET", "HEAD")
        if is_read and OPEN_TO_ALL.fullmatch(scope["path"]):
            return None
        role = self._role_of_key(headers) if self._keys else _role_of_local_caller(scope, headers)
        if role == "app" and not (is_traffic or (is_read and scope["path"] == "/access")):
            raise ApiError("forbidden", "An app key may only select and reward; use a read or admin key.")
        if role == "read" and not is_read:
            raise ApiError("forbidden", "A read key may only GET; use an app or admin key.")
        return role

    def _role_of_key(self, headers: dict[bytes, bytes]) -> Role:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            given = _digest(key.strip())
            for known, role in self._keys:
                if compare_digest(given, known):
                    return role
        raise ApiError("unauthorized", "Send one of the service's keys as 'Authorization: Bearer KEY'.")


def _role_of_local_caller(scope: Scope, headers: dict[bytes, bytes]) -> Role:
    """Without keys, refuse other machines, proxies, and web pages that a local browser has open."""
    host, origin = headers.get(b"host", b""), headers.get(b"origin")
    if (
        scope["client"]
        and is_loopback(scope["client"][0])
        and _names_this_machine(host)
        and (origin is None or origin == b"http://" + host)
        and headers.keys().isdisjoint(FORWARDING_HEADERS)
    ):
        return "admin"
    raise ApiError(
        "forbidden",
        "With no keys set, only direct calls from this machine are served. To serve others, start the "
        "service with POLYARM_ADMIN_KEYS and POLYARM_APP_KEYS.",
    )
