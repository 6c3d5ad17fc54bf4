"""The guarantees hold for events and aliases too."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from tests.support.programs import wait_until
from tests.support.recount import assert_recount


@pytest.fixture
def replicas(shop, database_url):
    services = [shop(database_url) for _ in range(2)]
    services[0].http.patch("/experiments/shop", json={"reward": {"max": None}, "policy": {"name": "race"}})
    return services


def post(service, path, **body):
    return service.http.post(path, json=body).raise_for_status().json()


def test_an_event_counts_once_through_retries_two_replicas_and_kill_9(replicas):
    users, orders, answered = range(5), range(60), []
    for user in users:
        post(replicas[0], "/experiments/shop/select", key=user)

    def order(turn, user, number):
        def attempt():
            body = {"key": user, "event": number, "reward": 2.5}
            try:
                return replicas[turn].http.post("/experiments/shop/reward", json=body).is_success
            except httpx.TransportError:
                return False

        answered.append(wait_until(attempt, "a replica to take the order"))

    with ThreadPoolExecutor(8) as pool:
        sent = [
            pool.submit(order, turn, user, number) for number in orders for user in users for turn in (0, 1)
        ]
        wait_until(lambda: len(answered) > 100, "some orders")
        replicas[0].kill()
        assert len(answered) < len(sent)
        replicas[0].start()
        for each in sent:
            each.result()
    log = assert_recount(replicas[0].http, "shop")
    assert [(entry["reward"], len(entry["events"])) for entry in log] == [(150, 60)] * 5


def test_aliases_that_race_with_selects_and_each_other_leave_one_visitor_with_one_arm(replicas):
    with ThreadPoolExecutor(7) as pool:
        for visitor in range(25):
            keys = [f"{visitor}-{device}" for device in range(4)]
            calls = [
                partial(post, replicas[n % 2], "/experiments/shop/select", key=key)
                for n, key in enumerate(keys)
            ]
            calls += [
                partial(post, replicas[n % 2], "/alias", **{"key": keys[n], "as": keys[n + 1]})
                for n in range(3)
            ]
            list(pool.map(lambda call: call(), calls[visitor % 7 :] + calls[: visitor % 7]))
            after = [
                post(replica, "/experiments/shop/select", key=key) for replica in replicas for key in keys
            ]
            assert len({decision["decision_id"] for decision in after}) == 1
            assert all(decision["repeated"] for decision in after)
    assert_recount(replicas[0].http, "shop")
