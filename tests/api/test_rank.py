"""Ranked lists."""

from collections import Counter

import numpy as np
import pytest

from tests.api.driver import greedy, refused, with_history
from tests.support.recount import assert_recount

RATES = {"a": 0.5, "b": 0.4, "c": 0.3, "d": 0.2}


def arms_of(decisions):
    return [decision["arm"] for decision in decisions]


def test_a_list_has_different_arms_each_with_its_own_decision(api, create):
    experiment = create([{"name": name, "payload": {"is": name}} for name in "abcd"])
    listed = experiment.rank(3, context={"device": "ios"})
    assert [decision["position"] for decision in listed] == experiment.log("position") == [1, 2, 3]
    assert [decision["probability"] for decision in listed] == pytest.approx([1 / 4, 1 / 3, 1 / 2])
    assert [decision["payload"]["is"] for decision in listed] == arms_of(listed) == experiment.log("arm")
    assert len(set(arms_of(listed))) == 3
    assert experiment.log("context") == [{"device": "ios"}] * 3
    experiment.reward(1, listed[1])
    assert experiment.log("reward") == [None, 1, None]
    assert_recount(api, experiment.id)


def test_the_best_come_first(create):
    assert arms_of(create(with_history(**RATES), policy=greedy()).rank(3)) == list("abc")


def test_the_logged_chance_is_the_one_drawn_with(create):
    experiment = create(with_history(**RATES), policy=greedy(0.6))
    lists = [result["decisions"] for result in experiment.batch("rank", [{"count": 2}] * 3000)]
    seen = Counter((*arms_of(each), each[0]["probability"] * each[1]["probability"]) for each in lists)
    assert len(seen) == 12
    for (_, _, chance), times in seen.items():
        assert abs(times - 3000 * chance) < 4 * (3000 * chance) ** 0.5


def test_a_list_is_no_longer_than_the_eligible_arms(create):
    experiment = create("abcd")
    experiment.change_arm("d", active=False)
    assert sorted(arms_of(experiment.rank(10))) == list("abc")
    assert sorted(arms_of(experiment.rank(10, eligible=["a", "c", "d"]))) == list("ac")
    refused(experiment.try_rank(2, eligible=["d"]), "no_eligible_arm")
    refused(experiment.try_rank(2, eligible=["a", "z"]), "unknown_arm")
    assert len(experiment.log()) == 5


@pytest.mark.parametrize("count", [0, 101, 1.5, "2", None])
def test_a_count_must_be_a_small_whole_number(create, count):
    refused(create().try_rank(count), "invalid_request", "count")


def test_a_key_gets_the_same_list(create):
    experiment = create("abcdef")
    first = experiment.rank(3, key="k")
    assert experiment.rank(3, key="k") == [decision | {"repeated": True} for decision in first]
    assert arms_of(experiment.rank(2, key="k")) == arms_of(first)[:2]
    assert experiment.select(key="k")["decision_id"] == first[0]["decision_id"]
    longer = experiment.rank(4, key="k")
    assert [decision["repeated"] for decision in longer] == [True, True, True, False]
    assert len(set(arms_of(longer))) == len(experiment.log()) == 4


@pytest.mark.parametrize("gone", [0, 1])
def test_an_arm_that_is_away_is_replaced_and_comes_back(create, gone):
    experiment = create("abcdef")
    first = arms_of(experiment.rank(3, key="k"))
    meanwhile = arms_of(experiment.rank(3, key="k", eligible=sorted(set("abcdef") - {first[gone]})))
    assert first[gone] not in meanwhile
    assert len(set(meanwhile)) == 3
    assert arms_of(experiment.rank(3, key="k")) == first


def test_a_pinned_arm_comes_first_where_it_is_eligible(create):
    experiment = create(with_history(**RATES), policy=greedy())
    experiment.rank(3, key="k")
    experiment.change(pinned_arm="c")
    assert arms_of(experiment.rank(3)) == list("cab")
    assert arms_of(experiment.rank(3, key="k")) == list("cba")
    assert arms_of(experiment.rank(3, eligible=["a", "b"])) == list("ab")


def test_a_list_without_the_pinned_arm_is_kept_when_the_pin_goes(create):
    experiment = create(pinned_arm="a")
    [first] = experiment.rank(1, key="k", eligible=["b"])
    experiment.change(pinned_arm=None)
    [again] = experiment.rank(1, key="k", eligible=["b"])
    assert again["decision_id"] == first["decision_id"]


def test_an_item_is_rewarded_by_key_and_arm(create):
    experiment = create("abcd")
    listed = experiment.rank(3, key="k")
    receipt = experiment.reward(1, key="k", arm=listed[2]["arm"], event="click")
    assert receipt["decision_id"] == listed[2]["decision_id"]
    assert experiment.reward(1, key="k", arm=listed[2]["arm"], event="click")["duplicate"]
    [unlisted] = set("abcd") - set(arms_of(listed))
    refused(experiment.try_reward(1, key="k", arm=unlisted), "decision_not_found")
    refused(experiment.try_reward(1, key="k"), "invalid_request", "ranked list")
    assert experiment.log("reward") == [None, None, 1]


def test_a_reward_by_key_and_arm_goes_to_the_showing_that_came_last(create):
    experiment = create(with_history(**RATES), policy=greedy())
    usual = experiment.rank(3, key="k")
    promoted = experiment.rank(3, key="k", eligible=["b", "c", "d"])
    assert experiment.reward(1, key="k", arm="b", event="1")["decision_id"] == promoted[0]["decision_id"]
    experiment.rank(3, key="k")
    assert experiment.reward(1, key="k", arm="b", event="2")["decision_id"] == usual[1]["decision_id"]


def test_a_batch_too_large_for_one_commit_keeps_its_order(create):
    experiment = create(range(1000))
    results = experiment.batch("rank", [{"count": 10, "key": n % 7} for n in range(14)])
    lists = [arms_of(result["decisions"]) for result in results]
    assert lists[:7] == lists[7:]
    assert experiment.log("key")[::10] == list("0123456")


def show_lists(clocked, experiment, rates, attention, rounds):
    random = np.random.default_rng(0)
    for _ in range(rounds):
        results = experiment.batch("rank", [{"count": len(attention)}] * 250)
        shown = [decision for result in results for decision in result["decisions"]]
        chances = [rates[decision["arm"]] * attention[decision["position"] - 1] for decision in shown]
        experiment.reward_many(shown, (random.random(len(shown)) < chances).tolist())
        clocked.wait(60)


def test_an_arm_is_not_blamed_for_being_shown_last(clocked, create):
    experiment = create(with_history(20, a=0.9, b=0.5, c=0.0), policy=greedy(0.3))
    show_lists(clocked, experiment, {"a": 0.4, "b": 0.3, "c": 0.6}, [1, 0.5, 0.2], 12)
    assert experiment.column("estimate") == pytest.approx([0.4, 0.3, 0.6], abs=0.07)
    report = experiment.read("/report")
    assert report["winner"] == "c"
    assert "first position" in report["summary"]


def test_positions_make_no_winner_of_equal_arms(clocked, create):
    experiment = create(with_history(2000, a=0.9, b=0.5, c=0.1), policy=greedy(0.3))
    show_lists(clocked, experiment, dict.fromkeys("abc", 0.4), [1, 0.5, 0.2], 8)
    report = experiment.read("/report")
    assert report["winner"] is None
    assert all(arm["low"] < 0.4 < arm["high"] for arm in report["arms"])
    assert report["gain"]["low"] < 0 < report["gain"]["high"]
