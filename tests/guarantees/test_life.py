"""Ending, retention, the feed and fitting, with two replicas and real clocks."""

import random

import psutil
import pytest

from tests.api.driver import Experiment, greedy
from tests.support.load import Load
from tests.support.programs import wait_until
from tests.support.recount import Mirror, assert_recount, read_log


@pytest.fixture
def replicas(shop, database_url):
    return [shop(database_url) for _ in range(2)]


def test_the_feed_skips_nothing_while_two_replicas_write(replicas):
    first, second = (replica.http for replica in replicas)
    first.patch("/experiments/shop", json={"reward": {"window_seconds": 1}}).raise_for_status()
    mirror, experiment = Mirror(first, "shop"), Experiment(second, "shop")
    with Load([replica.url for replica in replicas], "shop") as load:
        for turn in range(30):
            experiment.select(key=f"silent-{turn}")
            first.post("/forget", json={"key": turn})
            mirror.http = (first, second)[turn % 2]
            mirror.poll(most=None if turn % 3 else 5)
            load.wait_for_more(10)
    wait_until(lambda: not any(experiment.column("pending")), "the windows to close")
    experiment.reward(1, key="silent-0")
    mirror.poll()
    assert mirror.log == read_log(first, "shop")
    assert {row["outcome"] for row in mirror.log} == {"rewarded", "defaulted"}


def test_each_experiment_ends_once(replicas):
    experiments = [Experiment.create(replicas[n % 2].http, end={"after_seconds": 1}) for n in range(20)]
    for experiment in experiments:
        wait_until(lambda: experiment.read()["ended_at"], "the end")  # noqa: B023
    for experiment in experiments:
        assert [each["by"] for each in experiment.read("/revisions")["revisions"]] == ["polyarm", "local"]


def test_retention_beside_traffic_survives_kill_9(replicas):
    survivor, victim = replicas
    experiment = Experiment(survivor.http, "shop")
    experiment.change(keep_seconds=1, reward={"window_seconds": 1})
    rewarded = 0

    def trimmed_after_more_traffic():
        nonlocal rewarded
        decisions = experiment.select_many(200)[:50]
        items = [{"decision_id": decision["decision_id"], "reward": 1} for decision in decisions]
        rewarded += sum("error" not in result for result in experiment.batch("reward", items))
        return experiment.read("/checkpoint")["decisions"]

    wait_until(trimmed_after_more_traffic, "retention to begin")
    victim.kill()
    trimmed_after_more_traffic()
    wait_until(
        lambda: sum(experiment.column("selections")) == experiment.read("/checkpoint")["decisions"],
        "an empty log",
    )
    assert assert_recount(survivor.http, "shop") == []
    assert sum(arm["n"] * arm["q"] for arm in experiment.read()["arms"]) == pytest.approx(rewarded)


def teach(experiment, best):
    """Send traffic in which each device likes its own arm, and say whether that has been learned."""
    devices = random.Random(len(experiment.read("/timeline")["periods"])).choices(list(best), k=200)
    decisions = experiment.batch("select", [{"context": {"device": device}} for device in devices])
    experiment.reward_many(
        decisions, [d["arm"] == best[device] for device, d in zip(devices, decisions, strict=True)]
    )
    return has_learned(experiment, best)


def has_learned(experiment, best):
    previews = (experiment.preview(context={"device": device}) for device in best)
    return [max(arms, key=lambda arm: arm["estimate"])["name"] for arms in previews] == list(best.values())


def test_every_replica_uses_the_model_that_one_has_fitted(replicas):
    experiment, best = Experiment.create(replicas[0].http, policy=greedy(0.5)), {"ios": "a", "android": "b"}
    wait_until(lambda: teach(experiment, best), "a model")
    assert has_learned(Experiment(replicas[1].http, experiment.id), best)


def test_the_fitting_process_is_started_on_demand_and_replaced_and_ends_with_the_service(start_service):
    service = start_service(access_log=True)
    experiment, parent = (
        Experiment.create(service.http, policy=greedy(0.5)),
        psutil.Process(service.process.pid),
    )
    experiment.run(100, {"a": 0.5})
    assert parent.children() == []
    wait_until(lambda: teach(experiment, {"private-1": "a", "private-2": "b"}), "a model")
    [first] = parent.children()
    first.kill()
    assert has_learned(experiment, {"private-1": "a", "private-2": "b"})
    wait_until(lambda: teach(experiment, {"private-3": "b", "private-4": "a"}), "another model", 60)
    [second] = parent.children()
    service.kill()
    wait_until(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE, "it to end")
    assert "private" not in service.log
