"""Seeded, random requests: however they travel and whichever path they take, the answers are the same."""

import json
import re
import socket
import time
from random import Random

import pytest

from polyarm import limits
from polyarm.api import dispatcher
from polyarm.api.fast_path import FastRoute, fast
from polyarm.api.http.parser import RequestParser
from polyarm.errors import ApiError
from tests.api.driver import Experiment
from tests.connections.wire import Wire, cut, request
from tests.support.clocked import ClockedService
from tests.support.programs import wait_until

UPGRADE = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"]
EXTRA_HEADERS = [[], [], UPGRADE, ["Expect: 100-continue"], ["Content-Type: text/plain"], ["Empty:", "X: y "]]


def any_call(random):
    """A target, a body and a key. About half are at fault."""

    def mostly(usual, *others):
        return usual if random.random() < 0.88 else random.choice(others)

    def fields(action):
        key = mostly(f"é{random.randrange(6)}", 7, "", None, "x" * 201, ["list"])
        if action == "select":
            return {"key": key, "eligible": mostly(None, ["a"], ["b", "c"], ["z"], [])} | mostly(
                {}, {"no": 1}
            )
        return {"key": key, "reward": mostly(1, 0.5, True, 2, "1"), "replace": random.random() < 0.3}

    action, id = random.choice(["select", "reward"]), mostly("cta", "absent", "%63ta")
    target, body = f"/experiments/{id}/{action}", fields(action)
    if random.random() < 0.3:
        items = [mostly({"experiment": id} | fields(action), 7, {}) for _ in range(random.randrange(4))]
        target, body = f"/batch/{action}", {"items": items}
    text = json.dumps(body, ensure_ascii=False).encode()
    text = mostly(text, text[:-1], b"[]", b"\xff", text.ljust(20_000), b"" if "ts/cta/s" in target else b"{}")
    return target + mostly("", "?key=1", "?"), text, mostly("app", "admin", "read", "wrong")


def in_any_form(call, random):
    target, body, key = call
    chunks = cut(body, random, 5) if random.random() < 0.4 else None
    headers = [f"Authorization: Bearer {key}", *random.choice(EXTRA_HEADERS)]
    if key not in ("app", "admin") or "?k" in target:  # A refusal in place of a 100 ends the connection.
        headers = [header for header in headers if "Expect" not in header]
    return request("POST", target, body, *headers, chunks=chunks)


def essence(reply):
    return reply.status, reply.headers["content-type"], reply.headers["cache-control"], reply.body


@pytest.mark.parametrize("seed", range(3))
def test_the_fast_path_answers_as_the_ordinary_route_does(new_database, monkeypatch, seed):
    random = Random(seed)
    calls = [any_call(random) for _ in range(250)]

    def start():
        return ClockedService(new_database("sqlite"), admin_keys="admin", app_keys="app", read_keys="read")

    def create(service):
        service.http.headers["Authorization"] = "Bearer admin"
        return Experiment.create(service.http, ["a", "b", "c"], id="cta")

    with monkeypatch.context() as patch:
        patch.setattr(dispatcher, "is_fast", lambda _: False)
        with start() as service, Wire(service) as wire:
            experiment = create(service)
            plain = (
                request("POST", target, body, f"Authorization: Bearer {key}") for target, body, key in calls
            )
            expected = [essence(wire.ask(one)) for one in plain]
            expected_log = experiment.log()
    assert {status for status, *_ in expected} == {200, 401, 403, 404, 409, 422}

    with start() as service, Wire(service) as wire:
        experiment, answers = create(service), []
        with monkeypatch.context() as patch:
            patch.setattr(dispatcher.asgi_path, "answer", None)
            while pipeline := calls[len(answers) :][: random.randint(1, 6)]:
                for piece in cut(b"".join(in_any_form(call, random) for call in pipeline), random, 12):
                    wire.send(piece)
                    time.sleep(0.001)  # so that most pieces are read alone
                answers += [essence(wire.reply()) for _ in pipeline]
        assert answers == expected
        assert experiment.log() == expected_log


def test_a_fast_route_cannot_take_what_the_fast_path_would_not_give_it():
    @fast
    async def rank(engine, id, body, count=3):
        return count

    with pytest.raises(TypeError, match="must take"):
        FastRoute(rank, ["id"], 200)


def damaged(data, random):
    words = [
        b"\r\n",
        b"\n",
        b"\0",
        b" ",
        b":",
        b"%",
        b"\xff",
        b"-1",
        b"f" * 17,
        b"0\r\n\r\n",
        b"HEAD",
        b"CONNECT",
    ]
    lines = [
        "Content-Length: 5",
        "Transfer-Encoding: chunked",
        "Connection: close",
        "Expect: 100-continue",
        *UPGRADE,
    ]
    data = bytearray(data)
    for _ in range(random.randrange(3)):
        at = random.randrange(len(data))
        if random.random() < 0.5:
            data[at : at + random.randrange(8)] = random.choice(words)
        elif (at := data.find(b"\r\n", at)) > 0:
            data[at:at] = f"\r\n{random.choice(lines)}".encode()
    return bytes(data)


def any_stream(random):
    others = [
        request(method, path)
        for method in ("GET", "HEAD")
        for path in ("/healthz", "/experiments/cta/decisions.csv")
    ]
    return b"".join(
        damaged(random.choice([in_any_form(any_call(random), random)] * 8 + others), random)
        for _ in range(random.randint(1, 4))
    )


def parse(pieces):
    """The whole requests, and whether a fault came after them."""
    parser, requests, is_malformed = RequestParser(None), [], False
    try:
        for piece in pieces:
            parser.receive(piece)
            while True:
                if requests and not requests[-1].is_complete:
                    parser.read_body(requests[-1])
                if (requests and not requests[-1].is_complete) or not (next_one := parser.next_request()):
                    break
                requests.append(next_one)
    except ApiError:
        is_malformed = True
    whole = [(r.method, r.target, r.headers, r.body, r.keep_alive) for r in requests if r.is_complete]
    return whole, is_malformed


def test_parsing_does_not_depend_on_where_the_bytes_are_cut():
    random, faults = Random(0), 0
    for _ in range(3000):
        stream = any_stream(random)
        parsed = parse([stream])
        assert parse(cut(stream, random, 60)) == parsed, stream
        faults += parsed[1]
    assert 500 < faults < 2500


def test_damaged_requests_are_answered_once_and_leave_nothing_behind(new_database, monkeypatch, caplog):
    random = Random(1)
    streams = [any_stream(random) for _ in range(500)]
    whole_requests = [len(parse([stream])[0]) for stream in streams]
    monkeypatch.setattr(limits, "BODY_BYTES", 10_000)
    with ClockedService(new_database("sqlite")) as service:
        service.http.headers["Connection"] = "close"
        experiment = Experiment.create(service.http, ["a", "b", "c"], id="cta")
        for stream, whole in zip(streams, whole_requests, strict=True):
            with Wire(service) as wire:
                for piece in cut(stream, random, 4):
                    wire.send(piece)
                if random.random() < 0.3:
                    continue  # leave without reading
                wire.socket.shutdown(socket.SHUT_WR)
                received = wire.file.read()
            statuses = re.findall(rb"HTTP/1.1 ([2-5]\d\d) ", received)
            assert all(status < b"500" for status in statuses), stream
            assert len(statuses) <= whole + 1, stream  # what follows the whole ones may be refused
            assert len(statuses) >= whole or b"connection: close" in received, stream
        capacity = service.capacity
        wait_until(
            lambda: not (capacity._connections or capacity._body_bytes or capacity._unsent),
            "a clean slate",
            15,
        )
        assert experiment.select()
    assert not caplog.records
