"""A database that a released version filled is whole and usable after the upgrade."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.programs import wait_until
from tests.support.recount import read_log
from tests.upgrade.stories import Experiment, stories_of


def facts(http, id):
    """All that an upgrade must keep. Estimates, and the chances that follow from them, may improve."""
    experiment = http.get(f"/experiments/{id}").raise_for_status().json()
    periods = http.get(f"/experiments/{id}/timeline").raise_for_status().json()["periods"]
    report = http.get(f"/experiments/{id}/report").raise_for_status().json()
    experiment.pop("expected_reward", None)
    for position, arm in enumerate(experiment["arms"]):
        del arm["estimate"], arm["probability"]
        arm["timeline"] = {
            total: sum(period["arms"][position][total] for period in periods)
            for total in ("selections", "pending")
        }
    return experiment | {"log": read_log(http, id), "reported": [arm["name"] for arm in report["arms"]]}


def assert_kept(old, new, place):
    """`new` may have more fields, and a recount may round `q` differently."""
    if isinstance(old, dict):
        for name, value in old.items():
            assert name in new, f"{place}.{name}"
            assert_kept(value, new[name], f"{place}.{name}")
    elif isinstance(old, list):
        assert len(new) == len(old), place
        for position, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{place}[{position}]")
    else:
        assert new == (pytest.approx(old, rel=1e-12) if place.endswith(".q") else old), place


def test_everything_is_kept_and_goes_on(database_url, released_format, start_released, upgrade):
    service = start_released(database_url)
    http = service.http
    stories = [
        story(Experiment(http, id, released_format)) for id, story in stories_of(released_format).items()
    ]

    def everything():
        page = http.get("/experiments").raise_for_status().json()
        return [facts(http, experiment["id"]) for experiment in page["experiments"]]

    with ThreadPoolExecutor(len(stories)) as pool:  # so that they wait for their windows together
        list(pool.map(next, stories))
        before = everything()
        assert {experiment["id"] for experiment in before} == stories_of(released_format).keys()
        outcomes = {entry["outcome"] for experiment in before for entry in experiment["log"]}
        assert outcomes == {"pending", "rewarded", "defaulted", "expired"}

        upgrade(service)

        for old, new in zip(before, everything(), strict=True):
            assert_kept(old, new, old["id"])
        list(pool.map(list, stories))
    assert "Traceback" not in service.log


def test_an_idle_experiment_shows_its_winner(database_url, released_format, start_released, upgrade):
    service = start_released(database_url)
    experiment = Experiment(service.http, "idle", released_format)
    experiment.create(["a", "b"], policy={"name": "epsilon_greedy", "epsilon": 1})
    decisions = experiment.batch("select", [{}] * 400)
    rewards = [{"decision_id": each["decision_id"], "reward": int(each["arm"] == "a")} for each in decisions]
    experiment.batch("reward", rewards)

    upgrade(service)

    wait_until(lambda: experiment.send("GET")["status"] == "winner", "the review")


def test_a_stored_experiment_is_found_without_accents_and_known_to_be_ranked(
    database_url, released_format, start_released, upgrade
):
    service, has_lists = start_released(database_url), released_format != "0001"
    for id, description in ("shop-100", "Café"), ("other", ""):
        body = {"id": id, "description": description, "arms": ["a", "b"]}
        service.http.post("/experiments", json=body).raise_for_status()
        service.http.post(f"/experiments/{id}/select").raise_for_status()
    if has_lists:
        service.http.post("/experiments/shop-100/rank", json={"count": 2}).raise_for_status()

    upgrade(service)

    def found(search):
        page = service.http.get("/experiments", params={"q": search}).json()
        return [(experiment["id"], experiment["ranked"]) for experiment in page["experiments"]]

    assert found("cafe") == found("Café") == found("shop 100") == [("shop-100", has_lists)]
    assert found("other") == [("other", False)]
