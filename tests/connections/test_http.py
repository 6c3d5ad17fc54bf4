"""What HTTP and the neighbouring standards ask of a server."""

import json
import socket
from email.utils import parsedate_to_datetime

import pytest

from polyarm import limits
from polyarm.api import exports
from tests.api.driver import Experiment, ok, refused
from tests.connections.wire import Wire, request
from tests.support.programs import wait_until

HEALTH = request("GET", "/healthz")


@pytest.mark.parametrize(
    ("method", "part", "named"),
    [
        ("POST", "/select?key=u1", "key"),
        ("POST", "/select?key", "key"),
        ("GET", "/decisions.jsonl?user=u1", "user"),
        ("GET", "/decisions.csv?after=&after=", "after"),
        ("GET", "?id=other", "id"),
        ("DELETE", "?dry_run=1", "dry_run"),
    ],
)
def test_a_query_parameter_is_never_ignored(service, experiment, method, part, named):
    refused(service.http.request(method, experiment.path + part), "invalid_request", f"{named}: ")
    assert experiment.log() == []


@pytest.mark.parametrize("path", ["/", "/static/icon.svg", "/docs", "/openapi.json", "/healthz", "/readyz"])
def test_pages_and_probes_take_any_query(service, path):
    assert service.http.get(f"{path}?utm_source=mail&v=1&v=2").status_code == 200


@pytest.mark.parametrize(
    ("accept", "answered"),
    [
        ("*/*", "text/plain; version=0.0.4"),
        ("text/plain;version=0.0.4", "text/plain; version=0.0.4"),
        ("text/plain;version=1.0.0", "text/plain; version=1.0.0"),
        ("application/openmetrics-text;version=1.0.0", "application/openmetrics-text; version=1.0.0"),
    ],
)
def test_metrics_come_in_the_format_asked_for(service, accept, answered):
    reply = service.http.get("/metrics", headers={"Accept": accept})
    assert reply.headers["content-type"].startswith(answered)
    assert reply.text.endswith("# EOF\n") == ("openmetrics" in accept)


@pytest.mark.parametrize(
    "sent",
    [
        b"not HTTP\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        request("CONNECT", "/"),
        request("GET", "/é"),
        request("GET", "/", b"", "X: " + "x" * 2 * limits.HEAD_BYTES),
        request("POST", "/forget", b"{}", "Content-Length: 3"),
        request("POST", "/forget", b"{}", "Transfer-Encoding: chunked"),
        request("POST", "/forget", b"", "Transfer-Encoding: gzip"),
        request("POST", "/forget", b"", "Transfer-Encoding: chunked") + b"not a size\r\n",
    ],
    ids=range(9),
)
def test_malformed_http_is_refused_after_the_requests_before_it(service, sent):
    with Wire(service) as wire:
        assert wire.ask(HEALTH + sent).status == 200
        reply = wire.reply()
        assert (reply.status, reply.json["code"]) == (400, "invalid_request")
        assert parsedate_to_datetime(reply.headers["date"])
        assert wire.is_at_end()


def test_a_head_may_be_as_long_as_documented(service):
    with Wire(service) as wire:
        assert wire.ask(request("GET", "/healthz", b"", "X: " + "x" * 63 * 1024)).status == 200


@pytest.mark.parametrize("part", ["", "/decisions.csv", "/select", "/nothing"])
def test_head_gets_the_status_of_get_and_no_body(service, experiment, part):
    with Wire(service) as wire:
        wire.send(request("HEAD", experiment.path + part) + request("GET", experiment.path + part))
        assert wire.reply("HEAD").status == wire.reply().status


@pytest.mark.parametrize(("method", "part"), [("POST", "/select"), ("PATCH", "")])
def test_a_caller_who_expects_100_is_told_to_continue(service, experiment, method, part):
    with Wire(service) as wire:
        wire.send(request(method, experiment.path + part, b"{}", "Expect: 100-continue")[:-2])
        assert wire.file.readline() + wire.file.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        assert wire.ask(b"{}").status == wire.ask(HEALTH).status == 200


def test_a_caller_who_expects_100_is_refused_without_it(service):
    with Wire(service) as wire:
        wire.send(request("POST", "/forget", b"", "Expect: 100-continue", "Content-Length: 9999999"))
        everything = wire.file.read()
    assert everything.startswith(b"HTTP/1.1 413")
    assert b"connection: close" in everything


@pytest.mark.parametrize("target", ["/nothing", "/healthz", "/forget?no"])
def test_an_unread_body_does_not_pass_for_a_request(service, experiment, target):
    body = request("POST", f"{experiment.path}/select")
    with Wire(service) as wire:
        wire.ask(request("GET", target, body)[: -len(body)])
        assert wire.ask(body + HEALTH).json == {"status": "ok"}
    assert experiment.log() == []


def test_a_trailer_does_not_pass_for_a_header(service, experiment):
    select = request("POST", f"{experiment.path}/select", chunks=[b"{}"])
    with Wire(service) as wire:
        assert wire.ask(select[:-2] + b"Origin: https://shop.example\r\n\r\n").status == 200


def test_a_refusal_reaches_a_caller_who_is_still_sending(service):
    with Wire(service) as wire:
        assert wire.ask(request("POST", "/forget", b" " * 8_000_000, "Connection: close")).status == 413


def test_a_caller_who_has_finished_sending_gets_every_reply(service, experiment):
    select = request("POST", f"{experiment.path}/select", b"{}")
    with Wire(service) as wire:
        wire.send(select * 3 + select[:-1])
        wire.socket.shutdown(socket.SHUT_WR)
        assert [wire.reply().status for _ in range(3)] == [200] * 3
        assert wire.is_at_end()
    assert len(experiment.log()) == 3


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_an_export_that_fails_does_not_pass_for_whole(nearby, monkeypatch, caplog, version):
    experiment = Experiment.create(nearby.http)
    experiment.select()
    monkeypatch.setattr(exports, "_csv_rows", lambda page: 1 / 0)
    with Wire(nearby) as wire, pytest.raises(Exception, match=r"IncompleteRead|reset"):
        wire.ask(request("GET", f"{experiment.path}/decisions.csv", version=version))
    assert "ZeroDivisionError" in caplog.text


def test_every_request_is_logged_and_counted(start_service):
    service = start_service(access_log=True)
    path = Experiment.create(service.http).path
    ok(service.http.post(f"{path}/select"))
    with Wire(service) as wire:
        wire.ask(b"not HTTP\r\n\r\n")
    with Wire(service) as wire:
        wire.send(request("POST", f"{path}/reward", json.dumps({"arm": "a"}).encode())[:-1])
    wait_until(lambda: f'"POST {path}/reward HTTP/1.1" 499' in service.log, "the caller to have left")
    assert f'"POST {path}/select HTTP/1.1" 200' in service.log
    metrics = service.http.get("/metrics").text
    for route, status in [("select", 200), ("create_experiment", 201), ("other", 400), ("reward", 499)]:
        assert f'polyarm_requests_total{{route="{route}",status="{status}"}} 1.0' in metrics
