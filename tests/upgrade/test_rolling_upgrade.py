"""Replicas are upgraded one at a time, behind nginx and under load."""

from tests.deployment.nginx import nginx
from tests.support.load import Load
from tests.support.recount import assert_recount

KEY = "admin-secret"


def answers_of(replica, decision):
    """The status of a call of each kind on the experiment `mixed`."""
    reward = {"decision_id": decision["decision_id"], "reward": 1}
    replies = [
        replica.post("/experiments/mixed/select"),
        replica.post("/experiments/mixed/reward", json=reward),
        replica.patch("/experiments/mixed", json={"description": "changed"}),
        *(replica.get(f"/experiments{path}") for path in ("", "/mixed", "/mixed/report", "/mixed/timeline")),
    ]
    return {reply.status_code for reply in replies}


def test_a_rolling_upgrade_loses_and_miscounts_nothing(new_database, start_released, upgrade):
    url = new_database("postgres")
    first, second = (start_released(url, admin_keys=KEY) for _ in range(2))
    for id in "shop", "mixed":
        first.http.post("/experiments", json={"id": id, "arms": ["a", "b", "c"]}).raise_for_status()
    early, late = (first.http.post("/experiments/mixed/select").json() for _ in range(2))
    # The load fails on any answer but a success or a 503.
    with nginx(first.port, second.port) as proxy, Load([proxy], "shop", key=KEY) as load:
        assert answers_of(second.http, early) == {200}
        upgrade(first)
        load.wait_for_more()

        # What the old replica acknowledged is there. From now on it refuses everything, and writes nothing.
        log = assert_recount(first.http, "mixed", rewards={early["decision_id"]: 1})
        assert [row["outcome"] for row in log] == ["rewarded", "pending", "pending"]
        assert answers_of(second.http, late) == {503}
        assert assert_recount(first.http, "mixed") == log

        upgrade(second)
        load.wait_for_more()
        assert answers_of(second.http, late) == {200}
    for replica in (first, second):
        load.assert_counted_once(replica.http)
        assert replica.http.get("/readyz").status_code == 200
