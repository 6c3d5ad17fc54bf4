"""Rewards by decision id, by key and by arm."""

import pytest

from tests.api.driver import UNBOUNDED, UNCOUNTED, greedy, refused
from tests.support.recount import assert_recount


def test_a_receipt_shows_the_running_mean(create):
    experiment = create(["a"], reward=UNBOUNDED)
    for value, n, q in [(4, 1, 4), (-1, 2, 1.5), (0.75, 3, 1.25)]:
        decision = experiment.select()
        assert experiment.reward(value, decision) == {
            "decision_id": decision["decision_id"],
            "arm": "a",
            "total": value,
            "n": n,
            "q": q,
            "estimate": q,
            "duplicate": False,
        }


def test_true_and_false_are_one_and_zero(create):
    experiment = create()
    experiment.play("a", True, False)
    assert [repr(reward) for reward in experiment.log("reward")] == ["1.0", "0.0"]


def test_a_decision_holds_one_reward(clocked, create):
    experiment = create()
    decision = experiment.select(key="k")
    receipt = experiment.reward(1, decision)
    log = experiment.log()
    clocked.wait(1)

    assert experiment.reward(1, decision) == receipt | {"duplicate": True}
    assert experiment.reward(True, key="k", replace=True) == receipt | {"duplicate": True}
    refused(experiment.try_reward(0.5, decision), "reward_conflict", "replace")
    refused(experiment.try_reward(0, key="k"), "reward_conflict")
    assert experiment.log() == log


def test_replace_keeps_n(api, create):
    experiment = create(["a"], reward={"max": None, "default": 0})
    experiment.play("a", 10)
    experiment.select(key="basket")
    for total in (20, 50, 0):
        receipt = experiment.reward(total, key="basket", replace=True)
        assert (receipt["n"], receipt["q"], receipt["duplicate"]) == (2, (10 + total) / 2, False)
    assert_recount(api, experiment.id)


def test_replacing_never_rounds_a_mean_out_of_the_range(create):
    experiment = create(["a"])
    decisions = experiment.select_many(7)
    experiment.reward_many(decisions, [0.1, 0.7, 0.3, 0.9, 0.2, 0.6, 0.35])
    for value in (0, 1, 0):
        experiment.reward_many(decisions, [value] * 7, replace=True)
        [[in_period]] = experiment.periods("value")
        for mean in (*experiment.arm("a", "q", "estimate"), in_period):
            assert mean == pytest.approx(value)
            assert 0 <= mean <= 1


def test_replace_is_refused_with_a_step_size(create):
    experiment = create(policy=greedy(step_size=0.5), reward=UNCOUNTED)
    [receipt] = experiment.play("a", 1)
    refused(experiment.try_reward(0, receipt, replace=True), "invalid_request", "step_size")
    assert experiment.arm("a", "n", "q") == (1, 0.5)


def test_an_id_or_key_must_be_this_experiments(create):
    experiment, twin = create(), create()
    real = experiment.select()["decision_id"]
    foreign = twin.select(key="k")["decision_id"]
    for id in (foreign, real[:-1], f"{real} ", f"0{real}", "1", "", "-1", "9" * 5000, "²", "١", "\0"):  # noqa: RUF001
        refused(experiment.try_reward(1, decision_id=id), "decision_not_found")
    refused(experiment.try_reward(1, key="k"), "decision_not_found")
    assert experiment.column("n") == twin.column("n") == [0, 0]


@pytest.mark.parametrize(
    ("reward", "body", "code"),
    [
        (1, {}, "invalid_request"),
        (1, {"decision_id": None}, "invalid_request"),
        (1, {"key": "k", "decision_id": "1-0"}, "invalid_request"),
        (1, {"key": "other", "arm": "a"}, "decision_not_found"),
        (1, {"arm": "a", "replace": True}, "invalid_request"),
        (1, {"key": "k", "replace": "yes"}, "invalid_request"),
        (1, {"arm": "nobody"}, "unknown_arm"),
        ("1", {"key": "k"}, "invalid_request"),
        ([1], {"key": "k"}, "invalid_request"),
        (1.0000001, {"key": "k"}, "reward_out_of_range"),
        (-1e-9, {"key": "k"}, "reward_out_of_range"),
        (2, {"arm": "a"}, "reward_out_of_range"),
    ],
    ids=repr,
)
def test_a_refused_reward_leaves_no_trace(create, reward, body, code):
    experiment = create(["a"], reward=UNCOUNTED)
    experiment.select(key="k")
    refused(experiment.try_reward(reward, **body), code)
    assert experiment.log("outcome") == ["pending"]


class TestByArm:
    def test_it_settles_the_newest_pending_decision(self, create):
        experiment = create()
        oldest, middle, newest = experiment.select_many(3, eligible=["a"])
        experiment.select(eligible=["b"])
        experiment.reward(0, newest)
        settled = [experiment.reward(1, arm="a")["decision_id"] for _ in range(2)]
        assert settled == [middle["decision_id"], oldest["decision_id"]]

    def test_with_nothing_pending_it_cannot_inflate_an_arm(self, clocked, create):
        experiment = create(["a"], reward={"window_seconds": 1})
        experiment.select()
        clocked.wait(2)
        refused(experiment.try_reward(1, arm="a"), "decision_not_found", "select", "reward.default")
        assert experiment.arm("a", "n", "q") == (1, 0)

    def test_with_nothing_pending_and_no_default_it_is_logged_as_a_decision(self, api, create):
        experiment = create(["a", {"name": "off", "active": False}], reward=UNCOUNTED)
        receipt = experiment.reward(1, arm="off")
        [entry] = assert_recount(api, experiment.id, rewards={receipt["decision_id"]: 1})
        assert (entry["arm"], entry["probability"], entry["key"]) == ("off", None, None)
        assert experiment.arm("off", "n", "selections", "pending") == (1, 1, 0)
        assert experiment.reward(0.5, receipt, replace=True)["q"] == 0.5
