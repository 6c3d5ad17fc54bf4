"""Batches answer in order, and an item fails alone."""

import pytest

from tests.api.driver import UNCOUNTED, assert_problem, ok, refused
from tests.support.recount import assert_recount


def results_of(api, action, items):
    return ok(api.post(f"/batch/{action}", json={"items": items}))["results"]


def outcomes(results):
    """Each item's arm, or its error's code."""
    for result in results:
        if "error" in result:
            assert result.keys() == {"error"}
            assert_problem(result["error"], result["error"]["code"])
    return [result.get("arm") or result["error"]["code"] for result in results]


def test_mixed_selects(api, create):
    first, second = create(["a"]), create([{"name": "z", "payload": 1}])
    items, expected = zip(
        ({"experiment": first.id}, "a"),
        ({"experiment": "absent"}, "experiment_not_found"),
        ({"experiment": second.id, "key": 7}, "z"),
        ({"experiment": first.id, "eligible": ["z"]}, "unknown_arm"),
        ({"experiment": first.id, "eligible": []}, "no_eligible_arm"),
        ({"experiment": first.id, "key": "\0"}, "invalid_request"),
        ({"experiment": first.id, "reward": 1}, "invalid_request"),
        *[(item, "invalid_request") for item in ({}, None, 5, first.id, [], {"experiment": "\0"})],
        ({"experiment": first.id}, "a"),
        strict=True,
    )
    results = results_of(api, "select", items)
    assert outcomes(results) == list(expected)
    assert [result["payload"] for result in results if "arm" in result] == [None, 1, None]
    assert (first.log("key"), second.log("key")) == ([None, None], ["7"])


def test_mixed_rewards(api, create):
    experiment = create(["a"])
    decision, _, _ = experiment.batch("select", [{}, {"key": "k"}, {}])
    by_id = {"decision_id": decision["decision_id"]}
    items, expected = zip(
        ({**by_id, "reward": 2}, "reward_out_of_range"),
        ({**by_id, "reward": 1}, "a"),
        ({**by_id, "reward": 1}, "a"),
        ({**by_id, "reward": 0}, "reward_conflict"),
        ({**by_id, "reward": 0.5, "replace": True}, "a"),
        ({**by_id, "rewrad": 1}, "invalid_request"),
        ({**by_id, "reward": 1, "experiment": "absent"}, "experiment_not_found"),
        ({"key": "k", "reward": True}, "a"),
        ({"key": "other", "reward": 1}, "decision_not_found"),
        ({"arm": "a", "reward": 0}, "a"),
        ({"arm": "a", "reward": 0}, "decision_not_found"),
        strict=True,
    )
    results = experiment.batch("reward", items)
    assert outcomes(results) == list(expected)
    assert "rewrad" in results[5]["error"]["detail"]
    receipts = [(result["n"], result["q"], result["duplicate"]) for result in results if "arm" in result]
    assert receipts == [(1, 1, False), (1, 1, True), (1, 0.5, False), (2, 0.75, False), (3, 0.5, False)]
    assert_recount(api, experiment.id)


def test_a_number_that_json_lacks_fails_alone(api, create):
    experiment = create(reward=UNCOUNTED)
    items = [f'{{"experiment": "{experiment.id}", "arm": "a", "reward": {x}}}' for x in ("NaN", 10**400, 1)]
    results = ok(api.post("/batch/reward", content=f'{{"items": [{",".join(items)}]}}'))["results"]
    assert outcomes(results) == ["reward_out_of_range", "invalid_request", "a"]


def test_later_items_see_earlier_ones(create):
    experiment = create()
    selects = [{"key": "k", "eligible": [arm]} for arm in "aaba"]
    assert [decision["repeated"] for decision in experiment.batch("select", selects)] == [0, 1, 0, 1]
    assert experiment.reward(1, key="k")["arm"] == "a"


def test_rewards_by_arm_pass_over_what_the_same_batch_settled(create):
    experiment = create(["a"])
    ids = [decision["decision_id"] for decision in experiment.select_many(6)]
    items = [{"decision_id": ids[5]}, {"decision_id": ids[4]}, {"arm": "a"}, {"arm": "a"}]
    receipts = experiment.batch(
        "reward", [item | {"reward": 1} for item in [*items, {"decision_id": ids[0]}]]
    )
    assert [receipt["decision_id"] for receipt in receipts] == [ids[i] for i in (5, 4, 3, 2, 0)]


@pytest.mark.parametrize("action", ["select", "reward"])
def test_the_envelope(api, action):
    assert results_of(api, action, []) == []
    assert outcomes(results_of(api, action, [None])) == ["invalid_request"]
    for body in ({}, [], {"items": {}}, {"items": [], "more": 1}):
        refused(api.post(f"/batch/{action}", json=body), "invalid_request")
