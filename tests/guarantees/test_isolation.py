"""Guarantee 5: a bad request fails alone, and overload is a quick 503."""

import asyncio
import json
import resource
import socket
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest

from polyarm import limits
from tests.support.recount import assert_recount

# Makes the database itself refuse one key, as it might a value that no check foresaw.
POISON = {
    "sqlite": """CREATE TRIGGER poison BEFORE INSERT ON decisions WHEN new.key = 'poison'
                 BEGIN SELECT RAISE(ABORT, 'refused'); END""",
    "postgresql": "ALTER TABLE decisions ADD CHECK (key <> 'poison')",
}


def test_a_bad_item_fails_alone(shop, database_url, connect):
    service = shop(database_url)
    with connect(database_url) as connection:
        connection.execute(POISON[database_url.partition(":")[0]])
    good = {"experiment": "shop"}
    bad = [
        {"experiment": "gone"},
        7,
        good | {"eligible": ["z"]},
        good | {"key": "\0"},
        good | {"key": "poison"},
    ]
    items = [item for one in bad for item in (good, one)] + [good]

    results = service.http.post("/batch/select", json={"items": items}).raise_for_status().json()["results"]

    assert [result["error"]["status"] for result in results[1::2]] == [404, 422, 422, 422, 500]
    assert len(assert_recount(service.http, "shop", [result["decision_id"] for result in results[::2]])) == 6


async def flood(port, path, body, connections, requests):
    """Sends `requests` over `connections`, and returns each reply's status, head and body."""
    request = b"POST %s HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%s" % (path, len(body), body)
    turns, replies = iter(range(requests)), []

    async def call(reader, writer):
        for _ in turns:
            writer.write(request)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(head.partition(b"content-length:")[2].split()[0])
            replies.append((int(head.split()[1]), head, await reader.readexactly(length)))
        writer.close()

    streams = [await asyncio.open_connection("127.0.0.1", port) for _ in range(connections)]
    await asyncio.gather(*(call(*stream) for stream in streams))
    return replies


def assert_refused_in_bounded_memory(service, replies, megabytes):
    assert {status for status, _, _ in replies} == {503}
    assert all(b"retry-after: 1" in head for _, head, _ in replies)
    reasons = Counter(json.loads(body)["detail"].partition(".")[0] for _, _, body in replies)
    assert reasons["Too many requests are waiting"] > len(replies) / 2
    assert psutil.Process(service.process.pid).memory_info().rss < megabytes * 2**20


def test_ten_times_the_queues_limit_in_requests(shop, database_url, writes_blocked):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    service, limit = shop(database_url), limits.WAITING_REQUESTS
    with writes_blocked(database_url):
        replies = asyncio.run(flood(service.port, b"/experiments/shop/select", b"", limit + 300, 10 * limit))
        assert_refused_in_bounded_memory(service, replies, megabytes=200)
    service.http.post("/experiments/shop/select").raise_for_status()
    assert_recount(service.http, "shop")


def test_ten_times_the_queues_limit_in_items(shop, new_database, writes_blocked):
    service = shop(new_database("sqlite"))
    body = json.dumps({"items": [{"experiment": "shop"}] * 1000}).encode()
    requests = 10 * limits.WAITING_ITEMS // 1000
    with writes_blocked(service.database_url):
        replies = asyncio.run(flood(service.port, b"/batch/select", body, requests, requests))
        assert_refused_in_bounded_memory(service, replies, megabytes=220)
    service.http.post("/experiments/shop/select").raise_for_status()
    assert_recount(service.http, "shop")


def test_strangers_cannot_use_up_the_room_for_bodies(shop, new_database):
    service = shop(new_database("sqlite"), admin_keys="secret")
    head = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % limits.BODY_BYTES
    with ExitStack() as stalled:
        for _ in range(limits.WAITING_BODY_BYTES // limits.BODY_BYTES + 2):
            connection = stalled.enter_context(socket.create_connection(("127.0.0.1", service.port), 30))
            connection.sendall(head + b" " * (limits.BODY_BYTES - 1))
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert service.http.post("/batch/select", json={"items": [{"experiment": "shop"}] * 500}).is_success


@pytest.mark.parametrize(
    "sent",
    [b"GET / HTTP/1.1\r\nx: " + b"x" * limits.HEAD_BYTES, b"not HTTP\r\n\r\n"],
    ids=["endless", "malformed"],
)
def test_a_bad_head_is_refused(service, sent):
    with socket.create_connection(("127.0.0.1", service.port), 30) as connection:
        connection.sendall(sent)
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400")
    assert json.loads(body)["code"] == "invalid_request"


def test_a_batch_that_needs_many_sets_of_probabilities_is_committed_in_parts(start_service):
    http, arms = start_service().http, [str(arm) for arm in range(200)]
    http.post("/experiments", json={"id": "shop", "arms": arms}).raise_for_status()
    items = [{"experiment": "shop", "eligible": arms[turn % 100 :][:100]} for turn in range(1000)]
    results = http.post("/batch/select", json={"items": items}).json()["results"]
    assert all(result["arm"] in item["eligible"] for item, result in zip(items, results, strict=True))
    assert [entry["decision_id"] for entry in assert_recount(http, "shop")] == [
        r["decision_id"] for r in results
    ]
    assert "polyarm_batch_size_count 8.0" in http.get("/metrics").text
