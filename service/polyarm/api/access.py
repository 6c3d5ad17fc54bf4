"""Authentication and authorisation: who the caller is, and which routes its role may call.

A route declares its roles with `@allow` or `@keyless`. A route that declares nothing is for admins alone.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from ipaddress import ip_address
from typing import Literal
from urllib.parse import unquote_to_bytes

from polyarm.api import origins, tickets
from polyarm.api.http.parser import HttpRequest
from polyarm.api.keyring import Caller, Keyring, digest
from polyarm.errors import ApiError
from polyarm.schemas.replies import Role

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

# The callers of a service that has no keys: a program on this machine, and a page from a listed origin.
LOCAL_CALLER = Caller("admin", "local", tickets.Secret("", "local"))
LOCAL_PAGE = Caller("app", "local")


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
    """Identifies the caller of each request, so a revoked key is refused on an open connection too."""

    def __init__(self, keyring: Keyring, *, needs_key: bool) -> None:
        self._keyring = keyring
        self._needs_key = needs_key

    def identify(self, request: HttpRequest) -> Caller:
        """Return the request's caller, or raise ApiError if it has no valid credentials."""
        if request.query and (caller := self._named_in_query(request)):
            return caller
        if not self._needs_key:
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
            return self._holder_of_ticket(ticket, request)
        if key := _take_from_query(request, b"public_key"):
            caller = self._holder_of(key, request)
            if caller and caller.role == "public":
                return caller
            raise ApiError(
                "unauthorized", "public_key must be a public key, such as one in POLYARM_PUBLIC_KEYS."
            )
        return None

    def _holder_of_ticket(self, ticket: bytes, request: HttpRequest) -> Caller:
        """A ticket reaches no more than its signer does now, and ends with the signer's key."""
        for signer in self._keyring.callers.values() if self._needs_key else [_local_caller(request)]:
            if signer.secret and tickets.is_valid(ticket, request.path, signer.secret):
                return Caller("read", "ticket", scope=signer.scope, has_ticket=True)
        raise ApiError("unauthorized", "This ticket has expired or is for another path; ask /tickets again.")

    def _holder_of(self, key: bytes, request: HttpRequest) -> Caller | None:
        caller = self._keyring.callers.get(digest(key))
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
