"""`max_share` limits an arm's probability, and the log tells the truth about it."""

from collections import Counter
from random import Random

import pytest

from tests.api.driver import POLICIES, greedy, refused, repeats


def arms(*limits, rates=(0.9, 0.5, 0.1)):
    return [
        {"name": name, "max_share": limit, "history": {"n": 2000, "q": rate}}
        for name, limit, rate in zip("abc", limits, rates, strict=True)
    ]


@pytest.mark.parametrize("policy", POLICIES)
def test_the_excess_goes_to_the_next_best_arm(create, policy):
    first, second, third = create(arms(0.05, None, None), policy={"name": policy}).column("probability")
    assert (first, first + second + third) == pytest.approx((0.05, 1))
    assert second > 0.85


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ((0.2, 0.3, None), [0.2, 0.3, 0.5]),
        ((0.1, 0.1, 0.3), [0.2, 0.2, 0.6]),
        ((0, None, None), [0, 1, 0]),
        ((0, 0, 0), [1 / 3] * 3),
        ((1, 0.5, 0.5), [1, 0, 0]),
    ],
)
def test_limits_are_filled_in_order_and_scaled_up_if_too_small(create, limits, expected):
    assert create(arms(*limits), policy=greedy()).column("probability") == pytest.approx(expected)


def test_many_limits_still_favour_the_best_arms(create):
    many = [{"name": str(n), "max_share": 0.04, "history": {"n": 100, "q": n / 100}} for n in range(50)]
    assert create(many, policy=greedy()).column("probability") == pytest.approx([0] * 25 + [0.04] * 25)


def test_an_arm_that_may_get_no_traffic_does_not_hold_back_the_verdict(create):
    experiment = create(["a", "b", {"name": "c", "max_share": 0}], policy=greedy(1))
    experiment.run(400, {"a": 0.1, "b": 0.5})
    assert experiment.read("/report")["winner"] == "b"


def test_it_can_change_and_yields_to_a_pin_and_to_eligible(create):
    experiment = create(arms(0.05, None, None), policy=greedy())
    assert experiment.select(eligible=["a"])["probability"] == 1
    assert experiment.change(pinned_arm="a")["arms"][0]["probability"] == 1
    experiment.change(pinned_arm=None)
    assert experiment.change_arm("a", max_share=0.5)["arms"][0]["probability"] == 0.5
    assert experiment.change_arm("a", max_share=None)["arms"][0]["probability"] == 1
    assert experiment.read("/revisions")["revisions"][0]["change"] == {"arm": "a", "max_share": None}
    refused(experiment.try_change_arm("a", max_share=5), "invalid_request", "max_share")


@pytest.mark.parametrize("policy", ["epsilon_greedy", *repeats("ucb1", "thompson", "med", "race")])
def test_the_share_served_agrees_with_the_log_with_context_and_in_ranks(clocked, create, policy):
    experiment = create(
        [{"name": "a", "max_share": 0.1}, {"name": "b", "max_share": 0.6}, "c"], policy={"name": policy}
    )
    rates, random = (
        {"phone": {"a": 0.9, "b": 0.6, "c": 0.1}, "desktop": {"a": 0.1, "b": 0.4, "c": 0.9}},
        Random(0),
    )
    for _ in range(4):
        visits = [{"context": {"device": device}} for device in rates] * 150
        experiment.visit(random, visits, lambda visit, arm: rates[visit["context"]["device"]][arm])
        clocked.wait(60)
    assert experiment.read("/report")["context"]["fields"]
    for device in "phone", "desktop":
        visit = {"context": {"device": device}}
        promised = {arm["name"]: arm["probability"] for arm in experiment.preview(**visit)}
        lists = [each["decisions"] for each in experiment.batch("rank", [visit | {"count": 2}] * 1000)]
        assert all(first["probability"] == pytest.approx(promised[first["arm"]]) for first, _ in lists[:50])
        for position in 0, 1:
            made = [decisions[position] for decisions in lists]
            served = Counter(each["arm"] for each in made)
            limit_of_a = 0.1 if position == 0 else 0.1 / 0.7  # beside "b" alone, the limits are scaled up
            assert max(each["probability"] for each in made if each["arm"] == "a" or not served["a"]) <= (
                limit_of_a + 1e-12 if served["a"] else 1
            )
            assert served["a"] <= 1000 * limit_of_a + 30
        firsts = [first for first, _ in lists]
        for arm, count in Counter(each["arm"] for each in firsts).items():
            if count >= 50:  # each decision stands for 1 over its probability of the visitors
                stands_for = sum(1 / each["probability"] for each in firsts if each["arm"] == arm)
                assert stands_for == pytest.approx(1000, rel=3.5 / count**0.5)
