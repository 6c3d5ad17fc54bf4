"""Metrics, guardrails, exclusions and notices, on real processes that die."""

import json
from functools import partial

from tests.api.driver import Experiment, greedy
from tests.api.test_notices import Chat
from tests.support.load import Load
from tests.support.programs import wait_until
from tests.support.recount import assert_recount
from tests.support.stub import stub_server


def test_a_metric_counts_once_through_retries_two_replicas_and_kill_9(shop, database_url):
    survivor, victim = replicas = [shop(database_url) for _ in range(2)]
    Experiment(survivor.http, "shop").change(
        metrics={"m": {"guardrail": {"max": 0.9}}}, reward={"window_seconds": 1}
    )
    with Load([replica.url for replica in replicas], "shop", metric="m") as load:
        victim.kill()
        load.wait_for_more()
        victim.start()
        load.wait_for_more()
    wait_until(lambda: not any(Experiment(survivor.http, "shop").column("pending")), "the windows to close")
    logged = {row["decision_id"]: row["metrics"] for row in assert_recount(survivor.http, "shop")}
    assert all(logged[id] == {"m": value} for id, value in load.rewards.items())


def test_an_exclusion_that_is_half_applied_survives_kill_9(shop, database_url):
    service = shop(database_url)
    experiment = Experiment(service.http, "shop")
    experiment.run(25_000, {"a": 0.5}, context={"bot": True})
    experiment.run(500, {"a": 0.5})

    def progress():
        [exclusion] = experiment.read("/exclusions")["exclusions"]
        return exclusion["decisions"], exclusion["recounting"]

    with Load([service.url], "shop", threads=1) as load:  # traffic keeps the sweep's steps small
        experiment.exclude(context={"bot": True})
        wait_until(lambda: progress()[0], "the sweep to begin")
        service.kill()
        service.start()
        assert progress() < (25_000, False)
    wait_until(lambda: progress() == (25_000, False), "the sweep to end", 60)
    log = assert_recount(service.http, "shop", load.decisions.values(), load.rewards)
    assert sum(experiment.column("selections")) == len(log) - 25_000


def test_two_replicas_tell_an_incident_once_and_a_crash_loses_no_notice(start_service, database_url):
    chat = Chat("hang")
    with stub_server(chat) as port:
        start = partial(start_service, database_url, webhook_url=f"http://127.0.0.1:{port}/")
        replicas = start(), start()
        metrics = {"errors": {"guardrail": {"max": 0.02}}}
        experiment = Experiment.create(replicas[0].http, policy=greedy(1), metrics=metrics)
        other = Experiment(replicas[1].http, experiment.id)
        other.report_rates(experiment.select_many(200), {"b": 1}, metric="errors")
        wait_until(lambda: chat.posts, "the first post")
        assert {each.select()["arm"] for each in (experiment, other)} == {"a"}  # while the webhook hangs
        for replica in replicas:
            replica.kill()
        chat.released.set()
        replicas[0].start()
        wait_until(lambda: len(chat.posts) == 2, "the post to be repeated", 60)
    assert len({json.loads(post.body)["id"] for post in chat.posts}) == 1
    assert experiment.notices("kind") == [("arm_stopped",)]
