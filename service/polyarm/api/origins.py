"""CORS: which origins' pages may call the service, and the headers that tell their browsers so."""

from polyarm.api.http.parser import HttpRequest
from polyarm.api.http.sender import Sender
from polyarm.errors import ApiError

_READABLE = b"access-control-allow-origin: %b\r\naccess-control-expose-headers: retry-after\r\n"
# `navigator.sendBeacon` always sends credentials, so they must be allowed. The service reads no cookies.
_WITH_COOKIES = b"access-control-allow-credentials: true\r\n"
# Any header is let through, since tracing libraries add their own to every request.
_PREFLIGHT = (
    b"access-control-allow-methods: GET, POST, PUT, PATCH, DELETE\r\n"
    b"access-control-allow-headers: %b\r\n"
    b"access-control-max-age: 7200\r\n"
)


def cors_headers(origins: frozenset[str], request: HttpRequest) -> bytes:
    """The CORS header lines for a request's reply. There are none unless its origin is allowed."""
    origin = request.headers.get(b"origin")
    if origin is None:
        return b""
    if origin.decode("latin-1") in origins:
        return _READABLE % origin + _WITH_COOKIES
    if "*" not in origins:
        return b""
    # Browsers allow credentials only for an origin that is named. Among unknown pages, just a beacon gets
    # that, known by its key in the query: a proxy in front may let callers in by their cookies.
    if b"&public_key=" in b"&" + request.query:
        return _READABLE % origin + _WITH_COOKIES
    return _READABLE % b"*"


def is_unlisted(request: HttpRequest) -> bool:
    """Whether a request comes from another site's page whose origin is not allowed."""
    headers = request.headers
    # The origin "null" counts as no origin, since a beacon sends it under a strict Referrer-Policy.
    origin = headers.get(b"origin", b"null")
    return not (
        request.cors_headers
        or origin == b"null"
        or origin.partition(b"://")[2] == headers.get(b"host")
        or headers.get(b"sec-fetch-site") == b"same-origin"
    )


def not_listed() -> ApiError:
    return ApiError("forbidden", "This page's origin may not call the service; add it to POLYARM_ORIGINS.")


def is_preflight(request: HttpRequest) -> bool:
    return request.method == "OPTIONS" and b"access-control-request-method" in request.headers


def answer_preflight(request: HttpRequest, sender: Sender) -> None:
    if request.cors_headers:
        asked = request.headers.get(b"access-control-request-headers", b"")
        sender.send(request, 204, _PREFLIGHT % asked, b"")
    else:
        sender.refuse(request, not_listed())
