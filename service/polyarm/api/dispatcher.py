"""Matches each request to its route, checks its key and its query, and records it for monitoring.

The routes are declared with FastAPI, and read from the app once at start-up. That uses parts of FastAPI that
are not public, which is why pyproject.toml bounds its version tightly.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from time import monotonic
from urllib.parse import parse_qsl

from fastapi import FastAPI, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query
from fastapi.routing import RouteContext, iter_route_contexts

from polyarm import monitoring
from polyarm.api import asgi_path, origins, scoping
from polyarm.api.access import Authenticator, check_role, declared_roles
from polyarm.api.fast_path import FastRoute, is_fast
from polyarm.api.http.connection import Responder
from polyarm.api.http.parser import HttpRequest
from polyarm.api.keyring import Keyring
from polyarm.api.problems import WrongMethodError, invalid, no_such_path
from polyarm.api.routes.public import PUBLIC_ENDPOINTS
from polyarm.engine import Engine
from polyarm.schemas.replies import Role
from polyarm.settings import ServiceSettings

access_log = logging.getLogger("polyarm.access")

CALLER_LEFT = 499  # the status recorded when a caller disconnects before its reply, as in nginx
PUBLIC_BODY_BYTES = 64 * 1024  # the body limit for a public key: as much as `sendBeacon` can carry
_SECRET_IN_QUERY = re.compile(rb"((?:ticket|key)=)[^&]*")


@dataclass(frozen=True, slots=True)
class Route:
    """What the dispatcher needs to know about a FastAPI route, before a request's body is read."""

    name: str
    endpoint: object
    methods: set[str]
    pattern: re.Pattern[str]
    is_of_an_experiment: bool  # whether its path starts with one
    roles: tuple[Role, ...] | None  # None if it needs no key
    query_names: list[str]
    fast: FastRoute | None  # None if FastAPI serves it
    for_public_keys: FastRoute | None  # the restricted endpoint that a public key gets instead, if any
    describe_failure: Callable[..., Response] | None  # see `problems.failing_as`


class Dispatcher:
    """The `RequestHandler` that all of a worker's connections hand their requests to."""

    def __init__(self, app: FastAPI, engine: Engine, keyring: Keyring, settings: ServiceSettings) -> None:
        self.engine = engine
        self._app = app
        self._authenticator = Authenticator(keyring, needs_key=settings.has_keys)
        self._engine_within = scoping.engines_by_scope(engine)
        self._origins = settings.origins
        self._logs_access = settings.access_log
        self._routes = [_describe(route) for route in iter_route_contexts(app.routes)]

    def admit(self, request: HttpRequest) -> tuple[Responder, bool]:
        """Route and authorise a request whose head has arrived, or raise ApiError to refuse it.

        Returns the function that will answer it, and whether its connection is now trusted (see `Capacity`).
        """
        if self._origins:
            request.cors_headers = origins.cors_headers(self._origins, request)
        for route in self._routes:
            if request.method in route.methods and (match := route.pattern.fullmatch(request.path)):
                break
        else:
            if origins.is_preflight(request):
                request.body_limit = 0
                return origins.answer_preflight, False
            self._authenticator.identify(request)  # a caller without a key gets 401 rather than 404
            raise self._no_route(request.path)
        request.route_name = route.name
        if route.describe_failure:
            request.describe_failure = partial(route.describe_failure, **match.groupdict())
        if not route.roles:
            request.body_limit = 0
            return partial(asgi_path.answer, self._app, self.engine, None), False
        caller, fast = self._authenticator.identify(request), route.fast
        if caller.role == "public" and route.for_public_keys:
            fast, request.body_limit = route.for_public_keys, PUBLIC_BODY_BYTES
        else:
            check_role(caller.role, route.roles)
        engine = self.engine
        if caller.scope is not None:
            id_in_path = match[1] if route.is_of_an_experiment else None
            scoping.check_route(caller.scope, route.endpoint, request.method, id_in_path)
            engine = self._engine_within(caller.scope)
        if request.query:
            _check_query(request.query, route.query_names)
        if fast:
            return partial(fast.answer, engine, match.groups()), caller.role != "public"
        return partial(asgi_path.answer, self._app, engine, caller), True

    def record(self, request: HttpRequest) -> None:
        """Count a finished request for Prometheus, and write it to the access log without any secret."""
        status = request.status or CALLER_LEFT
        count, observe = _meters(request.route_name, status)
        count()
        observe(monotonic() - request.began)
        if self._logs_access:
            peer = "{}:{}".format(*request.peer) if request.peer else "-"
            target = _SECRET_IN_QUERY.sub(rb"\1-", request.target).decode("ascii", "backslashreplace")
            access_log.info('%s - "%s %s HTTP/%s" %d', peer, request.method, target, request.version, status)

    def _no_route(self, path: str) -> Exception:
        """The error for a request that matches no route: 405 if its path exists, and otherwise 404."""
        allowed = {
            method for route in self._routes if route.pattern.fullmatch(path) for method in route.methods
        }
        return WrongMethodError(allowed) if allowed else no_such_path()


def _describe(route: RouteContext) -> Route:
    if not (route.name and route.methods and route.endpoint):
        raise TypeError(f"{route.path} is not a plain route, so it cannot declare who may call it")
    path_names = list(route.path_regex.groupindex)
    query_fields = [each for each in get_flat_params(route.dependant) if isinstance(each.field_info, Query)]
    public_endpoint = PUBLIC_ENDPOINTS.get(route.endpoint)
    on_fast_path = partial(FastRoute, path_names=path_names, status=route.status_code or 200)
    return Route(
        name=route.name,
        endpoint=route.endpoint,
        methods=route.methods | {"HEAD"} if "GET" in route.methods else route.methods,
        pattern=route.path_regex,
        is_of_an_experiment=str(route.path).startswith(scoping.EXPERIMENT_PATH),
        roles=declared_roles(route.endpoint),
        query_names=[field.alias for field in query_fields],
        fast=on_fast_path(route.endpoint) if is_fast(route.endpoint) else None,
        for_public_keys=on_fast_path(public_endpoint) if public_endpoint else None,
        describe_failure=getattr(route.endpoint, "describe_failure", None),
    )


def _check_query(query: bytes, known: list[str]) -> None:
    """Refuse unknown and repeated query parameters.

    If one were ignored, the caller might believe that its filter or its key had been applied.
    """
    given = Counter(name for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    unknown = f"there is no such query parameter (this path takes {', '.join(known) or 'none'})"
    faults = [
        {
            "loc": [name],
            "type": "query",
            "msg": "give this query parameter once" if name in known else unknown,
        }
        for name, times in given.items()
        if name not in known or times > 1
    ]
    if faults:
        raise invalid(faults)


@cache
def _meters(route: str, status: int) -> tuple[Callable[[], None], Callable[[float], None]]:
    """The functions that count a request and record its latency. They are cached, as `labels` is slow."""
    return monitoring.requests.labels(route, status).inc, monitoring.latency.labels(route).observe
