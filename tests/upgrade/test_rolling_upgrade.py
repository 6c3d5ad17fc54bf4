"""Replicas are upgraded one at a time, behind nginx and under load."""

from tests.deployment.nginx import nginx
from tests.support.load import Load
from tests.support.recount import assert_recount

KEY = "admin-secret"


def assert_serves_correctly_or_refuses(old, new):
    """Both versions run. What the old one acknowledges, the new one must see, and it may only answer 503."""

    def answer(reply):
        return None if reply.status_code == 503 else reply.raise_for_status().json()

    def reward_for(decision):
        rewards[decision["decision_id"]] = 1
        return {"decision_id": decision["decision_id"], "reward": 1}

    new.post("/experiments", json={"id": "mixed", "arms": ["a", "b"]}).raise_for_status()
    new.patch("/experiments/shop", json={"description": "written by the new version"}).raise_for_status()
    rewards = {}
    for arm in "abab":
        new.patch("/experiments/mixed", json={"pinned_arm": arm}).raise_for_status()
        if decision := answer(old.post("/experiments/mixed/select")):
            assert decision["arm"] == arm
            new.post("/experiments/mixed/reward", json=reward_for(decision)).raise_for_status()
        decision = new.post("/experiments/mixed/select").raise_for_status().json()
        body = reward_for(decision)
        receipt = answer(old.post("/experiments/mixed/reward", json=body))
        again = new.post("/experiments/mixed/reward", json=body).raise_for_status().json()
        assert again["duplicate"] or not receipt
    assert_recount(new, "mixed", rewards=rewards)
    if read := answer(old.get("/experiments/shop")):
        assert read["description"] == "written by the new version"
    for path in ("", "/mixed/report", "/mixed/timeline"):
        answer(old.get(f"/experiments{path}"))


def test_a_rolling_upgrade_loses_and_miscounts_nothing(new_database, start_released, upgrade):
    url = new_database("postgres")
    first, second = (start_released(url, admin_keys=KEY) for _ in range(2))
    first.http.post("/experiments", json={"id": "shop", "arms": ["a", "b", "c"]}).raise_for_status()
    # The load fails on any answer but a success or a 503.
    with nginx(first.port, second.port) as proxy, Load([proxy], "shop", key=KEY) as load:
        upgrade(first)
        load.wait_for_more()
        assert_serves_correctly_or_refuses(second.http, first.http)
        upgrade(second)
        load.wait_for_more()
    for replica in (first, second):
        load.assert_counted_once(replica.http)
        assert replica.http.get("/readyz").status_code == 200
