"""Guarantees 2 and 3: any number of processes count a reward once, and each sees what the others answered."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.load import Load
from tests.support.recount import assert_recount


@pytest.fixture
def replicas(shop, database_url):
    return [shop(database_url).http for _ in range(2)]


def at_once(replicas, times, path, body):
    with ThreadPoolExecutor(times) as pool:
        replies = pool.map(lambda turn: replicas[turn % 2].post(path, json=body), range(times))
        return [reply.raise_for_status().json() for reply in replies]


def test_two_processes_count_every_pair(replicas):
    def select_and_reward(turn):
        decision = replicas[turn % 2].post("/experiments/shop/select").raise_for_status().json()
        body = {"decision_id": decision["decision_id"], "reward": turn % 3 == 0}
        replicas[turn // 2 % 2].post("/experiments/shop/reward", json=body).raise_for_status()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(select_and_reward, range(2000)))
    assert sum(arm["n"] for arm in replicas[0].get("/experiments/shop").json()["arms"]) == 2000
    assert_recount(replicas[1], "shop")


def test_duplicates_sent_at_once_count_once(replicas):
    for user in range(5):
        decisions = at_once(replicas, 20, "/experiments/shop/select", {"key": user})
        [decision_id] = {decision["decision_id"] for decision in decisions}
        receipts = at_once(
            replicas, 20, "/experiments/shop/reward", {"decision_id": decision_id, "reward": 1}
        )
        assert [decision["repeated"] for decision in decisions].count(False) == 1
        assert [receipt["duplicate"] for receipt in receipts].count(False) == 1
    assert [entry["reward"] for entry in assert_recount(replicas[0], "shop")] == [1] * 5


def test_each_change_is_live_on_the_other_replica_once_answered(replicas):
    changer, other = replicas

    def selected(**body):
        return other.post("/experiments/shop/select", json=body).json()

    first = selected(key="user")
    for arm in "abcabc":
        changer.patch("/experiments/shop", json={"pinned_arm": arm}).raise_for_status()
        assert selected()["arm"] == arm
    changer.patch("/experiments/shop/arms/c", json={"payload": [1]}).raise_for_status()
    assert selected()["payload"] == [1]
    changer.patch("/experiments/shop", json={"pinned_arm": None}).raise_for_status()
    assert selected(key="user")["decision_id"] == first["decision_id"]
    changer.post("/forget", json={"key": "user"}).raise_for_status()
    assert not selected(key="user")["repeated"]
    changer.post("/experiments/shop/arms", json={"name": "d"}).raise_for_status()
    assert selected(eligible=["d"])["arm"] == "d"
    changer.patch("/experiments/shop/arms/d", json={"active": False}).raise_for_status()
    assert selected(eligible=["d"])["code"] == "no_eligible_arm"
    changer.delete("/experiments/shop").raise_for_status()
    assert selected()["code"] == "experiment_not_found"
    changer.post("/experiments", json={"id": "shop", "arms": ["z"]}).raise_for_status()
    assert selected()["arm"] == "z"


def test_two_workers_share_one_sqlite_file(shop, new_database):
    service = shop(new_database("sqlite"), workers=2)
    with Load([service.url], "shop", threads=16) as load:
        load.wait_for_more(500)
    assert not load.refusals
    load.assert_counted_once(service.http)
    assert service.stop() == 0
