"""Authentication and authorisation: who the caller is, and which routes its role may call.

A route declares its roles with `@allow` or `@keyless`. A route that declares nothing is for admins alone.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2s, scrypt
from ipaddress import ip_address
from typing import Literal, NamedTuple
from urllib.parse import unquote_to_bytes

from polyarm.api import origins, tickets
from polyarm.api.http.parser import HttpRequest
from polyarm.errors import ApiError
from polyarm.schemas.replies import Role
from polyarm.settings import ServiceSettings

# Any of these shows that a request came through a proxy, even if it comes from this machine.
FORWARDING_HEADERS = (
    b"forwarded",
    b"x-forwarded-for",
    b"x-forwarded-host",
    b"x-forwarded-proto",
    b"x-real-ip",
    b"via",
)
# A Host header: an IPv6 address in brackets or any other name, and then perhaps a port.
_HOST_NAME = re.compile(r"\[(.*)\](?::\d+)?|([^:]*)(?::\d+)?")


class Caller(NamedTuple):
    """The authenticated sender of a request."""

    role: Role
    name: str  # shown in revisions and in the service's log
    secret: bytes = b""  # signs the download tickets that this caller asks for


# The callers of a service that has no keys: a program on this machine, and a page from a listed origin.
LOCAL_CALLER = Caller("admin", "local")
LOCAL_PAGE = Caller("app", "local")
TICKET_HOLDER = Caller("read", "ticket")


def allow[Endpoint](*roles: Literal["app", "read"]) -> Callable[[Endpoint], Endpoint]:
    """Let these roles call a route, as well as admins. Public keys are let in only by routes/public.py."""

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["roles"] = (*roles, "admin")
        return endpoint

    return declare


def keyless[Endpoint](endpoint: Endpoint) -> Endpoint:
    """Let anyone call a route without a key. Its body is ignored, and its query is not checked."""
    vars(endpoint)["roles"] = None
    return endpoint


def declared_roles(endpoint: object) -> tuple[Role, ...] | None:
    """The roles that may call an endpoint, or None if it needs no key."""
    return getattr(endpoint, "roles", ("admin",))


def check_role(role: Role, allowed: tuple[Role, ...]) -> None:
    """Refuse the request with 403 unless its role is among those allowed."""
    if role == "public":
        raise ApiError("forbidden", "A public key may only select, rank and reward, and not in batches.")
    if role not in allowed:
        raise ApiError("forbidden", f"This key has the role {role}; use one with {' or '.join(allowed)}.")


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
    """Hash a key before it is looked up, so that the look-up's timing reveals nothing about real keys."""
    return blake2s(key).digest()


def _caller(role: Role, key: str) -> Caller:
    """The caller that a key identifies. Admin and read keys get a name and a ticket secret of their own.

    Other people can see names and tickets, so both are derived with scrypt, which makes guessing a key slow.
    """
    if role not in ("admin", "read"):
        return Caller(role, role)
    hashed = scrypt(key.encode(), salt=b"polyarm", n=2**14, r=8, p=1, dklen=35)
    return Caller(role, f"{role}-{hashed[:3].hex()}", hashed[3:])


def _take_from_query(request: HttpRequest, name: bytes) -> bytes | None:
    """Remove a parameter from the request's query and return its value. The route never sees it."""
    parts = request.query.split(b"&")
    for part in parts:
        if part.startswith(name + b"="):
            parts.remove(part)
            request.query = b"&".join(parts)
            return unquote_to_bytes(part.partition(b"=")[2])
    return None


class Authenticator:
    """Identifies the caller of each request, by the keys in the service's settings."""

    def __init__(self, settings: ServiceSettings) -> None:
        roles: dict[Role, frozenset[str]] = {
            "app": settings.app_keys,
            "public": settings.public_keys,
            "read": settings.read_keys,
            "admin": settings.admin_keys,
        }
        self._keys = {
            _digest(key.encode()): _caller(role, key) for role, keys in roles.items() for key in keys
        }

    def identify(self, request: HttpRequest) -> Caller:
        """Return the request's caller, or raise ApiError if it has no valid credentials."""
        if request.query and (caller := self._named_in_query(request)):
            return caller
        if not self._keys:
            return _local_caller(request)
        scheme, _, key = request.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            key = request.headers.get(b"x-api-key", b"")
        if caller := self._holder_of(key.strip(), request):
            return caller
        raise ApiError("unauthorized", "Send one of the service's keys as 'Authorization: Bearer KEY'.")

    def _named_in_query(self, request: HttpRequest) -> Caller | None:
        """The caller that a `ticket` or `public_key` in the query identifies, if there is either.

        These are for links and `navigator.sendBeacon`, which cannot set a header. URLs get logged, so a
        secret key is never accepted in one.
        """
        if ticket := _take_from_query(request, b"ticket"):
            signers = [caller for caller in self._keys.values() if caller.secret]
            secrets = [signer.secret for signer in (signers if self._keys else [_local_caller(request)])]
            tickets.check(ticket, request.path, secrets)
            return TICKET_HOLDER
        if key := _take_from_query(request, b"public_key"):
            caller = self._holder_of(key, request)
            if caller and caller.role == "public":
                return caller
            raise ApiError("unauthorized", "public_key must be one of the service's POLYARM_PUBLIC_KEYS.")
        return None

    def _holder_of(self, key: bytes, request: HttpRequest) -> Caller | None:
        caller = self._keys.get(_digest(key))
        # A page can send a public key without a CORS preflight, so the browser would not have stopped it.
        if caller and caller.role == "public" and origins.is_unlisted(request):
            raise origins.not_listed()
        return caller


def _local_caller(request: HttpRequest) -> Caller:
    """The caller of a service that has no keys, which serves only direct calls from this machine.

    It refuses other machines, proxies, and pages from origins that are not listed. Checking the Host header
    stops DNS rebinding.
    """
    headers = request.headers
    host, origin = headers.get(b"host", b""), headers.get(b"origin")
    if (
        request.peer
        and is_loopback(request.peer[0])
        and _names_this_machine(host)
        and headers.keys().isdisjoint(FORWARDING_HEADERS)
    ):
        if origin is None or origin == b"http://" + host:
            return LOCAL_CALLER
        if request.cors_headers:
            return LOCAL_PAGE
    raise ApiError(
        "forbidden",
        "With no keys set, only direct calls from this machine are served. To serve others, start the "
        "service with POLYARM_ADMIN_KEYS and POLYARM_APP_KEYS.",
    )
