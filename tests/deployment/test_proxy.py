"""What nginx passes on, what it repeats, and how it fails."""

import httpx
import pytest

from polyarm import Client, UnreachableError, limits
from tests.deployment.nginx import nginx
from tests.support.programs import free_port
from tests.support.stub import break_off, stub_server


def send(method, url, **options):
    return httpx.request(method, url, trust_env=False, timeout=60, **options)


def assert_problem(reply, status, code):
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/problem+json")
    problem = reply.json()
    assert problem.keys() == {"status", "title", "detail", "code"}
    assert (problem["status"], problem["code"]) == (status, code)


def test_nginxs_own_failures_look_like_the_services():
    with nginx(free_port(), free_port()) as url:
        reply = send("POST", f"{url}/experiments/cta/select")
        assert_problem(reply, 503, "unavailable")
        assert reply.headers["Retry-After"] == "1"
        too_much = b" " * (limits.BODY_BYTES + 1)
        assert_problem(send("POST", f"{url}/batch/select", content=too_much), 413, "too_large")
        assert_problem(send("POST", f"{url}/batch/select", content=iter([too_much])), 413, "too_large")
        assert_problem(send("GET", f"{url}/{'a' * 20_000}"), 400, "invalid_request")
        assert_problem(send("GET", url, headers={"Cookie": "a" * 20_000}), 400, "invalid_request")
        assert_problem(send("TRACE", url), 405, "method_not_allowed")
        assert_problem(send("GET", f"{url}/.problem/unavailable"), 404, "not_found")


@pytest.mark.parametrize("method", ["POST", "PATCH"])
def test_a_write_that_may_have_been_applied_is_not_sent_again(method):
    received = []
    with stub_server(received.append) as one, stub_server(received.append) as two, nginx(one, two) as url:
        assert_problem(send(method, f"{url}/experiments/cta", content=b"{}"), 503, "unavailable")
    assert len(received) == 1


def test_a_log_that_breaks_off_does_not_pass_for_whole():
    with (
        stub_server(lambda request: break_off(request, b"{}\n" * 10_000)) as port,
        nginx(port, port) as url,
        Client(url) as client,
        pytest.raises(UnreachableError, match="broke off"),
    ):
        list(client.export("cta"))


def test_requests_reach_the_replica_that_is_up_unchanged(start_service):
    replica = start_service(admin_keys="secret")
    names = ["a/b", "../x", "a//b?c#d", "100%", "日本語"]
    with nginx(free_port(), replica.port) as url, Client(url, "secret") as client:
        client.create_experiment("cta", names)
        for name in names:
            changed = client.update_arm("cta", name, payload=name)
        assert [arm.payload for arm in changed.arms] == names

        key, largest = {"Authorization": "Bearer secret"}, b"{}".ljust(limits.BODY_BYTES)
        assert send("POST", f"{url}/experiments/cta/select", content=largest, headers=key).status_code == 200
        assert "polyarm_requests_total" in send("GET", f"{url}/metrics/2", headers=key).text
        assert_problem(send("GET", f"{url}/metrics/1", headers=key), 503, "unavailable")
        assert_problem(send("GET", f"{url}/metrics/2"), 401, "unauthorized")


def test_a_replica_without_keys_serves_no_one_through_the_proxy(service):
    with nginx(service.port, service.port) as url:
        assert_problem(send("GET", f"{url}/experiments"), 403, "forbidden")


def test_each_address_has_a_rate_for_public_keys_alone():
    def answer(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")

    public = [
        {"params": {"public_key": "pk.1"}},
        {"headers": {"Authorization": "Bearer pk.1"}},
        {"headers": {"Authorization": "bearer \t pk+2"}},
        {"headers": {"Authorization": "Basic x", "X-API-Key": "pk+2"}},
    ]
    with (
        stub_server(answer) as port,
        nginx(port, port, POLYARM_PUBLIC_KEYS="pk.1, pk+2,") as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as http,
    ):

        def first_refusal(tries, address="192.0.2.1", headers=(), **options):
            """The address is only ever written into a header, as a proxy in front would."""
            headers = {"X-Forwarded-For": address, **dict(headers)}
            replies = (http.post("/experiments/cta/select", headers=headers, **options) for _ in range(tries))
            return next((reply for reply in replies if reply.status_code != 200), None)

        assert first_refusal(100, **public[0]) is None
        for options in public:
            assert_problem(refusal := first_refusal(2000, **options), 429, "rate_limited")
            assert refusal.headers["Retry-After"] == "1"
            assert refusal.headers["Access-Control-Allow-Origin"] == "*"
        assert first_refusal(50, "192.0.2.2", **public[0]) is None
        for secret in ("secret", "pk.1-secret", "secret-pk.1", "pkx1"):
            assert first_refusal(30, headers={"Authorization": f"Bearer {secret}"}) is None
