"""Calls that share a request, from threads and from tasks. What befalls one must not touch the others."""

import asyncio
import json
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from polyarm import ApiError, AsyncClient, PolyarmError, UnreachableError, limits
from polyarm.client import sharing
from tests.client.crowd import gateway_to, tasks, threads
from tests.support.programs import wait_until
from tests.support.recount import assert_recount, read_log
from tests.support.service import run_python

PATIENT = {"timeout": 60, "select_timeout": 60}
BLOCKERS = {
    "select": lambda call: call("select", "blocker"),
    "rank": lambda call: call("rank", "blocker", 1),
    "reward": lambda call: call("reward", "blocker", 1, arm="red"),
}


class Crowd:
    """Starts calls, as in `crowd("select", id)`, and gives their futures."""

    def __init__(self, gateway, client, call):
        self._gateway, self._client, self._call = gateway, client, call
        self._started = []

    def __call__(self, *args, **kwargs):
        self._started.append(self._call(*args, **kwargs))
        return self._started[-1]

    @contextmanager
    def blocked(self, action):
        """Hold as many requests as may be in flight, so that the calls made within go together afterwards."""
        gateway, usual, held, released = self._gateway, self._gateway.fault, [], threading.Event()

        def hold(path, items, forward):
            if "/blocker/" not in path:
                return usual(path, items, forward)
            held.append(path)
            released.wait(60)
            return 422, b""

        gateway.fault = hold
        try:
            for count in range(1, sharing.REQUESTS_IN_FLIGHT + 2):  # the first is a lone call
                BLOCKERS[action](self)
                wait_until(lambda: len(held) == count, "a request to be held")  # noqa: B023
            gateway.requests.clear()
            yield
            self.settle()
        finally:
            released.set()

    def settle(self):
        """Wait until each call has either ended or taken its place."""
        callers = self._client._calls.get()._sharing._callers
        wait_until(lambda: len(callers) == sum(not call.done() for call in self._started), "the calls")


@pytest.fixture(params=[threads, tasks])
def gather(request, monkeypatch):
    monkeypatch.setattr(sharing, "PATIENCE_SECONDS", 60)
    with ExitStack() as running:
        yield lambda gateway, *args: Crowd(
            gateway, *running.enter_context(request.param(gateway.url, *args, **PATIENT))
        )


@pytest.fixture
def crowd(gateway, gather):
    return gather(gateway)


def sizes(gateway):
    return [(path, len(items)) for path, items in gateway.requests]


def test_a_lone_call_goes_to_its_own_endpoint(crowd, gateway, id):
    crowd("reward", id, 1, decision_id=crowd("select", id).result().decision_id).result()
    assert sizes(gateway) == [(f"/experiments/{id}/select", 1), (f"/experiments/{id}/reward", 1)]


def test_calls_share_a_request_and_each_gets_its_own_result(crowd, gateway, service, id):
    payload = {"big": 10**18, "tiny": 1e-300, "text": 'é\u2028"', "error": {"status": 500}}
    service.http.post("/experiments", json={"id": f"{id}-2", "arms": [{"name": "x", "payload": payload}]})
    arms = ["red", "blue"] * 5
    with crowd.blocked("select"):
        selects = [crowd("select", id, eligible=[arm]) for arm in arms]
        elsewhere = crowd("select", f"{id}-2")
    assert [select.result().arm for select in selects] == arms
    assert (elsewhere.result().payload, sizes(gateway)) == (payload, [("/batch/select", 11)])

    values = {select.result().decision_id: number / 10 for number, select in enumerate(selects)}
    with crowd.blocked("reward"):
        rewards = [crowd("reward", id, value, decision_id=decision) for decision, value in values.items()]
    assert {reward.result().decision_id: reward.result().total for reward in rewards} == values
    assert sizes(gateway) == [("/batch/reward", 10)]

    with crowd.blocked("rank"):
        ranks = [crowd("rank", id, count) for count in (1, 2)]
    assert ([len(rank.result()) for rank in ranks], sizes(gateway)) == ([1, 2], [("/batch/rank", 2)])


def test_tasks_that_start_together_need_one_request(gateway, id):
    async def main():
        async with AsyncClient(gateway.url, **PATIENT) as client:
            await asyncio.gather(*(client.select(id) for _ in range(5)))

    asyncio.run(main())
    assert sizes(gateway) == [("/batch/select", 5)]


def test_a_bad_item_fails_alone_and_as_it_would_by_itself(crowd, gateway, id):
    bad = [
        lambda: crowd("select", f"{id}-typo", fallback="red"),
        lambda: crowd("select", id, eligible=["green"]),
        lambda: crowd("select", id, key="x" * 201),
        lambda: crowd("select", id, context={"nested": {}}),
        lambda: crowd("select", id, context={"odd": object()}),
    ]
    alone = [repr(call().exception()) for call in bad]
    with crowd.blocked("select"):
        shared, good = [call() for call in bad], crowd("select", id, eligible=["blue"])
        no_arm = crowd("select", id, eligible=[], fallback="red", no_arm_ok=True)
    assert all(isinstance(call.exception(), PolyarmError) for call in shared)
    assert [repr(call.exception()) for call in shared] == alone
    assert (good.result().arm, no_arm.result().arm) == ("blue", "red")
    assert sizes(gateway) == [("/batch/select", 6)]


def test_an_item_that_spoils_the_whole_body_fails_alone(crowd, gateway, service, id):
    too_deep = []
    for _ in range(230):
        too_deep = [too_deep]
    with crowd.blocked("select"):
        bad, good = crowd("select", id, eligible=too_deep), crowd("select", id)
    assert bad.exception().code == "invalid_request"
    decision = good.result()
    assert [row["decision_id"] for row in read_log(service.http, id)] == [decision.decision_id]
    assert [size for _, size in sizes(gateway)] == [2, 1, 1]


def test_requests_keep_within_the_limits(crowd, gateway, id):
    with crowd.blocked("select"):
        heavy = [crowd("select", id, context={"text": "x" * 16_000}) for _ in range(70)]
        huge = crowd("select", id, context={"text": "x" * limits.BODY_BYTES})
    assert all(call.result().decision_id for call in heavy)
    assert isinstance(huge.exception(), ApiError)
    assert sum(size for _, size in sizes(gateway)) == 71  # none was refused and sent again

    with crowd.blocked("rank"):
        ranks = [crowd("rank", id, limits.RANKED) for _ in range(12)]
    assert all(rank.result() for rank in ranks)
    assert sorted(size for _, size in sizes(gateway)) == [2, 10]


def test_more_tasks_than_a_batch_holds(gateway, id):
    async def main():
        async with AsyncClient(gateway.url, **PATIENT) as client:
            return await asyncio.gather(*(client.select(id) for _ in range(1200)))

    assert len({decision.decision_id for decision in asyncio.run(main())}) == 1200
    assert sorted(size for _, size in sizes(gateway)) == [200, limits.BATCH_ITEMS]


def test_a_call_that_runs_out_of_time_in_the_line_is_not_sent(crowd, gateway, id):
    with crowd.blocked("reward"):
        assert "may have been applied" not in str(crowd("reward", id, 1, arm="red", timeout=0.05).exception())
        others = [crowd("reward", id, 1, key=key, missing_ok=True) for key in (1, 2)]
    assert [other.result() for other in others] == [None, None]
    assert sizes(gateway) == [("/batch/reward", 2)]


def holding_batches(gateway):
    """Make batches wait at the gateway, until the event that this returns is set."""
    released = threading.Event()
    gateway.fault = lambda path, items, forward: released.wait(60) and forward()
    return released


def test_a_short_deadline_ends_only_its_own_call(crowd, gateway, id):
    released = holding_batches(gateway)
    with crowd.blocked("select"):
        hasty = crowd("select", id, fallback="none", timeout=0.5)
        patient = [crowd("select", id, fallback="none") for _ in range(2)]
    assert hasty.result().arm == "none"
    released.set()
    assert all(call.result().decision_id for call in patient)
    assert len(gateway.requests) == 1


@pytest.mark.parametrize("gather", [tasks], indirect=True)
def test_a_cancelled_task_ends_only_its_own_call(crowd, gateway, id):
    released = holding_batches(gateway)
    with crowd.blocked("select"):
        before, during, *others = (crowd("select", id, key=key) for key in range(4))
        crowd.settle()
        before.cancel()
    wait_until(lambda: gateway.requests, "the batch")
    during.cancel()
    crowd.settle()
    released.set()
    assert all(call.result().decision_id for call in others)
    assert [[item["key"] for item in items] for _, items in gateway.requests] == [[1, 2, 3]]


@pytest.mark.filterwarnings("ignore:coroutine 'connect_tcp")  # anyio's own task is among those cancelled
@pytest.mark.parametrize("turns", range(8))
def test_the_client_works_after_every_task_was_cancelled(service, id, turns):
    async def main():
        async with AsyncClient(service.url, **PATIENT) as client:
            calls = [asyncio.create_task(client.select(id)) for _ in range(3)]
            for _ in range(turns):
                await asyncio.sleep(0)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await asyncio.wait(calls)
            return await asyncio.gather(*(client.select(id, eligible=["red"]) for _ in range(3)))

    assert [decision.arm for decision in asyncio.run(main())] == ["red"] * 3


@pytest.mark.parametrize("answer", [None, (503, b"")], ids=["lost reply", "503"])
def test_after_a_failed_request_each_call_follows_its_own_retry_rule(crowd, gateway, service, id, answer):
    first, *_ = (crowd("select", id, key=key, eligible=["red"]).result() for key in range(3))

    def fail_the_first(path, items, forward):
        reply = forward()
        return answer if len(gateway.requests) == 1 else reply

    gateway.fault = fail_the_first
    with crowd.blocked("reward"):
        safe = [
            crowd("reward", id, 1, decision_id=first.decision_id),
            crowd("reward", id, 1, key=1, event="click"),
        ]
        unsafe = crowd("reward", id, 0.5, key=2)
    assert [call.result().duplicate for call in safe] == [True, True]
    assert isinstance(unsafe.exception(), UnreachableError)
    assert "may have been applied" in str(unsafe.exception())
    assert sum(size for _, size in sizes(gateway)) == 3 + 2
    assert [row["reward"] for row in assert_recount(service.http, id)] == [1, 1, 0.5]


def test_an_item_that_the_service_had_no_room_for_is_retried_alone(crowd, gateway, id):
    def refuse_the_first(path, items, forward):
        status, content = forward()
        reply = json.loads(content)
        if "results" in reply:
            problem = {"status": 503, "title": "", "detail": "Busy.", "code": "unavailable"}
            reply["results"][0] = {"error": problem}
        return status, json.dumps(reply).encode()

    gateway.fault = refuse_the_first
    with crowd.blocked("select"):
        calls = [crowd("select", id) for _ in range(3)]
    assert len({call.result().decision_id for call in calls}) == 3
    [(_, shared), (_, [again])] = gateway.requests
    assert again["key"] == shared[0]["key"]


@pytest.mark.parametrize("content", [b"<h1>Shop</h1>", b'{"results": []}'])
def test_a_reply_that_is_not_a_batchs_is_an_error_for_each_call(crowd, gateway, id, content):
    gateway.fault = lambda path, items, forward: (200, content)
    with crowd.blocked("select"):
        calls = [crowd("select", id, fallback="red") for _ in range(2)]
    assert [type(call.exception()) for call in calls] == [PolyarmError] * 2


def test_a_transports_own_error_reaches_each_call():
    def broken(request):
        raise ZeroDivisionError

    async def main():
        async with AsyncClient(transport=httpx.MockTransport(broken), **PATIENT) as client:
            return await asyncio.gather(client.select("cta"), client.select("cta"), return_exceptions=True)

    assert list(map(type, asyncio.run(main()))) == [ZeroDivisionError] * 2


def test_stalled_requests_do_not_hold_up_later_calls(crowd, monkeypatch, id):
    monkeypatch.setattr(sharing, "PATIENCE_SECONDS", 0.01)
    with crowd.blocked("select"):
        assert crowd("select", id).result(30).decision_id


def test_a_public_key_tries_one_batch_and_then_no_more(gather, public_service):
    experiment = {"id": "cta", "arms": ["red"], "public": True}
    public_service.http.post("/experiments", json=experiment)
    with gateway_to(public_service) as gateway:
        crowd = gather(gateway, "seen")
        with crowd.blocked("select"):
            calls = [crowd("select", "cta") for _ in range(3)]
        assert all(call.result().decision_id for call in calls)
        assert all(call.result().decision_id for call in [crowd("select", "cta") for _ in range(3)])
        assert sizes(gateway) == [("/batch/select", 3)] + [("/experiments/cta/select", 1)] * 6


def test_a_child_that_is_forked_amid_shared_calls_gets_its_own_replies(service, id):
    code = """
import asyncio, os, sys, threading
from concurrent.futures import ThreadPoolExecutor
from polyarm import AsyncClient, Client

url, id = sys.argv[1:]
client, async_client = Client(url, select_timeout=20), AsyncClient(url, select_timeout=20)

def use_threads(arm):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: client.select(id, eligible=[arm]).arm, range(40))) == {arm}

async def use_tasks(arm):
    decisions = await asyncio.gather(*(async_client.select(id, eligible=[arm]) for _ in range(10)))
    assert {decision.arm for decision in decisions} == {arm}

def keep_calling():
    while not stopping.is_set():
        assert client.select(id, eligible=["red"]).arm == "red"

use_threads("red")  # so that no import is under way at the fork
asyncio.run(use_tasks("red"))
stopping = threading.Event()
with ThreadPoolExecutor(8) as pool:
    callers = [pool.submit(keep_calling) for _ in range(8)]
    for _ in range(2):
        client.select(id)
        if not os.fork():
            use_threads("blue")
            asyncio.run(use_tasks("blue"))
            os._exit(0)
        print(os.wait()[1])
    stopping.set()
print([caller.exception() for caller in callers] == [None] * 8)
"""
    assert run_python(code, service.url, id) == "0\n0\nTrue\n"
