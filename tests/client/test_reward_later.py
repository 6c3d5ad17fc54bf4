"""The queue of rewards: nothing is lost in silence, and nothing counts twice."""

import asyncio
import subprocess
import sys
import threading

import pytest

from polyarm import AsyncClient, Client, PolyarmError
from tests.client.crowd import gateway_to
from tests.support.programs import free_port, wait_until
from tests.support.recount import assert_recount, read_log
from tests.support.service import run_python


def decisions(client, id, count):
    made = client.select_batch([{"experiment": id, "key": key, "eligible": ["red"]} for key in range(count)])
    return [decision.decision_id for decision in made]


def rewards(service, id):
    return [row["reward"] for row in read_log(service.http, id)]


def test_rewards_arrive_in_order_and_in_batches(connect, gateway, service, id):
    client = connect(gateway.url)
    [decision] = decisions(client, id, 1)
    for number in range(1, 1501):
        assert client.reward_later(id, number / 2000, decision_id=decision, replace=True) is None
    client.reward_later(id, 1, decision_id=None)
    assert client.flush()
    assert (rewards(service, id), client.dropped_rewards) == ([0.75], 0)
    sent = [item["reward"] for _, items in gateway.requests[1:] for item in items]
    assert sent == [number / 2000 for number in range(1, 1501)]
    assert max(len(items) for _, items in gateway.requests) > 1


def test_closing_waits_for_the_queue(connect, service, id, caplog):
    client = connect(service.url)
    for decision in decisions(client, id, 20):
        client.reward_later(id, 1, decision_id=decision)
    client.close()
    assert (rewards(service, id), client.dropped_rewards) == ([1] * 20, 0)
    client.reward_later(id, 1, key=0)
    assert client.dropped_rewards == 1
    assert "Dropped 1 reward: the client is closed" in caplog.text


def test_a_refused_reward_is_counted_and_logged_and_the_rest_go_on(client, service, id, caplog):
    decisions(client, id, 2)
    client.reward_later(id, 7, key=0)
    client.reward_later(id, 1, key="stranger")
    client.reward_later(id, 1, key="stranger", missing_ok=True)
    client.reward_later(id, 1, key="x" * 5000)
    client.reward_later(id, 1, key=1)
    assert client.flush()
    assert (rewards(service, id), client.dropped_rewards) == ([None, 1], 3)
    for reason in "reward_out_of_range", "decision_not_found", "over 200 characters":
        assert caplog.text.count(reason) == 1


def test_a_mistake_in_the_call_raises_at_once(connect, client, id):
    with pytest.raises(PolyarmError, match="needs one of"):
        client.reward_later(id, 1)
    with pytest.raises(PolyarmError, match="cannot be sent"):
        client.reward_later(id, 1, key=object())
    with pytest.raises(PolyarmError, match="queue_size"):
        connect(queue_size=0)
    with pytest.raises(RuntimeError, match="event loop"):
        AsyncClient().reward_later(id, 1, key="ann")


def test_the_queue_is_bounded_and_closing_gives_up(connect, caplog):
    client = connect(f"http://127.0.0.1:{free_port()}", timeout=0.1, queue_size=3)
    for key in range(10):
        client.reward_later("cta", 1, key=key)
    assert client.dropped_rewards == 7
    assert "the queue is full" in caplog.text
    assert not client.flush()
    client.close()
    assert client.dropped_rewards == sum(record.args[0] for record in caplog.records) == 10


def test_only_what_is_safe_is_sent_again_after_a_lost_reply(connect, gateway, service, id, caplog):
    client, seen = connect(gateway.url), set()
    first, *_ = decisions(client, id, 4)

    def lose_each_first_reply(path, items, forward):
        reply, values = forward(), {item["reward"] for item in items if item}
        is_new = not values <= seen
        seen.update(values)
        return None if is_new else reply

    gateway.fault = lose_each_first_reply
    client.reward_later(id, 0.1, decision_id=first)
    client.reward_later(id, 0.2, key=1, event="click")
    client.reward_later(id, 0.3, arm="red")
    assert client.flush()
    assert (rewards(service, id), client.dropped_rewards) == ([0.1, 0.2, None, 0.3], 1)
    assert "may have been applied" in caplog.text


def test_a_reward_that_cannot_be_repeated_is_held_back_while_a_proxy_fails(connect, gateway, service, id):
    client = connect(gateway.url)
    first, _ = decisions(client, id, 2)
    working, gateway.fault = gateway.fault, lambda path, items, forward: (502, b"")
    client.reward_later(id, 1, decision_id=first)
    wait_until(lambda: client.flush(0.02) or gateway.requests[-1][0] == "/readyz", "a probe")
    client.reward_later(id, 0.5, key=1)
    assert not client.flush(0.1)
    gateway.fault = working
    assert client.flush()
    assert (rewards(service, id), client.dropped_rewards) == ([1, 0.5], 0)


def test_a_rate_limit_only_delays(connect, gateway, service, id):
    client, refusals = connect(gateway.url), [(429, b"")]
    decisions(client, id, 1)
    gateway.fault = lambda path, items, forward: refusals.pop() if refusals else forward()
    client.reward_later(id, 1, arm="red")
    assert client.flush()
    assert (rewards(service, id), refusals) == ([1], [])


def test_a_public_key_sends_its_rewards_one_by_one(connect, public_service, fresh_id):
    experiment = {"id": fresh_id, "arms": ["red"], "public": True}
    public_service.http.post("/experiments", json=experiment).raise_for_status()
    client = connect(public_service.url, "seen")
    for decision in [client.select(fresh_id) for _ in range(5)]:
        client.reward_later(fresh_id, 1, decision_id=decision.decision_id)
    assert client.flush()
    assert (rewards(public_service, fresh_id), client.dropped_rewards) == ([1] * 5, 0)


@pytest.mark.thorough
def test_nothing_is_lost_or_doubled_through_a_kill_and_an_outage(connect, start_service):
    service = start_service()
    client = connect(service.url)
    client.create_experiment("cta", ["red"])
    ids = decisions(client, "cta", 6000)
    killer = threading.Thread(target=service.kill)
    for number, decision in enumerate(ids[:5000]):
        client.reward_later("cta", 0.25, decision_id=decision, event="click")
        if number == 2000:  # so that the kill comes among the requests
            killer.start()
        if number == 4000:
            killer.join()
    assert not client.flush(1)
    for key in range(5000, 6000):
        client.reward_later("cta", 0.25, key=key)  # these cannot be repeated, but have not been sent
    assert not client.flush(2)
    service.start()
    assert client.flush()
    assert client.dropped_rewards == 0
    assert_recount(service.http, "cta", rewards=dict.fromkeys(ids, 0.25))


def test_flush_does_not_wait_for_rewards_that_come_after_it(service, id):
    second_may_pass = threading.Event()
    with gateway_to(service) as gateway, Client(gateway.url, timeout=60) as client:
        decisions(client, id, 2)

        def queue_another(path, items, forward):
            if items[0]["key"] == 0:
                wait_until(lambda: client._calls.get().rewards._flushes, "the flush")
                client.reward_later(id, 1, key=1)
            else:
                second_may_pass.wait(60)
            return forward()

        gateway.fault = queue_another
        client.reward_later(id, 1, key=0)
        assert client.flush()
        assert rewards(service, id) == [1, None]
        second_may_pass.set()


@pytest.mark.filterwarnings("ignore:coroutine 'connect_tcp")  # anyio's own task is among those cancelled
@pytest.mark.parametrize(("turns", "event"), [(0, None), (2, "click"), (5, "click")])
def test_the_queue_outlives_a_shutdown_that_cancels_every_task(service, id, turns, event):
    async def main():
        async with AsyncClient(service.url, timeout=60, select_timeout=60) as client:
            await client.select(id, key="ann")
            client.reward_later(id, 1, key="ann", event=event)
            for _ in range(turns):
                await asyncio.sleep(0)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    asyncio.run(main())
    assert rewards(service, id) == [1]


OPENING = """
import multiprocessing, os, sys, threading
from polyarm import Client

url, id = sys.argv[1:]
client = Client(url, timeout=60, select_timeout=60)
for _ in range(3):
    client.select(id, eligible=["red"])
"""
PROGRAMS = {
    "exit": "client.reward_later(id, 1, arm='red'); client.reward_later(id, 1, arm='red')",
    "fork": """
client.reward_later(id, 1, arm="red")
if not os.fork():
    client.reward_later(id, 1, arm="red")
    sys.exit()
os.wait()""",
    "multiprocessing": """
client.reward_later(id, 1, arm="red")
worker = multiprocessing.get_context("fork").Process(target=lambda: client.reward_later(id, 1, arm="red"))
worker.start()
worker.join()""",
    "no threads": """
def refuse(thread):
    raise RuntimeError("can't start new thread")

threading.Thread.start = refuse
with Client(url, timeout=60) as client:
    client.reward_later(id, 1, arm="red")
    client.reward_later(id, 1, arm="red")""",
}


@pytest.mark.thorough
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_each_process_sends_its_own_rewards_before_it_exits(service, id, program):
    run_python(OPENING + program, service.url, id)
    assert rewards(service, id) == [None, 1, 1]


@pytest.mark.thorough
def test_an_async_client_that_is_never_closed_logs_what_it_loses():
    code = f"""
import asyncio
from polyarm import AsyncClient

async def main():
    client.reward_later("cta", 1, decision_id="1-0")

client = AsyncClient("http://127.0.0.1:{free_port()}")
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stderr == "Dropped 1 reward: the client was never closed\n"
