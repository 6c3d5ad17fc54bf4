"""Who may call what. A route declares it, and one that declares nothing is for admins alone."""

import re
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2s, scrypt
from ipaddress import ip_address
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import unquote_to_bytes

from polyarm.api import origins, tickets
from polyarm.api.http.parser import HttpRequest
from polyarm.errors import ApiError
from polyarm.schemas.replies import Role
from polyarm.settings import ServiceSettings

Endpoint = TypeVar("Endpoint")

FORWARDING_HEADERS = (
    b"forwarded",
    b"x-forwarded-for",
    b"x-forwarded-host",
    b"x-forwarded-proto",
    b"x-real-ip",
    b"via",
)
_HOST_NAME = re.compile(r"\[(.*)\](?::\d+)?|([^:]*)(?::\d+)?")


class Caller(NamedTuple):
    role: Role
    name: str  # for revisions and the log
    secret: bytes = b""  # that its tickets are signed with


LOCAL_CALLER = Caller("admin", "local")
LOCAL_PAGE = Caller("app", "local")
TICKET_HOLDER = Caller("read", "ticket")


def allow(*roles: Literal["app", "read"]) -> Callable[[Endpoint], Endpoint]:
    """Lets these roles call a route, as an admin always may. Public keys are let in by routes/public.py."""

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["roles"] = (*roles, "admin")
        return endpoint

    return declare


def keyless(endpoint: Endpoint) -> Endpoint:
    """Lets anyone call a route. It gets no body, and any query is let through."""
    vars(endpoint)["roles"] = None
    return endpoint


def declared_roles(endpoint: object) -> tuple[Role, ...] | None:
    """None for a keyless route."""
    return getattr(endpoint, "roles", ("admin",))


def check_role(role: Role, allowed: tuple[Role, ...]) -> None:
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
    """How long it takes to look a digest up tells nothing about any key."""
    return blake2s(key).digest()


def _caller(role: Role, key: str) -> Caller:
    """Others may see a caller's name or ticket, so both come of a hash that is slow to guess from."""
    if role not in ("admin", "read"):
        return Caller(role, role)
    hashed = scrypt(key.encode(), salt=b"polyarm", n=2**14, r=8, p=1, dklen=35)
    return Caller(role, f"{role}-{hashed[:3].hex()}", hashed[3:])


def _take_from_query(request: HttpRequest, name: bytes) -> bytes | None:
    """The route is left with the rest of the query."""
    parts = request.query.split(b"&")
    for part in parts:
        if part.startswith(name + b"="):
            parts.remove(part)
            request.query = b"&".join(parts)
            return unquote_to_bytes(part.partition(b"=")[2])
    return None


class Authenticator:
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
        """One who has no role is refused."""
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
        """A link and a beacon can set no header. URLs get logged, so no secret key is taken from one."""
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
        if caller and caller.role == "public" and origins.is_unlisted(request):  # it needs no preflight
            raise origins.not_listed()
        return caller


def _local_caller(request: HttpRequest) -> Caller:
    """Without keys, refuse other machines, proxies, and the pages of origins that are not listed."""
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
