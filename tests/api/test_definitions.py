"""PUT brings an experiment to a definition, and `if_revision` keeps one edit from undoing another."""

import pytest

from tests.api.driver import REVENUE, Experiment, greedy, ok, refused
from tests.support.recount import assert_recount


@pytest.fixture
def experiment(api, fresh_id):
    return Experiment(api, fresh_id)


def put(experiment, arms=("a", "b"), params=None, **settings):
    return experiment.http.put(experiment.path, json={"arms": arms, **settings}, params=params)


def differences(experiment, *arms, **settings):
    reply = ok(put(experiment, *arms, params={"dry_run": True}, **settings))
    return [tuple(change.values()) for change in reply["changes"]]


def test_it_creates_and_then_changes_nothing(api, experiment):
    body = {
        "arms": [{"name": "a", "payload": {"x": 1.0}, "history": {"n": 5, "q": 0.2}}, "b"],
        "metrics": {"m": {}},
    }
    assert differences(experiment, **body)[0] == (None, "id", None, experiment.id)
    refused(api.get(experiment.path), "experiment_not_found")
    created = ok(put(experiment, **body), 201)
    assert ok(put(experiment, **body, id=experiment.id)) == created
    assert (created["revision"], differences(experiment, **body)) == (1, [])
    refused(put(experiment, **body, id="another"), "invalid_request", "'another'")


def test_arms_and_settings_follow_the_definition_in_one_revision(experiment):
    arms = [{"name": "a", "payload": 1, "max_share": 0.5}, "b"]
    ok(put(experiment, arms, description="old", policy=greedy(0.3), metrics={"m": {}}), 201)
    experiment.play("b", 1)
    assert differences(experiment, ["c", "a"], reward={"cap": 0.5}) == [
        (None, "description", "old", ""),
        (None, "policy.epsilon", 0.3, 0.1),
        (None, "reward.cap", None, 0.5),
        (None, "metrics.m", experiment.read()["metrics"]["m"], None),
        ("c", None, None, {"name": "c"}),
        ("a", "max_share", 0.5, None),
        ("a", "payload", 1, None),
        ("b", "active", True, False),
    ]
    assert experiment.read()["revision"] == 1
    changed = ok(put(experiment, ["c", "a"], reward={"cap": 0.5}))
    assert [(arm["name"], arm["active"], arm["n"]) for arm in changed["arms"]] == [
        ("a", True, 0),
        ("b", False, 1),
        ("c", True, 0),
    ]
    assert (changed["revision"], changed["metrics"], changed["arms"][1]["estimate"]) == (2, {}, 0.5)
    assert differences(experiment, ["c", "a"], reward={"cap": 0.5}) == []
    assert_recount(experiment.http, experiment.id)


def test_an_ending_stays_unless_the_body_unpins(clocked, experiment):
    end = {"after_seconds": 5}
    ok(put(experiment, end=end), 201)
    clocked.wait(5)
    ended = experiment.read()
    assert ok(put(experiment, end=end)) == ended
    assert ok(put(experiment, end=end, pinned_arm=None)) == ended
    refused(put(experiment, ["c"], end=end), "arm_in_use", "pinned")
    assert ok(put(experiment, end={"after_seconds": 10}, pinned_arm=None))["ended_at"] is None
    clocked.wait(5)
    assert experiment.read()["ended_at"] is not None
    assert ok(put(experiment, pinned_arm=None))["ended_at"] is None


def test_a_guardrails_stop_stays_unless_the_body_activates(clocked, experiment):
    settings = {"policy": greedy(1), "metrics": {"errors": {"guardrail": {"max": 0.02}}}}
    ok(put(experiment, **settings), 201)
    experiment.report_rates(experiment.select_many(300), {"b": 1}, metric="errors")
    clocked.wait(1)
    assert differences(experiment, **settings) == []
    refused(put(experiment, ["b"], **settings), "arm_in_use", "guardrail")
    assert differences(experiment, ["a"], **settings) == [("b", "stopped_by", "errors", None)]
    ok(put(experiment, ["a", {"name": "b", "active": True}], **settings))
    assert experiment.arm("b", "active", "stopped_by") == (True, None)


@pytest.mark.parametrize(
    ("first", "name"),
    [
        ({"seed": 1}, "seed"),
        ({"reward": {"default": None}}, "reward.default"),
        ({"reward": REVENUE}, "reward.max"),
        ({"policy": greedy(initial_value=1)}, "policy.initial_value"),
        ({"arms": [{"name": "a", "history": {"n": 9, "q": 1}}]}, "history"),
    ],
)
@pytest.mark.parametrize("params", [{}, {"dry_run": True}])
def test_a_setting_that_cannot_change_is_refused_by_name(experiment, first, name, params):
    before = ok(put(experiment, **first), 201)
    arms = [{"name": "a", "history": {"n": 5, "q": 1}}] if name == "history" else ["a", "new"]
    refused(put(experiment, arms, params), "invalid_request", name)
    assert experiment.read() == before


def test_every_edit_checks_the_revision(api, experiment):
    refused(put(experiment, params={"if_revision": 1}), "experiment_changed")
    ok(put(experiment, params={"if_revision": 0}), 201)
    edits = [
        ("PATCH", "", {"description": "new"}),
        ("POST", "/arms", {"name": "c"}),
        ("PATCH", "/arms/c", {"active": False}),
        ("DELETE", "/arms/c", None),
        ("POST", "/exclusions", {"reason": "why", "keys": ["k"]}),
        ("DELETE", "/exclusions/1", None),
        ("PUT", "", {"arms": ["a"]}),
        ("DELETE", "", None),
    ]
    for revision, (method, path, body) in enumerate(edits, 1):
        stale = api.request(method, experiment.path + path, json=body, params={"if_revision": revision - 1})
        refused(stale, "experiment_changed", f"revision is {revision}")
        assert api.request(
            method, experiment.path + path, json=body, params={"if_revision": revision}
        ).is_success


def test_a_half_life_can_be_set_changed_and_removed(clocked, create):
    experiment = create(["a"])
    experiment.play("a", 1)
    clocked.wait(100)
    experiment.play("a", 0)
    for half_life, estimate in (100, 1 / 3), (50, 1 / 5), (None, 1 / 2):
        experiment.change(policy=greedy(half_life_seconds=half_life))
        assert experiment.change(policy=greedy(0.5))["policy"]["half_life_seconds"] == half_life
        assert experiment.arm("a", "estimate") == pytest.approx((estimate,))
