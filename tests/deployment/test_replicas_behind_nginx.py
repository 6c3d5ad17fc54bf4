"""Compose's topology as plain processes, with faults under load from the Python client."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from polyarm import Client
from tests.deployment.nginx import nginx
from tests.support.programs import wait_until
from tests.support.recount import assert_recount
from tests.support.service import Service

CALLERS = 8
KEYS = {"admin_keys": "admin-secret", "app_keys": "app-secret"}


@pytest.fixture(scope="module")
def replicas(new_database):
    database = new_database("postgres")
    with Service(database, **KEYS) as one, Service(database, **KEYS) as two:
        yield one, two


@pytest.fixture(scope="module")
def proxy(replicas):
    with nginx(*(replica.port for replica in replicas)) as url:
        yield url


@contextmanager
def shop_traffic(proxy, http, id):
    """Plain selects and their rewards. No call may fail, and the log must hold each once and nothing else.

    It yields a function that waits for more traffic.
    """
    rewards, stopping = {}, threading.Event()

    def visit():
        for value in itertools.cycle([0, 0.25, 1]):
            if stopping.is_set():
                return
            decision = client.select(id)
            client.reward(id, value, decision_id=decision.decision_id)
            rewards[decision.decision_id] = value

    def wait_for_more():
        goal = len(rewards) + 100
        wait_until(lambda: len(rewards) >= goal or any(caller.done() for caller in callers), "more traffic")

    http.post("/experiments", json={"id": id, "arms": ["red", "blue"]}).raise_for_status()
    client = Client(proxy, KEYS["app_keys"], timeout=60, select_timeout=60)
    with client, ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(visit) for _ in range(CALLERS)]
        try:
            wait_for_more()
            yield wait_for_more
        finally:
            stopping.set()
    for caller in callers:
        caller.result()
    assert len(assert_recount(http, id, rewards=rewards)) == len(rewards)


def has_served_a_select(replica):
    return 'polyarm_requests_total{route="select",status="200"}' in replica.http.get("/metrics").text


def test_a_rolling_restart_gives_the_client_no_error_and_counts_nothing_twice(replicas, proxy, fresh_id):
    with shop_traffic(proxy, replicas[0].http, fresh_id) as wait_for_more:
        wait_until(lambda: all(map(has_served_a_select, replicas)), "traffic on both")
        for replica in replicas:
            assert replica.stop() == 0
            wait_for_more()
            replica.start()
        wait_until(lambda: all(map(has_served_a_select, replicas)), "traffic on both again")


def test_killing_a_replica_behind_nginx_loses_nothing(replicas, proxy, fresh_id):
    with shop_traffic(proxy, replicas[0].http, fresh_id) as wait_for_more:
        for replica in replicas:
            wait_until(lambda: all(map(has_served_a_select, replicas)), "traffic on both")
            replica.kill()
            wait_for_more()
            replica.start()


def test_nginx_steers_round_a_frozen_replica(replicas, proxy, fresh_id):
    frozen, healthy = replicas
    healthy.http.post("/experiments", json={"id": fresh_id, "arms": ["red"]}).raise_for_status()

    def ten_answers_in_a_row():
        return all(client.select(fresh_id, fallback="red").decision_id for _ in range(10))

    frozen.process.send_signal(signal.SIGSTOP)
    try:
        with Client(proxy, KEYS["app_keys"]) as client:
            wait_until(ten_answers_in_a_row, "nginx to stop taking turns", seconds=20)
    finally:
        frozen.process.send_signal(signal.SIGCONT)
