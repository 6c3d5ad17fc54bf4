"""Rewards as events, and a cap on what is learned from them."""

import csv
import io
import json

import pytest

from polyarm import limits
from tests.api.driver import REVENUE, UNCOUNTED, greedy, refused
from tests.support.recount import assert_recount


@pytest.fixture
def shop(create):
    return create(policy=greedy(1), reward=REVENUE)


def test_two_orders_of_the_same_size_both_count_and_a_repeat_does_not(api, shop):
    arm = shop.select(key="u")["arm"]
    receipts = [shop.reward(20, key="u", event=order) for order in ("order-1", "order-2", "order-1")]
    assert [(r["total"], r["duplicate"], r["n"]) for r in receipts] == [
        (20, False, 1),
        (40, False, 1),
        (40, True, 1),
    ]
    assert shop.arm(arm, "n", "q", "estimate") == (1, 40, 40)
    [entry] = assert_recount(api, shop.id)
    assert (entry["reward"], entry["events"]) == (40, {"order-1": 20, "order-2": 20})


def test_another_value_for_an_event_needs_replace(shop):
    decision = shop.select()
    shop.reward(5, decision)
    shop.reward(20, decision, event=7)
    refused(shop.try_reward(25, decision, event="7"), "reward_conflict", "20")
    assert shop.reward(25, decision, event="7", replace=True)["total"] == 30
    assert shop.reward(6, decision, replace=True)["total"] == 31
    assert shop.log("events") == [{"": 6, "7": 25}]


def test_only_the_total_must_lie_in_the_range(shop):
    decision = shop.select()
    refused(shop.try_reward(-0.1, decision, event="refund"), "reward_out_of_range")
    totals = [shop.reward(value, decision, event=str(value))["total"] for value in (0.3, -0.1, -0.2)]
    assert totals == [0.3, 0.2, 0]
    before = shop.snapshot()
    refused(shop.try_reward(-1, decision, event="too much"), "reward_out_of_range", "add up to -1")
    assert shop.snapshot() == before


def test_a_late_event_takes_the_place_of_the_default(clocked, create):
    experiment = create(["a"], reward={"min": -5, "max": 50, "default": -1, "window_seconds": 1})
    decision = experiment.select()
    clocked.wait(2)
    assert experiment.reward(20, decision, event="order").items() >= {"total": 20, "n": 1, "q": 20}.items()


@pytest.mark.parametrize("events", [("view", "click"), ("click", "view")])
def test_views_and_clicks_count_only_what_was_seen(clocked, create, events):
    experiment = create(["a"], reward=UNCOUNTED)
    clicked, viewed, _unseen = experiment.select_many(3)
    for event in events:
        experiment.reward(event == "click", clicked, event=event)
    experiment.reward(0, viewed, event="view")
    clocked.wait(3601)
    assert experiment.arm("a", "selections", "n", "q", "estimate") == (3, 2, 0.5, 0.5)


def test_events_in_one_batch_and_in_the_csv(shop):
    shop.select(key="u")
    results = shop.batch("reward", [{"key": "u", "reward": 2, "event": name} for name in ("=a", "é", "=a")])
    assert [result["total"] for result in results] == [2, 4, 4]
    [row] = csv.DictReader(io.StringIO(shop.http.get(f"{shop.path}/decisions.csv").text))
    assert json.loads(row["events"]) == {"=a": 2, "é": 2}


def test_the_limits_of_events(create, shop):
    shop.select(key="u")
    results = shop.batch("reward", [{"key": "u", "reward": 1, "event": n} for n in range(limits.EVENTS + 1)])
    assert results[-2]["total"] == limits.EVENTS
    assert "1,000 events" in results[-1]["error"]["detail"]
    assert shop.reward(2, key="u", event=0, replace=True)["total"] == limits.EVENTS + 1
    refused(shop.try_reward(1, arm="a", event="x"), "invalid_request", "event")

    stepped = create(policy=greedy(step_size=0.5), reward=UNCOUNTED)
    stepped.reward(0, decision := stepped.select(), event="view")
    refused(stepped.try_reward(1, decision, event="click"), "invalid_request", "step_size")


class TestCap:
    @staticmethod
    def sell(experiment, decisions):
        """`b` sells twice as often, but `a` has one enormous order."""
        made = experiment.select_many(decisions)
        a, b = ([decision for decision in made if decision["arm"] == arm] for arm in "ab")
        experiment.reward_many(a, [50_000 if n == 7 else 10 * (n % 10 == 0) for n in range(len(a))])
        experiment.reward_many(b, [10 * (n % 5 == 0) for n in range(len(b))])
        return a[7]

    @pytest.mark.parametrize("decisions", [3_000, 7_000], ids=["at once", "by a job"])
    def test_it_can_be_set_and_lifted_later(self, clocked, api, shop, decisions):
        whale = self.sell(shop, decisions)
        report, (n, q) = shop.read("/report"), shop.arm("a", "n", "q")
        assert report["winner"] is None
        assert 'decides the lead of "a". Set reward.cap' in report["summary"]

        assert shop.change(reward={"cap": 30})["reward"]["cap"] == 30
        shop.reward(60_000, whale, replace=True)
        clocked.wait()
        assert shop.read("/report")["winner"] == "b"
        assert shop.column("estimate") == pytest.approx([1, 2], abs=0.05)
        assert shop.arm("a", "n", "q") == (n, pytest.approx(q + 10_000 / n))
        assert_recount(api, shop.id, rewards={whale["decision_id"]: 60_000})

        shop.change(reward={"cap": None})
        clocked.wait()
        assert shop.arm("a", "estimate") == pytest.approx(shop.arm("a", "q"), rel=0.05)

    def test_it_holds_from_creation_and_for_the_total_of_events(self, create):
        experiment = create(["a"], reward=REVENUE | {"cap": 30})
        decision = experiment.select()
        receipts = [experiment.reward(20, decision, event=order) for order in range(2)]
        assert [(receipt["q"], receipt["estimate"]) for receipt in receipts] == [(20, 20), (40, 30)]

    def test_it_holds_for_history_and_under_a_step_size(self, create):
        arms = [{"name": "a", "history": {"n": 10, "q": 50, "std": 1}}, "b"]
        experiment = create(arms, policy=greedy(step_size=0.5), reward={"max": None, "default": None})
        experiment.play("b", 4, 5000)
        experiment.change(reward={"cap": 10})
        assert (experiment.column("q"), experiment.column("estimate")) == ([50, 2501], [10, 6])

    @pytest.mark.parametrize("cap", [0, -1, "much"])
    def test_it_must_leave_room(self, shop, cap):
        refused(shop.try_change(reward={"cap": cap}), "invalid_request", "cap")


def test_refunding_an_arms_only_sale_needs_no_recount(shop):
    made = shop.select_many(6_000)
    a, b = (next(decision for decision in made if decision["arm"] == arm) for arm in "ab")
    for decision, value in (a, 30), (b, 20), (b, -20):
        shop.reward(value, decision, event=str(value))
    assert "recounted" not in shop.read("/report")["summary"]


def test_an_adjustment_does_not_outlive_the_typos_that_it_rested_on(clocked, shop):
    made = shop.select_many(3_000)
    shop.reward_many(made, [100_000 if n >= 2_992 else n % 3 + (d["arm"] == "b") for n, d in enumerate(made)])
    shop.add_arm("c")
    shop.reward_many(later := shop.select_many(300), [1 + (d["arm"] == "b") for d in later])
    clocked.wait()
    assert shop.column("estimate") != pytest.approx(shop.column("q"), abs=1)
    shop.reward_many(made[2_992:], [1] * 8, replace=True)
    clocked.wait()
    assert shop.column("estimate") == pytest.approx([1, 2, 1], abs=0.05)


@pytest.mark.parametrize("decisions", [600, 6_000], ids=["at once", "by a job"])
@pytest.mark.parametrize("half_life", [None, 86_400])
def test_a_typo_that_is_replaced_leaves_no_trace(clocked, create, decisions, half_life):
    twins = [create(policy=greedy(1, half_life_seconds=half_life), reward=REVENUE, seed=1) for _ in range(2)]
    for experiment, first in zip(twins, (1.8e12, 7), strict=True):
        typo = experiment.select()
        experiment.reward(first, typo)
        made = experiment.select_many(decisions)
        experiment.reward_many(made, [(n % 3 + (d["arm"] == "b")) * 3.3 for n, d in enumerate(made)])
        experiment.reward(7, typo, replace=True)
    clocked.wait()
    mended, clean = (twin.read("/report") for twin in twins)
    assert mended == clean | {
        "arms": [pytest.approx(arm) for arm in clean["arms"]],
        "gain": pytest.approx(clean["gain"]),
        "risk": pytest.approx(clean["risk"]),
    }
    assert mended["winner"] == "b"
    for field in ("q", "estimate"):
        assert twins[0].column(field) == pytest.approx(twins[1].column(field), rel=1e-7)
