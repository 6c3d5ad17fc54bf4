"""Pending decisions and half-lives, under every policy."""

import math
from random import Random

import pytest

from tests.api.driver import POLICIES, UNBOUNDED, UNCOUNTED, with_history

pytestmark = pytest.mark.parametrize("name", POLICIES)


def test_a_pending_decision_weighs_more_as_its_reward_grows_overdue(clocked, create, name):
    experiment = create(with_history(n=10, a=0.8, b=0.6), policy={"name": name})
    experiment.select_many(10, eligible=["a"])
    assert experiment.column("estimate") == pytest.approx([0.8, 0.6], abs=1e-4)

    clocked.wait(300)  # a twelfth of the window, which is the delay assumed until one is seen
    assert experiment.column("estimate") == pytest.approx([8 / (10 + 10 * (1 - 1 / math.e)), 0.6], abs=1e-4)

    clocked.wait(3000)
    assert experiment.arm("a", "n", "q", "estimate") == (10, 0.8, pytest.approx(0.4, abs=1e-4))
    assert experiment.arm("b", "probability") > (0.5,)


def test_pending_decisions_lean_towards_the_default(clocked, create, name):
    reward = {"min": 1, "max": 5, "default": 3}
    experiment = create(with_history(n=10, a=5), policy={"name": name}, reward=reward)
    decisions = experiment.select_many(11)
    experiment.reward(5, decisions[0])
    clocked.wait(3000)
    assert experiment.reward(5, decisions[0])["estimate"] == pytest.approx((11 * 5 + 10 * 3) / 21)
    assert experiment.column("estimate") == pytest.approx([(11 * 5 + 10 * 3) / 21])


def test_pending_decisions_count_for_nothing_without_a_default(clocked, create, name):
    experiment = create(with_history(a=0.8), policy={"name": name}, reward=UNCOUNTED)
    experiment.select_many(50)
    clocked.wait(3000)
    assert experiment.column("estimate") == [0.8]


def test_a_half_life_forgets_by_the_time_of_the_decision(clocked, create, name):
    experiment = create(["a"], policy={"name": name, "half_life_seconds": 100}, reward=UNCOUNTED)
    old = experiment.select()
    clocked.wait(200)
    experiment.play("a", 0)
    receipt = experiment.reward(1, old)
    assert (receipt["q"], receipt["estimate"]) == (0.5, pytest.approx(0.25 / 1.25))
    assert experiment.reward(0.5, old, replace=True)["estimate"] == pytest.approx(0.125 / 1.25)


def test_a_half_life_follows_a_change_of_leader(clocked, create, name):
    arms = with_history(n=10_000, a=0.9, b=0.1)
    forgetful, faithful = (create(arms, policy={"name": name, "half_life_seconds": h}) for h in (60, None))
    clocked.wait(1200)
    for experiment in (forgetful, faithful):
        experiment.play("a", *[0] * 30)
        experiment.play("b", *[1] * 30)
    assert forgetful.column("q") == faithful.column("q")
    assert forgetful.arm("b", "probability") > (0.9,)
    assert faithful.arm("b", "probability") < (0.1,)


@pytest.mark.parametrize("half_life", [None, 40])
def test_the_order_of_rewards_does_not_matter(clocked, create, name, half_life):
    policy, reward = {"name": name, "half_life_seconds": half_life}, {"window_seconds": 100}
    twins = [create(policy=policy, reward=reward) for _ in range(2)]
    decisions = [[], []]
    for _ in range(4):  # the oldest round's window closes, and the others stay open
        for twin, made in zip(twins, decisions, strict=True):
            made += twin.batch("select", [{"eligible": [arm]} for arm in "ababab"])
        clocked.wait(30)
    random = Random(1)
    rewards = [(index, random.random()) for index in random.sample(range(24), 14)]
    for twin, made, order in zip(twins, decisions, (rewards, rewards[::-1]), strict=True):
        twin.reward_many([made[index] for index, _ in order], [value for _, value in order])

    assert all(twins[0].column("pending"))
    first, second = (twin.read()["arms"] for twin in twins)
    assert first == [pytest.approx(arm, abs=1e-5) for arm in second]


@pytest.mark.parametrize("reward", [{}, UNBOUNDED], ids=["clicks", "unbounded"])
def test_weights_can_fade_to_nothing(clocked, create, name, reward):
    experiment = create(policy={"name": name, "half_life_seconds": 1}, reward=reward)
    oldest = experiment.select()
    experiment.play("a", 1, 1e-320, 1e-170)
    for _ in range(2):
        clocked.wait(1060)  # 2 ** -1060 is too small for a normal float
        experiment.batch("select", [{"eligible": [arm]} for arm in "ab"])
        assert 0 <= experiment.reward(0.5, oldest)["estimate"] <= 1
        assert sum(experiment.column("probability")) == pytest.approx(1)
