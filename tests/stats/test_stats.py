import math
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyarm.stats.apply import apply
from polyarm.stats.arm_stats import ArmStats, new_stats
from polyarm.stats.contribution import Contribution
from polyarm.stats.delays import Delay, delay_of
from polyarm.stats.evidence import evidence_from
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import no_sums

EPOCH = 1.8e9
DELAY = 300.0
UNBOUNDED = {"low": -math.inf, "high": math.inf}


def evidence_on(arms, rules, now, mean_delay=DELAY):
    return evidence_from(
        ArmStats(*np.array([astuple(arm) for arm in arms], dtype=float).T),
        rules,
        now,
        Delay(mean_delay, np.inf),
    )


def arm_with(rules, rewards, now=EPOCH):
    arm = new_stats(rules, now)
    for reward in rewards:
        decide(arm, rules, now, DELAY)
        settle(arm, rules, now, reward)
    return arm


def pending(decided_at, count=1):
    return Contribution(decided_at, pending=True, awaited=True, count=count)


def rewarded(decided_at, reward, **fields):
    return Contribution(decided_at, reward=reward, credit=reward, **fields)


def decide(arm, rules, now, mean_delay, count=1):
    apply(None, pending(now, count), arm, None, rules, mean_delay)


def settle(arm, rules, decided_at, reward, instead_of=None):
    old = pending(decided_at) if instead_of is None else rewarded(decided_at, instead_of)
    apply(old, rewarded(decided_at, reward), arm, None, rules, DELAY)


@settings(derandomize=True, deadline=None)
@given(
    decisions=st.lists(
        st.tuples(st.floats(0.001, 900), st.none() | st.floats(-5, 5)), min_size=1, max_size=20
    ),
    half_life=st.sampled_from([None, 200.0, 86400.0]),
    random=st.randoms(),
)
def test_the_evidence_follows_from_the_log_whenever_rewards_arrive(decisions, half_life, random):
    """Rewards come in any order, between decisions too. Some are corrected, and a None never comes."""
    rules = CountingRules(**UNBOUNDED, default=0.5, half_life=half_life)
    times = EPOCH + np.cumsum([gap for gap, _ in decisions])
    arm, unreported, wrong = new_stats(rules, EPOCH), [], []

    def report(some):
        random.shuffle(unreported)
        for _ in range(some):
            decided_at, reward = unreported.pop()
            first_said = random.choice([reward, 3.0])
            settle(arm, rules, decided_at, first_said)
            wrong.append((decided_at, first_said, reward))

    for time, (_, reward) in zip(times.tolist(), decisions, strict=True):
        decide(arm, rules, time, DELAY)
        unreported += [(time, reward)] * (reward is not None)
        report(random.randint(0, len(unreported)))
    report(len(unreported))
    for decided_at, first_said, reward in wrong:
        settle(arm, rules, decided_at, reward, instead_of=first_said)

    now = times[-1] + 60
    heard = np.array([reward is not None for _, reward in decisions])
    values = np.array([0.5 if reward is None else reward for _, reward in decisions])
    kept = 0.5 ** ((now - times) / (half_life or math.inf))
    weights = kept * np.where(heard, 1, 1 - np.exp((times - now) / DELAY))
    mean = np.average(values, weights=weights)
    evidence = evidence_on([arm], rules, now)
    assert (arm.n, arm.pending) == (heard.sum(), (~heard).sum())
    assert arm.q == pytest.approx(values[heard].mean() if arm.n else 0, abs=1e-9)
    assert evidence.estimate[0] == pytest.approx(mean, abs=1e-6)
    assert evidence.variance[0] == pytest.approx(np.average((values - mean) ** 2, weights=weights), abs=1e-6)
    assert evidence.count[0] == pytest.approx(weights.sum())
    assert evidence.exposure[0] == pytest.approx(kept.sum())


def test_a_step_size_weighs_recent_rewards_more():
    assert arm_with(CountingRules(default=None, step_size=0.5, initial_value=1), [0, 0, 1]).q == 0.625


def test_a_group_of_rewards_counts_as_its_members_would():
    rules, rewards = CountingRules(**UNBOUNDED), np.array([1.0, 4.0, 10.0])
    together, singly = arm_with(rules, [2]), arm_with(rules, [2, *rewards])
    apply(
        None, rewarded(EPOCH, rewards.mean(), count=3, spread=3 * rewards.var()), together, None, rules, DELAY
    )
    assert (together.n, together.q, together.spread) == pytest.approx((singly.n, singly.q, singly.spread))


def test_a_large_shift_does_not_swamp_the_variance():
    rules = CountingRules(**UNBOUNDED, default=None)
    arm = arm_with(rules, [1e12 + 1, 1e12 - 1] * 50)
    assert evidence_on([arm], rules, EPOCH).variance[0] == pytest.approx(1, rel=1e-3)


def test_history_counts_as_earlier_rewards():
    rules = CountingRules()
    arm = new_stats(rules, EPOCH, n=4, q=0.5, std=0.5)
    apply(None, rewarded(EPOCH, 1), arm, None, rules, DELAY)
    assert (arm.n, arm.q) == (5, 0.6)
    assert evidence_on([arm], rules, EPOCH).variance[0] == pytest.approx(0.24)


@pytest.mark.parametrize(
    ("default", "estimates"), [(0.0, [1, 1 / (10 - 9 / math.e), 0.1]), (None, [1, 1, 1])]
)
def test_silence_counts_as_the_default_the_longer_it_lasts(default, estimates):
    rules = CountingRules(default=default)
    arm = arm_with(rules, [1])
    decide(arm, rules, EPOCH, DELAY, count=9)
    waits = [0, DELAY, 100 * DELAY]
    assert [evidence_on([arm], rules, EPOCH + wait).estimate[0] for wait in waits] == pytest.approx(estimates)


def test_overdue_decisions_stay_within_the_pending_ones_while_the_delay_is_learned():
    rules, random = CountingRules(), np.random.default_rng(0)
    arm, pending = new_stats(rules, 0.0), []
    for now in range(1000):
        delay = 10 ** random.uniform(-6, 3)
        decide(arm, rules, now, delay)
        pending.append(now)
        if random.random() < 0.9:
            settle(arm, rules, pending.pop(random.integers(len(pending))), 1)
        assert 0 <= arm.overdue(rules, now + 0.5, Delay(delay, np.inf)) <= arm.pending


def test_the_mean_delay_starts_at_a_twelfth_of_the_window():
    assert delay_of(0, 0, 0, window=3600).mean == pytest.approx(300)


@pytest.mark.parametrize("stragglers", [0, 10])
@pytest.mark.parametrize("delays", [np.full(5000, 25.0), np.random.default_rng(1).exponential(25, 5000)])
def test_the_mean_delay_is_learned_whatever_comes_at_once_or_weeks_late(delays, stragglers):
    logs = np.log1p([*delays, *[2e6] * stragglers, *[0] * stragglers * 20])
    assert delay_of(len(logs), logs.sum(), logs @ logs, window=3600).mean == pytest.approx(25, rel=0.15)


def test_an_arm_forgotten_entirely_starts_again():
    rules = CountingRules(half_life=1e-3)
    arm, years_later = arm_with(rules, [1, 0, 1]), EPOCH + 1e8
    decide(arm, rules, EPOCH, DELAY)
    decide(arm, rules, years_later, DELAY)
    settle(arm, rules, years_later, 0.25)
    settle(arm, rules, EPOCH, 1)
    evidence = evidence_on([arm], rules, years_later)
    assert (arm.n, evidence.estimate[0], evidence.count[0], evidence.variance[0]) == (5, 0.25, 1, 0)


@pytest.mark.parametrize(
    ("initial_value", "rewards", "untried"), [(None, [3, 7], 0), (None, [-3, -7], -7), (5.0, [-3, -7], 5)]
)
@pytest.mark.parametrize("half_life", [None, 60.0])
def test_an_untried_arm_leads_only_by_its_initial_value(initial_value, rewards, untried, half_life):
    rules = CountingRules(**UNBOUNDED, default=None, initial_value=initial_value, half_life=half_life)
    arms = [*(arm_with(rules, [reward]) for reward in rewards), arm_with(rules, [])]
    assert evidence_on(arms, rules, EPOCH).estimate.tolist() == [*rewards, untried]


@settings(derandomize=True, deadline=None)
@given(
    decisions=st.lists(st.tuples(st.none() | st.floats(-5, 5), st.booleans()), min_size=1, max_size=12),
    half_life=st.sampled_from([None, 600.0]),
)
def test_taking_decisions_out_leaves_what_the_others_add(decisions, half_life):
    """Each decision is its reward, or None if it is pending, and whether it is taken out."""
    rules = CountingRules(**UNBOUNDED, default=0.5, half_life=half_life, initial_value=2)
    drawn = {"draw_weight": 4.0, "gain_weight": -1.0, "divergence": 0.3}
    made = [
        replace(pending(at) if reward is None else rewarded(at, reward, log_delay=2.0), **drawn)
        for at, (reward, _) in zip(EPOCH + 60 * np.arange(len(decisions)), decisions, strict=True)
    ]
    with_all, without = ((new_stats(rules, EPOCH), no_sums()) for _ in range(2))
    for contribution, (_, is_taken_out) in zip(made, decisions, strict=True):
        apply(None, contribution, *with_all, rules, DELAY)
        # Adding nothing at the same time only ages the statistics.
        apply(
            None,
            Contribution(contribution.decided_at, count=0) if is_taken_out else contribution,
            *without,
            rules,
            DELAY,
        )
    for contribution, (_, is_taken_out) in zip(made, decisions, strict=True):
        if is_taken_out:
            apply(contribution, None, *with_all, rules, DELAY)
    for left, expected in zip(with_all, without, strict=True):
        assert astuple(left) == pytest.approx(astuple(expected), abs=1e-9)
