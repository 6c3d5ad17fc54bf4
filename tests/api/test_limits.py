"""Each limit is met exactly, passed by one, and passed by far."""

import json
import socket

import psutil
import pytest

from tests.api.driver import UNBOUNDED, Experiment, fresh_name, ok, refused

MIB = 1024 * 1024
DAYS = 24 * 3600


def nested(levels):
    return "[" * levels + "]" * levels


def arms(count):
    return [str(number) for number in range(count)]


def new_experiment(existing, **fields):
    return existing.http.post("/experiments", json={"id": fresh_name(), "arms": ["a"]} | fields)


def batch(existing, action, count, **item):
    return existing.http.post(
        f"/batch/{action}", json={"items": [{"experiment": existing.id} | item] * count}
    )


# By name: the limit, a size far past it, and a request of a given size to an unbounded experiment.
LIMITS = {
    "id": (100, 500_000, lambda e, size: new_experiment(e, id=fresh_name().ljust(size, "x"))),
    "arm name": (200, 50_000, lambda e, size: e.try_add_arm("🎉" * size)),
    "key": (200, 50_000, lambda e, size: e.try_select(key="🎉" * size)),
    "description": (2000, 50_000, lambda e, size: e.try_change(description="🎉" * size)),
    "arms": (1000, 100_000, lambda e, size: new_experiment(e, arms=arms(size))),
    "eligible": (1000, 200_000, lambda e, size: e.try_select(eligible=["a"] * size)),
    "selects": (1000, 20_000, lambda e, size: batch(e, "select", size)),
    "rewards": (1000, 15_000, lambda e, size: batch(e, "reward", size, arm="a", reward=1)),
    "page": (1000, 10**30, lambda e, size: e.http.get("/experiments", params={"q": e.id, "limit": size})),
    "payload size": (16 * 1024, 1_000_000, lambda e, size: e.try_add_arm("c", payload="x" * (size - 2))),
    "payload depth": (32, 190, lambda e, size: e.try_change_arm("a", payload=json.loads(nested(size)))),
    "reward": (10**15, 1e308, lambda e, size: e.try_reward(size, arm="a")),
    "negative reward": (10**15, 1e308, lambda e, size: e.try_reward(-size, arm="a")),
    "range": (10**15, 1e308, lambda e, size: new_experiment(e, reward={"max": size, "default": 0})),
    "history": (10**15, 10**30, lambda e, size: e.try_add_arm("c", history={"n": size, "q": 1})),
    "window": (90 * DAYS, 1e308, lambda e, size: e.try_change(reward={"window_seconds": size})),
}


@pytest.mark.parametrize(("limit", "far", "send"), LIMITS.values(), ids=LIMITS)
def test_a_limit(create, limit, far, send):
    experiment = create(reward=UNBOUNDED)
    before = experiment.read()
    for size in (limit + 1, far):
        refused(send(experiment, size), "invalid_request")
    assert experiment.read() == before
    reply = send(experiment, limit)
    assert reply.is_success, reply.text
    assert '"error"' not in reply.text


def test_the_shortest_window(create):
    experiment = create(reward={"window_seconds": 1})
    for seconds in (0.999, 0, -1e308):
        refused(
            experiment.try_change(reward={"window_seconds": seconds}), "invalid_request", "window_seconds"
        )


def test_arms_cannot_be_added_past_the_limit(create):
    experiment = create(arms(999))
    experiment.add_arm("last")
    refused(experiment.try_add_arm("one more"), "invalid_request", "1,000")
    assert experiment.select()["probability"] == pytest.approx(0.001)


def test_a_payload_is_measured_in_bytes(create):
    refused(create().try_add_arm("c", payload="🎉" * 4096), "invalid_request", "bytes")


@pytest.mark.parametrize("policy", ["epsilon_greedy", "ucb1", "thompson", "med"])
def test_the_largest_numbers_leave_every_answer_finite(create, policy):
    history = {"n": 10**15, "q": -1e15, "std": 1e15}
    experiment = create([{"name": "a", "history": history}, "b"], policy={"name": policy}, reward=UNBOUNDED)
    experiment.reward_many(experiment.select_many(40), [1e15, -1e15] * 20)
    assert sum(experiment.column("probability")) == pytest.approx(1)
    assert None not in experiment.column("estimate")
    assert experiment.read("/report")["summary"]


@pytest.mark.parametrize(("method", "part"), [("POST", "/select"), ("PATCH", "")])
@pytest.mark.parametrize("chunked", [False, True])
def test_the_size_of_a_body(api, create, method, part, chunked):
    def send(size):
        body = b"{}".ljust(size)
        return api.request(method, create().path + part, content=iter([body]) if chunked else body)

    ok(send(MIB))
    refused(send(MIB + 1), "too_large")


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 1000000000\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n" + b" " * 2 * MIB,
    ],
    ids=["declared", "chunked"],
)
def test_a_huge_body_is_refused_before_it_ends(service, rest):
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        connection.sendall(b"POST /experiments HTTP/1.1\r\nHost: localhost\r\n" + rest)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_memory_stays_flat_under_huge_and_deep_bodies(service):
    http, server = service.http, psutil.Process(service.process.pid)
    experiment = Experiment.create(http)
    sizes = [server.memory_info().rss]

    def gigabyte():
        for _ in range(1024):
            sizes.append(server.memory_info().rss)
            yield b" " * MIB

    refused(http.post(f"{experiment.path}/select", content=gigabyte()), "too_large")
    for path, field in [(f"{experiment.path}/arms", "payload"), ("/batch/reward", "items")]:
        for value in (nested(100_000), '{"a":' * 100_000 + "1" + "}" * 100_000, "9" * 1_000_000):
            refused(http.post(path, content=f'{{"{field}": {value}}}'), "invalid_request")
            sizes.append(server.memory_info().rss)

    assert max(sizes) - sizes[0] < 30 * MIB
    assert experiment.select()


def test_a_flood_of_faults_gets_a_short_answer(api, create):
    body = {f"field{number}" + "x" * 500: 1 for number in range(1000)}
    for path in ("/experiments", f"{create().path}/select"):
        refused(api.post(path, json=body), "invalid_request", "more")
