"""Servers that never finish answering. A client without a true deadline would wait until they give up."""

import socket
import threading

import httpx
import pytest

from polyarm import ApiError, Decision, UnreachableError
from tests.support.programs import free_port
from tests.support.stub import break_off, stub_server

FALLBACK = Decision(decision_id=None, arm="red", payload=None, probability=None, repeated=False)


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (b"", b""),
        (b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n", b" "),
    ],
    ids=["silence", "slow headers", "slow body"],
)
def test_the_timeout_covers_the_whole_reply(connect, start, drip):
    returned, gave_up = threading.Event(), threading.Event()

    def dawdle(request):
        request.wfile.write(start)
        for _ in range(1000):
            if returned.wait(0.02):
                return
            request.wfile.write(drip)
        gave_up.set()

    with stub_server(dawdle) as port:
        assert connect(f"http://127.0.0.1:{port}").select("cta", fallback="red", timeout=0.2) == FALLBACK
        returned.set()
    assert not gave_up.is_set()


def test_the_timeout_covers_the_name_lookup(connect, monkeypatch):
    returned, gave_up = threading.Event(), threading.Event()

    def look_up(*_, **__):
        if not returned.wait(20):
            gave_up.set()
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    assert connect("http://localhost", select_timeout=0.2).select("cta", fallback="red") == FALLBACK
    returned.set()
    assert not gave_up.is_set()


def test_with_no_service_a_fallback_is_logged_and_its_reward_does_nothing(connect, caplog):
    client = connect(f"http://127.0.0.1:{free_port()}", select_timeout=0.1)
    decision = client.select("cta", fallback="red")
    assert decision == FALLBACK
    assert "'cta' falls back to arm 'red'" in caplog.text
    assert client.reward("cta", 1, decision_id=decision.decision_id) is None
    with pytest.raises(UnreachableError, match="cannot reach the service"):
        client.select("cta")


def test_a_fallback_does_not_hide_a_mistake(client):
    with pytest.raises(ApiError, match="experiment_not_found"):
        client.select("misspelt", fallback="red")


def test_lasting_overload_is_retried_sparingly_and_then_explained(connect):
    requests = []

    def overloaded(request):
        requests.append(request)
        problem = {"status": 503, "title": "", "detail": "Too busy.", "code": "unavailable"}
        return httpx.Response(503, json=problem, headers={"Content-Type": "application/problem+json"})

    with pytest.raises(UnreachableError, match="Too busy"):
        connect(transport=httpx.MockTransport(overloaded)).select("cta", timeout=1)
    assert len(requests) <= 8


def test_a_log_that_breaks_off_raises(connect):
    with (
        stub_server(lambda request: break_off(request, b"decision_id\n")) as port,
        pytest.raises(UnreachableError, match="broke off"),
    ):
        list(connect(f"http://127.0.0.1:{port}").export("cta", "csv"))
