"""Makes every call of the released client, on the service that POLYARM_URL names."""

import asyncio

import polyarm
from polyarm import ApiError, AsyncClient, Client, Failure

with Client(select_timeout=60, timeout=60) as client:
    client.check_health()
    client.check_ready()
    assert client.role() == "admin"

    arms = ["red", {"name": "blue", "payload": {"hex": "#00f"}, "history": {"n": 10, "q": 0.5}}]
    for _ in range(2):
        created = client.create_experiment("cta", arms, policy={"name": "thompson"}, seed=1, exist_ok=True)
    assert (created.policy["name"], created.arms[1].history.n) == ("thompson", 10)
    assert client.add_arm("cta", "green").arms[2].name == "green"
    assert not client.update_arm("cta", "green", active=False).arms[2].active
    assert client.update_experiment("cta", pinned_arm="blue").pinned_arm == "blue"
    assert client.select("cta").payload == {"hex": "#00f"}
    assert client.update_experiment("cta", pinned_arm=None).pinned_arm is None

    decision = client.select("cta", key="ann", eligible=["red"])
    assert client.reward("cta", 1, decision_id=decision.decision_id).n == 1
    assert client.reward("cta", 0.5, key="ann", replace=True).q == 0.5
    chosen, failure = client.select_batch([{"experiment": "cta", "key": "bob"}, {"experiment": "typo"}])
    assert isinstance(failure, Failure)
    assert failure.error.code == "experiment_not_found"
    [receipt] = client.reward_batch([{"experiment": "cta", "key": "bob", "reward": 1}])
    assert receipt.decision_id == chosen.decision_id
    try:
        client.reward("cta", 0, key="bob")
    except ApiError as error:
        refusal = error.status, error.code
    assert refusal == (409, "reward_conflict")

    assert sum(arm.selections for arm in client.get_experiment("cta").arms) == 3
    assert [experiment.id for experiment in client.list_experiments().experiments] == ["cta"]
    assert [arm.name for arm in client.report("cta").arms] == ["red", "blue", "green"]
    assert sum(arm.selections for period in client.timeline("cta").periods for arm in period.arms) == 3
    assert [entry.reward for entry in client.decisions("cta")] == [None, 0.5, 1]
    assert len(b"".join(client.export("cta", "csv")).splitlines()) == 4
    assert client.forget("ann") == 1
    assert "polyarm_requests_total" in client.metrics()


async def main():
    async with AsyncClient(select_timeout=60, timeout=60) as client:
        decision = await client.select("cta")
        assert not (await client.reward("cta", 1, decision_id=decision.decision_id)).duplicate
        await client.delete_experiment("cta")
        assert (await client.list_experiments()).experiments == []


asyncio.run(main())
print(polyarm.__file__)
