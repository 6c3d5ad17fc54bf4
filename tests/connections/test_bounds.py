"""Callers that send too much, too slowly or nothing, or that do not read."""

import json
import select
import threading
import time
from contextlib import ExitStack, suppress
from http.client import IncompleteRead

import psutil
import pytest

from polyarm import limits
from tests.api.driver import Experiment, ok
from tests.connections.wire import Wire, request
from tests.support import service as services
from tests.support.programs import wait_until

pytestmark = pytest.mark.thorough

MIB = 2**20
HEALTH = request("GET", "/healthz")


def memory(service):
    return psutil.Process(service.process.pid).memory_info().rss


def request_for_16_megabytes(service):
    experiment = Experiment.create(service.http, [{"name": "a", "payload": "x" * 16_000}])
    items = [{"experiment": experiment.id}] * 1000
    return request("POST", "/batch/select", json.dumps({"items": items}).encode())


def was_reset(wire):
    poll = select.poll()
    poll.register(wire.socket, select.POLLERR)
    return bool(poll.poll(0))


def test_pipelined_requests_are_answered_in_order_and_in_flat_memory(start_service):
    service = start_service(admin_keys="secret")
    before = memory(service)

    def send_until_closed():
        with suppress(OSError):
            wire.send((HEALTH * 2 + request("GET", "/metrics")) * 100_000)

    with Wire(service) as wire:
        threading.Thread(target=send_until_closed, daemon=True).start()
        for _ in range(1000):
            assert [wire.reply().status for _ in range(3)] == [200, 200, 401]
            assert memory(service) - before < 20 * MIB
        service.kill()


@pytest.mark.parametrize(
    ("limit", "whole_requests", "rest", "statuses"),
    [
        ("HEAD_SECONDS", 0, b"", []),
        ("HEAD_SECONDS", 0, HEALTH[:20], [408]),
        ("HEAD_SECONDS", 1, HEALTH[:20], [200, 408]),
        ("UPLOAD_SECONDS", 0, request("POST", "/batch/select", b"{}")[:-1], [408]),
        ("UPLOAD_SECONDS", 0, request("POST", "/forget", chunks=[b"{}"])[:-3], [408]),
        ("UPLOAD_SECONDS", 0, request("GET", "/healthz", b"{}")[:-1], [200]),
        ("IDLE_SECONDS", 1, b"", [200]),
    ],
    ids=["silence", "half a head", "a later head", "a body", "chunks", "an unwanted body", "idle"],
)
def test_a_caller_who_falls_silent_is_closed(nearby, monkeypatch, limit, whole_requests, rest, statuses):
    monkeypatch.setattr(limits, limit, 0.2)
    with Wire(nearby) as wire:
        wire.socket.settimeout(15)  # before any other limit
        wire.send(HEALTH * whole_requests + rest)
        replies = [wire.reply() for _ in statuses]
        assert wire.is_at_end()
    assert [reply.status for reply in replies] == statuses
    assert all(reply.json["code"] == "request_timeout" for reply in replies if reply.status == 408)


@pytest.mark.parametrize(
    ("limit", "start", "drip"),
    [
        ("HEAD_SECONDS", b"", b"\r\n"),
        ("HEAD_SECONDS", b"GET / HTTP/1.1\r\nX: ", b"x"),
        ("UPLOAD_SECONDS", request("POST", "/forget", b"", "Content-Length: 9999"), b" "),
    ],
    ids=["blank lines", "head", "body"],
)
def test_a_trickle_buys_no_time(nearby, monkeypatch, limit, start, drip):
    monkeypatch.setattr(limits, limit, 0.2)
    with Wire(nearby) as wire:
        wire.send(start)
        wait_until(lambda: select.select([wire.socket], [], [], 0)[0] or wire.send(drip), "the end", 15)


def test_silent_connections_cannot_use_up_the_open_files(start_service, monkeypatch):
    monkeypatch.setattr(
        services, "POLYARM", ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *services.POLYARM]
    )
    service = start_service(admin_keys="secret")
    experiment = Experiment.create(service.http)
    select_one = request("POST", f"{experiment.path}/select", b"", "Authorization: Bearer secret")
    with Wire(service) as regular, ExitStack() as crowd:
        assert regular.ask(select_one).status == 200
        for number in range(300):
            crowd.enter_context(Wire(service)).send([b"", HEALTH[:20], HEALTH][number % 3])
            assert regular.ask(select_one).status == 200
        with Wire(service) as newcomer:
            assert newcomer.ask(select_one).status == 200
        assert len(experiment.log()) == 302
        assert service.http.get("/static/icon.svg").status_code == 200
        assert psutil.Process(service.process.pid).num_fds() < 200


def test_replies_that_nobody_reads_take_bounded_memory(start_service):
    service = start_service()
    large, before = request_for_16_megabytes(service), memory(service)
    with ExitStack() as deaf:
        for _ in range(30):
            wire = deaf.enter_context(Wire(service, receive_buffer=4096))
            wire.send(large)
            assert wire.socket.recv(12) == b"HTTP/1.1 200"
        assert memory(service) - before < limits.UNSENT_BYTES + 100 * MIB
        with Wire(service) as reader:
            assert len(reader.ask(large).json["results"]) == 1000


def test_a_reply_that_nobody_reads_is_dropped(nearby, monkeypatch):
    monkeypatch.setattr(limits, "SEND_SECONDS", 0.2)
    with Wire(nearby, receive_buffer=4096) as wire:
        wire.send(request_for_16_megabytes(nearby))
        wait_until(lambda: was_reset(wire), "the reset", 15)


def test_a_slow_reader_gets_the_whole_reply(nearby, monkeypatch):
    monkeypatch.setattr(limits, "SEND_SECONDS", 1)
    with Wire(nearby, receive_buffer=65536) as wire:
        wire.send(request_for_16_megabytes(nearby) + request("GET", "/healthz", b"", "Connection: close"))
        received = b""
        while part := wire.file.read(MIB):
            received += part
            time.sleep(0.15)
    assert len(received) > 16_000_000
    assert received.endswith(b'{"status":"ok"}')


def test_an_export_waits_longer_for_its_reader(nearby, monkeypatch):
    names = [letter * 200 for letter in "abcdefghijklmnopqrst"]
    experiment = Experiment.create(nearby.http, [*names, "other"])
    for _ in range(12):
        items = [{"experiment": experiment.id, "eligible": names}] * 250
        ok(nearby.http.post("/batch/select", json={"items": items}))
    export = request("GET", f"{experiment.path}/decisions.jsonl")
    monkeypatch.setattr(limits, "SEND_SECONDS", 0.1)
    with Wire(nearby, receive_buffer=65536) as wire:
        wire.send(export)
        time.sleep(1)
        assert wire.reply().body.count(b"\n") == 3000

        monkeypatch.setattr(limits, "EXPORT_SEND_SECONDS", 0.1)
        wire.send(export)
        wait_until(lambda: was_reset(wire), "the reset", 15)
        with pytest.raises((ConnectionResetError, IncompleteRead)):
            wire.reply()


def test_room_for_bodies_is_given_back(nearby, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_BODY_BYTES", 100_000)
    path = f"{Experiment.create(nearby.http).path}/select"

    def status(size):
        return nearby.http.post(path, content=b"{}".ljust(size)).status_code

    with Wire(nearby) as wire:
        wire.send(request("POST", path, b" " * 100_000)[:-1])
        wait_until(lambda: nearby.capacity._body_bytes > 99_000, "the upload")
        assert (status(60_000), status(1000)) == (503, 200)
    wait_until(lambda: status(100_000) == 200, "the room")
    assert status(100_000) == 200
