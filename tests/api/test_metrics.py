"""Metrics: numbers that are compared between the arms, and that the policy never learns from."""

import csv
import io

import pytest

from tests.api.driver import REVENUE, Experiment, greedy, ok, refused
from tests.support.clocked import ClockedService
from tests.support.recount import Mirror, assert_recount

ERRORS = {"errors": {"better": "lower"}}
SHORT = {"window_seconds": 60}


def values(experiment, metric):
    return [arm["value"] for arm in experiment.read("/report")["metrics"][metric]["arms"]]


def test_a_metric_has_the_rewards_defaults(create):
    assert create(metrics={"signups": {}}).read()["metrics"] == {
        "signups": {
            "min": 0,
            "max": 1,
            "default": 0,
            "cap": None,
            "better": "higher",
            "public": False,
            "guardrail": None,
        }
    }


@pytest.mark.parametrize(
    ("metrics", "mention"),
    [
        ({str(number): {} for number in range(11)}, "at most 10"),
        ({"": {}}, "at least 1"),
        ({"m": {"better": "less"}}, "better"),
        ({"m": {"max": 5}}, "needs a default"),
        ({"m": {"window_seconds": 5}}, "no such field"),
        ({"m": REVENUE | {"public": True}}, "public needs"),
        ({"m": {"guardrail": {}}}, "either a max or a min"),
        ({"m": {"guardrail": {"max": 2}}}, "write 0.02"),
        ({"m": {"guardrail": {"min": 0}}}, "must lie between"),
    ],
)
def test_a_bad_metric_is_refused_at_creation_and_later(api, create, metrics, mention):
    refused(
        api.post("/experiments", json={"id": "x", "arms": ["a"], "metrics": metrics}),
        "invalid_request",
        mention,
    )
    experiment = create()
    refused(experiment.try_change(metrics=metrics), "invalid_request", mention)
    assert experiment.read()["revision"] == 1


def test_it_follows_the_rules_of_a_reward_and_leaves_the_reward_alone(api, create, fresh_id):
    experiment = create(["a"], metrics={"refunds": REVENUE})
    experiment.select(key=fresh_id)
    before, mirror = experiment.read(), Mirror(api, experiment.id)
    mirror.poll()

    def send(value, **body):
        return experiment.try_reward(value, key=fresh_id, metric="refunds", **body)

    assert (ok(send(20))["duplicate"], ok(send(20))["duplicate"]) == (False, True)
    refused(send(30), "reward_conflict")
    assert ok(send(30, replace=True))["total"] == 30
    assert ok(send(0.1, event="second"))["total"] == 30.1
    refused(send(-31, event="third"), "reward_out_of_range", "metrics.refunds.min")
    refused(experiment.try_reward(1, key=fresh_id, metric="refund"), "invalid_request", "'refund'")
    refused(experiment.try_reward(1, arm="a", metric="refunds"), "invalid_request", "decision_id or a key")

    assert experiment.read() == before
    [row] = assert_recount(api, experiment.id)
    assert (row["outcome"], row["reward"], row["metrics"]) == ("pending", None, {"refunds": 30.1})
    assert (mirror.poll(), mirror.log) == (1, [row])
    header, cells = csv.reader(io.StringIO(api.get(f"{experiment.path}/decisions.csv").text))
    assert (header[-1], cells[-1]) == ("metrics", '{"refunds":30.1}')


def test_a_patch_changes_metrics_one_by_one(create):
    experiment = create(metrics=ERRORS | {"signups": {}})
    changed = experiment.change(metrics={"errors": {"guardrail": {"max": 0.1}}, "signups": None, "new": {}})
    assert list(changed["metrics"]) == ["errors", "new"]
    assert changed["metrics"]["errors"]["better"] == "lower"
    assert experiment.read("/revisions")["revisions"][0]["change"]["metrics"]["signups"] is None
    refused(experiment.try_change(metrics={"errors": {"default": None}}), "invalid_request", "errors.default")
    refused(experiment.try_change(metrics={"errors": {"max": 0.5}}), "invalid_request", "narrow")


def test_a_later_metric_counts_only_later_decisions(clocked, create):
    experiment = create(policy=greedy(1), reward=SHORT)
    earlier = experiment.select_many(1000)
    experiment.change(metrics={"signups": {}})
    experiment.reward_many(earlier, [1] * 100, metric="signups")
    experiment.report_rates(experiment.select_many(600), {"a": 0.5, "b": 0.5}, metric="signups", zeros=False)
    clocked.wait(61)
    assert values(experiment, "signups") == pytest.approx([0.5, 0.5], abs=0.02)
    assert_recount(clocked.http, experiment.id)


def test_a_cap_applies_to_earlier_values_and_a_huge_one_leaves_no_trace(create):
    experiment = create(policy=greedy(1), metrics={"spend": REVENUE})
    made = experiment.select_many(600)
    experiment.reward_many(made, [1e15, *[0.3, 10.1] * 300], metric="spend")
    experiment.reward(10.1, made[0], metric="spend", replace=True)
    assert values(experiment, "spend") == pytest.approx([5.2, 5.2], abs=0.8)
    assert_recount(experiment.http, experiment.id)
    experiment.change(metrics={"spend": {"cap": 2}})
    assert values(experiment, "spend") == pytest.approx([1.15, 1.15], abs=0.15)


def test_what_visitors_do_after_coming_back_to_a_pin_counts_for_their_own_arm(clocked, create, fresh_id):
    experiment = create(policy=greedy(1), metrics={"signups": {}}, reward=SHORT)
    visits = [{"key": f"{fresh_id}-{number}"} for number in range(800)]
    experiment.batch("select", visits)
    experiment.change(pinned_arm="a")
    experiment.batch("select", visits)
    experiment.batch("reward", [visit | {"reward": 1, "metric": "signups"} for visit in visits[::2]])
    clocked.wait(61)
    assert values(experiment, "signups") == pytest.approx([0.5, 0.5], abs=0.06)


@pytest.mark.parametrize(("errors", "ends"), [({"a": 0.2, "b": 0.05}, False), ({"a": 0.05, "b": 0.2}, True)])
def test_a_winner_that_does_harm_waits_for_a_person(clocked, create, errors, ends):
    """Every reward is in at once, but the errors are known only when the long window has closed."""
    experiment = create(policy=greedy(1), metrics=ERRORS, end={"on_winner": True})
    made = experiment.run(1500, {"a": 0.5, "b": 0.2})
    experiment.report_rates(made, errors, metric="errors", zeros=False)
    for _ in range(2):
        clocked.wait(700)
    assert 'wait for "errors"' in experiment.read("/report")["summary"]
    assert experiment.read()["ended_at"] is None

    clocked.wait(3000)
    report = experiment.read("/report")
    assert (report["winner"], report["metrics"]["errors"]["beats_winner"]) == ("a", None if ends else "b")
    assert ('But it is worse than "b" on "errors" (20% against 5' in report["summary"]) != ends
    assert experiment.read()["pinned_arm"] == ("a" if ends else None)


def test_under_steady_traffic_harm_holds_the_ending_back_before_it_is_proved(clocked, create):
    experiment = create(policy=greedy(1), metrics=ERRORS, end={"on_winner": True})
    for _ in range(14):
        made = experiment.run(200, {"a": 0.1, "b": 0.4})
        experiment.report_rates(made, {"a": 0.01, "b": 0.12}, metric="errors", zeros=False)
        clocked.wait(600)
    assert experiment.read()["ended_at"] is None
    [(first,), (second,)] = experiment.notices("text")
    assert ("looks worse so far" in first, "But it is worse" in second) == (True, True)


def test_a_public_key_may_send_only_public_metrics(new_database):
    with ClockedService(new_database("sqlite"), admin_keys="admin", public_keys="page") as service:
        service.http.headers["Authorization"] = "Bearer admin"
        experiment = Experiment.create(service.http, public=True, metrics=ERRORS | {"seen": {"public": True}})
        decision = experiment.select()
        service.http.headers["Authorization"] = "Bearer page"
        assert experiment.reward(1, decision, metric="seen").keys() == {"decision_id", "arm", "duplicate"}
        private, unknown = (experiment.try_reward(1, decision, metric=name) for name in ("errors", "other"))
        refused(private, "forbidden")
        assert unknown.text == private.text
