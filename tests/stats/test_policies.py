"""What every policy must do, and then each one's own rule. A policy in `AnyPolicy` is enrolled by itself."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import stats as scipy_stats

from polyarm.stats.arm_stats import new_stats
from polyarm.stats.delays import Delay
from polyarm.stats.draw import draw
from polyarm.stats.drift import DriftAdjustment
from polyarm.stats.evidence import Analysis, evidence_from
from polyarm.stats.policies import AnyPolicy, EpsilonGreedy, Med, Thompson, Ucb1
from polyarm.stats.rules import CountingRules

pytestmark = pytest.mark.filterwarnings("error")

POLICIES = get_args(get_args(AnyPolicy)[0])
CLICKS, ANYTHING = CountingRules(), CountingRules(low=-math.inf, high=math.inf, default=None)

every_policy = pytest.mark.parametrize(
    "policy", [kind() for kind in POLICIES], ids=lambda policy: policy.name
)
both_ranges = pytest.mark.parametrize("rules", [CLICKS, ANYTHING], ids=["clicks", "unbounded"])


def evidence(n, q, variance=None, rules=CLICKS, pending=0, beaten=None):
    n, q, pending = np.broadcast_arrays(*(np.array(each, dtype=float) for each in (n, q, pending)))
    spread = n * (q * (1 - q) if variance is None else np.array(variance))
    known = {"n": n, "q": q, "weight": n, "mean": q, "spread": spread, "awaited": pending, "not_due": pending}
    analysis = beaten and Analysis(
        np.zeros(1), DriftAdjustment(*np.zeros((4, len(beaten)))), np.array(beaten), np.zeros(len(beaten))
    )
    return evidence_from(replace(new_stats(rules, 0), **known), rules, 0, Delay(1, 1), analysis)


def assert_is_a_distribution(probabilities):
    assert (probabilities >= 0).all()
    assert probabilities.sum(axis=-1) == pytest.approx(1, abs=1e-12)


COUNTS = st.sampled_from([0, 1e-300, 1e-9, 0.3, 1, 2, 1e9, 1e15]) | st.floats(0, 1e15)
AMOUNTS = st.sampled_from([0, 1e-160, 1e-12, 1, 1e15]) | st.floats(0, 1e15)
EXTREME_SETTINGS = [
    EpsilonGreedy(epsilon=1, halve_after=5e-324),
    EpsilonGreedy(halve_after=1.7e308),
    Ucb1(c=0),
    Ucb1(c=1e15),
    Thompson(prior=(0.1, 0.1)),
    Thompson(prior=(1e15, 0.1)),
]


@pytest.mark.parametrize(
    "policy", [kind() for kind in POLICIES] + EXTREME_SETTINGS, ids=lambda policy: policy.name
)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    arms=st.lists(st.tuples(COUNTS, st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=5),
    scale=AMOUNTS,
    shift=AMOUNTS | AMOUNTS.map(lambda amount: -amount),
)
def test_any_evidence_gives_a_distribution(policy, arms, scale, shift):
    n, q, noise = np.array(arms).T
    assert_is_a_distribution(policy.probabilities(evidence(n, q)))
    for rules in ANYTHING, CountingRules(low=-1e15, high=1e15):
        assert_is_a_distribution(
            policy.probabilities(evidence(n, shift + scale * q, noise * scale**2, rules))
        )


@every_policy
@both_ranges
@pytest.mark.parametrize("arms", [1, 4, 1000])
@pytest.mark.parametrize("n", [0, 10, 1e9])
def test_equal_arms_have_equal_chances(policy, rules, arms, n):
    assert policy.probabilities(evidence([n] * arms, 0.3, rules=rules)) == pytest.approx(1 / arms)


@every_policy
@both_ranges
@pytest.mark.parametrize("arms", [5, 1000])
def test_position_makes_no_difference(policy, rules, arms):
    random = np.random.default_rng(0)
    n = random.integers(1, 20, arms)
    q, order = random.binomial(n, 0.3) / n, random.permutation(arms)
    chances = policy.probabilities(evidence(n, q, rules=rules))
    assert_is_a_distribution(chances)
    assert policy.probabilities(evidence(n[order], q[order], rules=rules)) == pytest.approx(chances[order])


@every_policy
@both_ranges
def test_stacked_experiments_do_not_affect_each_other(policy, rules):
    random = np.random.default_rng(0)
    n = np.floor(10 ** random.uniform(-1, 6, (2, 100, 3)))
    q = random.uniform(0.2, 0.21, n.shape)
    alone = [policy.probabilities(evidence(*row, rules=rules)) for row in zip(n[1], q[1], strict=True)]
    assert policy.probabilities(evidence(n, q, rules=rules))[1] == pytest.approx(np.array(alone), abs=1e-5)


@every_policy
def test_an_arm_that_is_not_eligible_is_as_good_as_absent(policy):
    among = evidence([30, 50, 40], [0.3, 0.9, 0.4]).among([0, 2])
    assert policy.probabilities(among) == pytest.approx(policy.probabilities(evidence([30, 40], [0.3, 0.4])))


@every_policy
def test_arms_are_drawn_as_often_as_promised(policy):
    chances = policy.probabilities(evidence([20, 20, 20, 20], [0.3, 0.4, 0.5, 0.5]))
    drawn = np.bincount(draw(chances, np.random.default_rng(0).random(20_000)), minlength=4)
    assert (
        min(scipy_stats.binomtest(*each).pvalue for each in zip(drawn, [20_000] * 4, chances, strict=True))
        > 0.001
    )


@every_policy
@pytest.mark.parametrize(("rules", "q"), [(CLICKS, [0.2, 0.3, 0.1]), (ANYTHING, [-20, -10, -30])])
def test_a_clear_winner_gets_most_of_the_traffic(policy, rules, q):
    assert policy.probabilities(evidence(1e9, q, 0.1, rules, beaten=[True, False, True]))[1] > 0.9


@pytest.mark.parametrize("kind", POLICIES)
def test_the_floor_lifts_every_arm(kind):
    clear = evidence(1e6, [0.1, 0.1, 0.1, 0.9])
    assert kind(min_probability=0.05).probabilities(clear) == pytest.approx(
        0.05 + 0.8 * kind().probabilities(clear)
    )
    assert kind(min_probability=0.9).probabilities(clear) == pytest.approx(0.25)


def test_epsilon_greedy_shares_the_rest_among_its_leaders():
    policy = EpsilonGreedy(epsilon=0.2)
    assert policy.probabilities(evidence(10, [0.1, 0.9, 0.1, 0.1])) == pytest.approx([0.05, 0.85, 0.05, 0.05])
    assert policy.probabilities(evidence(10, [0.1, 0.3, 0.1, 0.1 + 0.2])) == pytest.approx(
        [0.05, 0.45, 0.05, 0.45]
    )


def test_epsilon_is_halved_after_so_many_rewards():
    policy = EpsilonGreedy(epsilon=0.4, halve_after=100)
    assert policy.probabilities(evidence([60, 40], [0.1, 0.9])) == pytest.approx([0.1, 0.9])


def test_ucb1_scales_its_bonus_by_the_range():
    """The bonuses are 0.31 and 0.97 of the range."""
    wide = CountingRules(high=10)
    assert Ucb1().probabilities(evidence([100, 10], [0.7, 0.1])).tolist() == [0, 1]
    assert Ucb1().probabilities(evidence([100, 10], [0.8, 0.1])).tolist() == [1, 0]
    assert Ucb1().probabilities(evidence([100, 10], [7, 1], 1, wide)).tolist() == [0, 1]
    assert Ucb1().probabilities(evidence([100, 10], [7, 1], 1, ANYTHING)).tolist() == [1, 0]


def test_ucb1_takes_turns_while_no_reward_comes():
    pending = np.zeros(5)
    for uniform in np.random.default_rng(0).random(500):
        pending[draw(Ucb1().probabilities(evidence(0, 0, pending=pending)), np.array(uniform))] += 1
    assert pending.tolist() == [100] * 5


def test_ucb1_still_explores_when_nearly_everything_is_forgotten():
    assert Ucb1().probabilities(evidence([0.5, 0.001], [0.9, 0.1])).tolist() == [0, 1]


def test_an_added_arm_is_tried():
    added = evidence([1000, 1000, 0], [0.3, 0.2, 0])
    assert Ucb1().probabilities(added)[2] == 1
    assert Thompson().probabilities(added)[2] == pytest.approx(0.7, abs=0.005)
    assert Med().probabilities(added)[2] > 0.2


def test_thompson_adds_its_prior_to_the_counts():
    with_prior = Thompson(prior=(3, 7)).probabilities(evidence([0, 10], [0, 0.5]))
    assert with_prior == pytest.approx(Thompson().probabilities(evidence([8, 18], [2 / 8, 7 / 18])))


@pytest.mark.parametrize("prior", [(0, 1), (1,), (1, 1e300), (1, math.nan)])
def test_thompson_refuses_a_prior_that_it_cannot_integrate(prior):
    with pytest.raises(ValidationError):
        Thompson(prior=prior)


@pytest.mark.parametrize("policy", [Thompson(), Med()], ids=["thompson", "med"])
class TestAnyScale:
    @pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e14, 0), (1, 1e9), (50, -1e6)])
    def test_shift_and_scale_make_no_difference(self, policy, scale, shift):
        n, q, variance = [40, 25, 3, 0], np.array([1.0, 1.2, 0.5, 0]), np.array([1.0, 2.0, 0.5, 0])
        moved = evidence(n, shift + scale * q, scale**2 * variance, ANYTHING)
        assert policy.probabilities(moved) == pytest.approx(
            policy.probabilities(evidence(n, q, variance, ANYTHING)), abs=1e-5
        )

    @pytest.mark.parametrize("reward", [0, 0.1, -1e15])
    def test_chances_are_equal_until_two_rewards_differ(self, policy, reward):
        assert policy.probabilities(evidence([7, 300, 0], reward, 0, ANYTHING)) == pytest.approx(1 / 3)

    def test_an_arm_with_no_sale_yet_is_still_explored(self, policy):
        one_sale_of_50 = evidence([30, 30], [50 / 30, 0], [50**2 / 30 * 29 / 30, 0], ANYTHING)
        assert policy.probabilities(one_sale_of_50)[1] > 0.1


def test_med_on_a_worked_example():
    """Pooled, the mean is 0 and the variance 2. So k = 2 / 2.25, and both variances shrink to 1.2."""
    k = 8 / 9
    divergence = (4 + k) / 2 * math.log(1 + 2 * (8 / (4 + k)) ** 2 / 2.4)
    weight = math.exp(-divergence) / (1 + divergence) ** 2
    assert Med().probabilities(evidence(4, [1, -1], 1, ANYTHING))[1] == pytest.approx(weight / (1 + weight))
