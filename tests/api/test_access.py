"""Who may call what, with keys and without."""

import re
from typing import get_args

import pytest
from fastapi.routing import iter_route_contexts

from polyarm.schemas.replies import Role
from tests.api.driver import STATUS, Experiment, ok, refused
from tests.conftest import DATABASES
from tests.support.clocked import ClockedService

ELSEWHERE = "192.0.2.1"  # only ever written into a request, as its sender
OPEN_TO_ALL = {"/", "/healthz", "/readyz", "/docs", "/openapi.json", "/polyarm.js"}
OPEN_FILES = {"/static/{file:path}": "/static/icon.svg", "/docs/files/{file:path}": "/docs/files/favicon.png"}
FLAGS = {"/ofrep/v1/evaluate/flags", "/ofrep/v1/evaluate/flags/x"}
FOR_PUBLIC_KEYS = FLAGS | {"/experiments/x/select", "/experiments/x/rank", "/experiments/x/reward"}
TRAFFIC = FOR_PUBLIC_KEYS | {"/batch/select", "/batch/rank", "/batch/reward"}


@pytest.fixture(scope="module", params=DATABASES)
def keyed(request, new_database):
    keys = {"admin_keys": "admin, admin-2,", "app_keys": "app", "read_keys": "read", "public_keys": "public"}
    with ClockedService(new_database(request.param), **keys) as service:
        yield service


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def every_call(service):
    """The method and a path of each route that the app has, and whether it is meant to be open."""
    calls = []
    for route in iter_route_contexts(service.app.routes):
        path = OPEN_FILES.get(route.path) or re.sub(r"{.*?}", "x", route.path)
        for method in sorted(route.methods):
            calls.append((method, path, method == "GET" and route.path in OPEN_TO_ALL | OPEN_FILES.keys()))
    assert {path for _, path, _ in calls} > TRAFFIC | OPEN_TO_ALL
    return calls


def assert_closed(reply, code):
    if reply.url.path in FLAGS:
        assert ok(reply, STATUS[code])["errorCode"] == "GENERAL"
    else:
        refused(reply, code)


def assert_closed_to_strangers(service, code):
    for method, path, is_open in every_call(service):
        reply = service.http.request(method, path)
        if is_open:
            assert reply.status_code == 200, path
        else:
            assert_closed(reply, code)


class TestWithKeys:
    def test_every_route_is_closed_to_a_caller_without_one(self, keyed):
        assert_closed_to_strangers(keyed, "unauthorized")

    @pytest.mark.parametrize("role", ["admin", "app", "read"])
    def test_every_route_against_a_role(self, keyed, role):
        assert ok(keyed.http.get("/access", headers=bearer(role))) == {"role": role}
        for method, path, is_open in every_call(keyed):
            allowed = {
                "admin": True,
                "app": path in TRAFFIC or path.endswith("/alias") or path == "/access",
                "read": method == "GET" or path in ("/tickets", "/experiments/x/preview"),
            }
            reply = keyed.http.request(method, path, headers=bearer(role))
            if is_open or allowed[role]:
                assert reply.status_code in (200, 404, 422), path
            else:
                assert_closed(reply, "forbidden")

    @pytest.mark.parametrize(
        "sent",
        [
            {"headers": bearer("public")},
            {"headers": {"X-API-Key": "public"}},
            {"params": {"public_key": "public"}},
        ],
        ids=["bearer", "x-api-key", "query"],
    )
    def test_every_route_against_a_public_key(self, keyed, sent):
        for method, path, is_open in every_call(keyed):
            reply = keyed.http.request(method, path, **sent)
            if is_open or (method == "POST" and path in FOR_PUBLIC_KEYS):
                assert reply.status_code in (200, 404, 422), path
            else:
                refused(reply, "forbidden", "A public key may only")

    @pytest.mark.parametrize("key", ["admin", "app", "read", "unknown"])
    def test_no_other_key_is_taken_from_a_url(self, keyed, key):
        refused(keyed.http.get("/access", params={"public_key": key}), "unauthorized", "POLYARM_PUBLIC_KEYS")

    @pytest.mark.parametrize(
        ("role", "method", "path", "advice"),
        [
            ("app", "POST", "/forget", "with admin."),
            ("read", "POST", "/forget", "with admin."),
            ("app", "GET", "/metrics", "with read or admin."),
            ("read", "POST", "/batch/select", "with app or admin."),
        ],
    )
    def test_a_refusal_names_the_roles_that_work(self, keyed, role, method, path, advice):
        refused(keyed.http.request(method, path, headers=bearer(role)), "forbidden", advice)

    def test_a_route_that_declares_nothing_is_for_admins(self, new_database):
        service = ClockedService(new_database("sqlite"), **{f"{role}_keys": role for role in get_args(Role)})
        service.app.get("/undeclared")(lambda: "reached")
        with service:
            refused(service.http.get("/undeclared"), "unauthorized")
            for role in ("app", "read", "public"):
                refused(service.http.get("/undeclared", headers=bearer(role)), "forbidden")
            assert ok(service.http.get("/undeclared", headers=bearer("admin"))) == "reached"

    def test_a_refused_caller_changes_nothing(self, keyed):
        http, path = keyed.http, "/experiments/guarded"
        ok(http.post("/experiments", json={"id": "guarded", "arms": ["a"]}, headers=bearer("admin-2")), 201)
        refused(http.post(f"{path}/select"), "unauthorized")
        refused(http.post(f"{path}/select", headers=bearer("read")), "forbidden")
        ok(http.post(f"{path}/select", headers=bearer("app")))
        refused(http.delete(path, headers=bearer("app")), "forbidden")
        assert ok(http.get(path, headers=bearer("read")))["arms"][0]["selections"] == 1

    @pytest.mark.parametrize(
        "header", ["", "Bearer", "admin", "Basic admin", "Bearer admi", "Bearer ADMIN", b"Bearer \xff"]
    )
    def test_only_a_whole_bearer_key_will_do(self, keyed, header):
        refused(reply := keyed.http.get("/access", headers={"Authorization": header}), "unauthorized")
        assert reply.headers["www-authenticate"] == "Bearer"

    def test_a_key_works_from_anywhere(self, keyed, monkeypatch):
        monkeypatch.setattr(keyed, "peer", ELSEWHERE)
        headers = {"Authorization": "bearer app", "Host": "bandits.example", "X-Forwarded-For": ELSEWHERE}
        assert ok(keyed.http.get("/access", headers=headers)) == {"role": "app"}

    def test_a_path_that_only_looks_open_or_like_traffic(self, keyed):
        for path in (
            "/static/%2e%2e/experiments",
            "/docs/files/..%2f..%2fmetrics",
            "/static/..%2fsettings.py",
        ):
            refused(keyed.http.get(path), "not_found")
        for path in ("/healthz/x", "/healthz%0a", "/docs/..%2fmetrics", "/nothing"):
            refused(keyed.http.get(path), "unauthorized")
        for method, code in {"POST": "method_not_allowed", "PATCH": "forbidden"}.items():
            refused(keyed.http.request(method, "/experiments/x/arms/select", headers=bearer("app")), code)
        assert keyed.http.head("/experiments").status_code == 401


class TestWithoutKeys:
    @pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:8000", "[::1]:8000"])
    def test_a_local_caller_is_an_admin(self, api, host):
        for origin in ({}, {"Origin": f"http://{host}"}):
            assert ok(api.get("/access", headers={"Host": host, **origin})) == {"role": "admin"}

    def test_every_route_is_closed_to_another_machine(self, clocked, monkeypatch):
        monkeypatch.setattr(clocked, "peer", ELSEWHERE)
        assert_closed_to_strangers(clocked, "forbidden")

    @pytest.mark.parametrize(
        "headers",
        [
            *[{"Host": host} for host in ("bandits.example", "localhost.example", "127.0.0.1.example", "")],
            *[{"Origin": origin} for origin in ("https://shop.example", "http://localhost:1", "null")],
            *[{name: "127.0.0.1"} for name in ("X-Forwarded-For", "X-Real-IP", "Forwarded", "Via")],
        ],
        ids=repr,
    )
    def test_proxies_and_other_web_pages_are_refused(self, service, headers):
        experiment = Experiment.create(service.http)
        reply = service.http.post(f"{experiment.path}/select", headers=headers)
        refused(reply, "forbidden", "POLYARM_ADMIN_KEYS")
        refused(service.http.delete(experiment.path, headers=headers), "forbidden")
        assert experiment.log() == []
