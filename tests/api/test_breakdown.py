"""Looking closer: a breakdown by a field or by time, and how much longer a verdict takes."""

from itertools import pairwise

import pytest

from polyarm import limits
from polyarm.results.breakdown import Question, read_breakdown
from polyarm.storage.database import Database
from tests.api.driver import greedy, refused
from tests.api.test_counting import assert_same


def summed_up(breakdown):
    return [(group["value"], group["decisions"], group["winner"]) for group in breakdown["groups"]]


def test_each_group_has_its_own_winner(create):
    experiment = create(policy=greedy(1), metrics={"errors": {"better": "lower"}})
    made = experiment.run(600, {"a": 0.6, "b": 0.2}, context={"device": "phone"})
    experiment.report_rates(made, {"a": 0.5, "b": 0.1}, metric="errors")
    made = experiment.run(500, {"a": 0.2, "b": 0.6}, context={"device": "desktop"})
    made += experiment.run(10, {"a": 1, "b": 0})
    experiment.report_rates(made, {"a": 0.3, "b": 0.3}, metric="errors")
    by_device = experiment.breakdown(by="device")
    assert summed_up(by_device) == [("phone", 600, "a"), ("desktop", 500, "b"), (None, 10, None)]
    assert [arm["value"] for arm in by_device["groups"][0]["arms"]] == pytest.approx([0.6, 0.2], abs=0.03)
    assert by_device["note"] is None
    assert [winner for *_, winner in summed_up(experiment.breakdown(by="device", metric="errors"))] == [
        "b",
        None,
        None,
    ]


def test_without_a_field_it_is_the_report(clocked, create, fresh_id):
    experiment = create("abc", policy=greedy(0.5), metrics={"m": {}})
    for eligible in None, ["a", "b"], None:
        made = experiment.run(500, {"a": 0.5, "b": 0.3}, eligible=eligible)
        experiment.report_rates(made, {"a": 0.4, "b": 0.5, "c": 0.6}, metric="m", zeros=False)
        experiment.reward(1, experiment.select(key=fresh_id))
        clocked.wait(2000)
    experiment.exclude(keys=[fresh_id])
    report, [group] = experiment.read("/report"), experiment.breakdown()["groups"]
    assert (group["decisions"], group["winner"]) == (1500, "a")
    assert_same(report["arms"], group["arms"])
    assert_same(report["metrics"]["m"]["arms"], experiment.breakdown(metric="m")["groups"][0]["arms"])


def test_times_narrow_it(clocked, create):
    experiment = create(policy=greedy(1, follow_changes=False))
    experiment.run(400, {"a": 0.6, "b": 0.2})
    clocked.wait(100)
    experiment.run(300, {"a": 0.2, "b": 0.6})
    now = clocked.now.isoformat()
    assert summed_up(experiment.breakdown(until=now)) == [(None, 400, "a")]
    assert summed_up(experiment.breakdown(since=now)) == [(None, 300, "b")]
    assert summed_up(experiment.breakdown(since="2099-01-01")) == [(None, 0, None)]


def test_a_field_gives_at_most_ten_groups(create):
    experiment = create()
    contexts = [
        {"city": f"c{number**2 % 97 % 30}", "cart": number / 3, "flag": [1, True][number % 2]}
        for number in range(300)
    ]
    experiment.batch("select", [{"context": context} for context in contexts])
    *common, rest = groups = experiment.breakdown(by="city")["groups"]
    assert (len(common), rest["is_rest"], sum(group["decisions"] for group in groups)) == (9, True, 300)
    assert all(first["decisions"] >= second["decisions"] for first, second in pairwise(common))
    assert summed_up(experiment.breakdown(by="cart"))[:2] == [
        ("under 20", 60, None),
        ("20 to under 40", 60, None),
    ]
    assert [repr(value) for value, *_ in summed_up(experiment.breakdown(by="flag"))] == ["1", "True"]
    unknown = experiment.breakdown(by="City")
    assert (summed_up(unknown), "City" in unknown["note"]) == ([(None, 300, None)], True)


def test_it_says_so_if_it_reads_only_a_part(clocked, create, monkeypatch):
    experiment = create(keep_seconds=3600)
    experiment.select_many(5)
    clocked.wait(4000)
    experiment.select_many(3)
    assert "first 5 decisions have left the log" in experiment.breakdown()["note"]
    monkeypatch.setattr(limits, "SCAN_SECONDS", -1)
    database = Database(clocked.database_url)
    assert (
        "newest 0 of 3" in read_breakdown(database, experiment.id, Question(None, None, None, None), 0).note
    )
    database.close()


def test_a_bad_question_is_refused(api, create):
    path = f"{create().path}/breakdown"
    refused(api.get(path, params={"metric": "errors"}), "invalid_request", "'errors'")
    refused(api.get(path, params={"since": "soon"}), "invalid_request", "since")
    refused(api.get(path, params={"since": "2030-01-02", "until": "2030-01-01"}), "invalid_request", "before")
    refused(api.get("/experiments/nothing/breakdown"), "experiment_not_found")


class TestDecisionsNeeded:
    def test_it_foretells_the_verdict(self, clocked, create):
        experiment, rates = create(policy=greedy(1)), {"a": 0.3, "b": 0.24}
        experiment.run(500, rates)
        clocked.wait(3600)
        report = experiment.read("/report")
        needed = report["decisions_needed"]
        assert (
            f"about {needed:,} more decisions, or {needed / 500:.0f} hours at the recent rate"
            in report["summary"]
        )
        experiment.run(needed // 2, rates)
        assert experiment.read("/report")["winner"] is None
        experiment.run(needed, rates)
        report = experiment.read("/report")
        assert (report["winner"], report["decisions_needed"]) == ("a", None)

    @pytest.mark.parametrize(
        ("policy", "is_slow"), [({"name": "med"}, True), (greedy(0.1), True), ({"name": "race"}, False)]
    )
    def test_a_much_quicker_policy_is_named(self, create, policy, is_slow):
        experiment = create(policy=greedy(1))
        experiment.run(500, {"a": 0.3, "b": 0.24})
        experiment.change(policy=policy)
        assert ("The policy race" in experiment.read("/report")["summary"]) == is_slow
        assert experiment.change(pinned_arm="a")
        assert experiment.read("/report")["decisions_needed"] is None
