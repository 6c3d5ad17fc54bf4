"""Ending, revisions, and finding experiments by their state."""

import logging
from datetime import datetime

import pytest

from tests.api.driver import Experiment, greedy, ok, refused, with_history
from tests.support.clocked import ClockedService

CLEAR = {"a": 0.1, "b": 0.6}


def changes_of(experiment):
    return [revision["change"] for revision in experiment.read("/revisions")["revisions"]]


def state_of(experiment):
    read = experiment.read()
    return read["pinned_arm"], read["ended_at"] is not None


class TestEnding:
    @pytest.fixture
    def won(self, clocked, create):
        experiment = create(policy=greedy(1), end={"on_winner": True}, reward={"window_seconds": 7200})
        clocked.wait()
        experiment.decisions = experiment.run(400, CLEAR)
        clocked.wait(60)
        assert experiment.read("/report")["winner"] == "b"
        return experiment

    def test_a_verdict_must_hold_for_ten_minutes(self, clocked, won):
        clocked.wait(599)
        assert state_of(won) == (None, False)
        clocked.wait(2)
        assert state_of(won) == ("b", True)
        assert datetime.fromisoformat(won.read()["ended_at"]) == clocked.now
        [latest, _] = won.read("/revisions")["revisions"]
        assert (latest["by"], latest["change"]) == ("polyarm", {"pinned_arm": "b", "ended": "on_winner"})

    def test_a_verdict_that_the_rest_of_a_file_undoes_ends_nothing(self, clocked, won):
        behind = [decision for decision in won.decisions if decision["arm"] == "a"]
        won.reward_many(behind[::2], [1] * len(behind), replace=True)
        for _ in range(3):
            clocked.wait(600)
        assert state_of(won) == (None, False)

    def test_after_seconds_it_pins_the_leader(self, clocked, create):
        experiment = create(policy=greedy(1), end={"after_seconds": 100, "on_winner": True})
        experiment.run(100, {"a": 0.4, "b": 0.5})
        clocked.wait(99)
        assert state_of(experiment) == (None, False)
        clocked.wait(1)
        assert state_of(experiment) == ("b", True)

    def test_after_decisions_it_pins_the_highest_estimate_if_nothing_has_settled(self, clocked, create):
        experiment = create(with_history(a=0.1, b=0.3))
        experiment.change(end={"after_decisions": 10})
        experiment.select_many(9)
        clocked.wait()
        assert state_of(experiment) == (None, False)
        experiment.select()
        clocked.wait()
        assert changes_of(experiment)[0] == {"pinned_arm": "b", "ended": "after_decisions"}

    def test_an_operators_pin_stays(self, clocked, create):
        experiment = create(with_history(a=0.1, b=0.3), end={"after_seconds": 5}, pinned_arm="a")
        clocked.wait(5)
        assert state_of(experiment) == ("a", True)

    def test_an_end_can_be_called_off(self, clocked, create):
        experiment = create(end={"after_seconds": 5})
        clocked.wait(1)
        experiment.change(end=None)
        clocked.wait(5)
        assert state_of(experiment) == (None, False)

    def test_unpinning_clears_it(self, clocked, create):
        experiment = create(end={"after_seconds": 5})
        clocked.wait(5)
        assert experiment.change(pinned_arm=None).items() >= {"end": None, "ended_at": None}.items()
        clocked.wait(5)
        assert state_of(experiment) == (None, False)

    def test_a_caller_who_leaves_the_pinned_arm_out_gets_the_best_that_is_left(self, clocked, create):
        experiment = create(with_history(a=0.1, b=0.3, c=0.2), end={"after_seconds": 5})
        clocked.wait(5)
        assert {decision["arm"] for decision in experiment.select_many(30, eligible=["a", "c"])} == {"c"}
        assert experiment.select(key="k", eligible=["a", "c"])["probability"] == 1
        assert experiment.select(key="k", eligible=["a", "c"])["repeated"]
        assert experiment.select(key="k")["arm"] == "b"
        assert {experiment.rank(2, eligible=["a", "c"])[0]["probability"] for _ in range(3)} == {1}

    def test_it_happens_once_the_service_is_back(self, database_url):
        service = ClockedService(database_url)
        with service:
            id = Experiment.create(service.http, end={"after_seconds": 60}).id
        service.now = service.now.replace(year=2031)
        with service:
            service.wait()
            assert len(changes_of(Experiment(service.http, id))) == 2

    @pytest.mark.parametrize(
        "end", [{}, {"on_winner": False}, {"after_seconds": 0}, {"after_decisions": 1.5}], ids=repr
    )
    def test_an_end_that_cannot_come_is_refused(self, create, end):
        refused(create().try_change(end=end), "invalid_request", "end")


class TestRevisions:
    def test_each_change_is_listed_newest_first(self, create):
        experiment = create()
        experiment.select_many(3)
        experiment.change(pinned_arm="a", description="", reward={"window_seconds": 60})
        experiment.add_arm("c")
        experiment.change_arm("c", active=False, payload=1)
        experiment.remove_arm("c")
        *later, first = experiment.read("/revisions")["revisions"]
        assert (first["from_decision"], first["by"], first["change"]["created"]["arms"]) == (
            1,
            "local",
            ["a", "b"],
        )
        assert {revision["from_decision"] for revision in later} == {4}
        assert [revision["change"] for revision in later] == [
            {"arm": "c", "removed": True},
            {"arm": "c", "active": False, "payload": 1},
            {"arm": "c", "added": True},
            {"pinned_arm": "a", "reward": {"window_seconds": 60}},
        ]

    def test_what_changes_nothing_or_is_refused_is_not(self, create):
        experiment = create()
        experiment.change(pinned_arm=None)
        experiment.change_arm("a", active=True)
        refused(experiment.try_change(pinned_arm="z"), "unknown_arm")
        assert len(changes_of(experiment)) == 1

    def test_they_come_in_pages(self, create):
        experiment = create()
        for number in range(3):
            experiment.change(description=str(number))
        first = experiment.read("/revisions?limit=2")
        second = experiment.read(f"/revisions?limit=2&after={first['next']}")
        assert first["revisions"] + second["revisions"] == experiment.read("/revisions")["revisions"]
        assert second["next"] is None

    def test_keys_are_told_apart_and_not_given_away(self, database_url, caplog):
        with (
            ClockedService(database_url, admin_keys="secret-1,secret-2") as service,
            caplog.at_level(logging.INFO),
        ):
            service.http.headers["Authorization"] = "Bearer secret-1"
            experiment = Experiment.create(service.http)
            experiment.change(pinned_arm="a")
            service.http.headers["Authorization"] = "Bearer secret-2"
            experiment.change(pinned_arm="b")
            second, first, creator = (each["by"] for each in experiment.read("/revisions")["revisions"])
            service.http.post("/forget", json={"key": "private"})
            service.http.delete(experiment.path)
        assert second != first == creator
        assert f"{experiment.id!r} was deleted by {second}" in caplog.text
        assert f"was forgotten by {second}" in caplog.text
        assert "secret" not in caplog.text + first + second
        assert "private" not in caplog.text


def test_a_change_can_depend_on_what_is_pinned(create):
    experiment = create(pinned_arm="b")
    refused(experiment.try_change(pinned_arm=None, if_pinned="a"), "experiment_changed", "'b'")
    assert experiment.change(pinned_arm=None, if_pinned="b")["pinned_arm"] is None
    assert experiment.change(pinned_arm="a", if_pinned=None)["pinned_arm"] == "a"


def test_the_list_filters_by_state_and_searches_descriptions(api, create, fresh_id):
    running, pinned = create(description=f"Été {fresh_id}"), create(id=fresh_id, pinned_arm="a")

    def found(**query):
        return [each["id"] for each in ok(api.get("/experiments", params=query))["experiments"]]

    assert found(q=fresh_id) == [pinned.id, running.id]
    assert found(q=f"éTÉ {fresh_id}") == found(q=fresh_id, state="running") == [running.id]
    assert found(q=fresh_id, state="pinned") == [pinned.id]
    running.change(pinned_arm="a", description="")
    assert found(q=fresh_id) == [pinned.id]
    assert found(q=running.id, state="pinned") == [running.id]
    refused(api.get("/experiments?state=ended"), "invalid_request", "state")


def test_each_experiment_has_metrics_only_on_request(api, create, database_url):
    create().select()
    assert "polyarm_experiment" not in api.get("/metrics").text
    with ClockedService(database_url, experiment_metrics=True) as service:
        experiment = Experiment.create(service.http, id="cta")
        experiment.reward(1, experiment.select_many(3)[0])
        lines = service.http.get("/metrics").text.splitlines()
    for name, value in ("decisions_total", 3), ("rewards_total", 1), ("pinned", 0):
        assert f'polyarm_experiment_{name}{{experiment="cta"}} {value:.1f}' in lines
