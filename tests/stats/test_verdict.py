from dataclasses import replace

import numpy as np
import pytest

from polyarm.stats.rules import CountingRules
from polyarm.stats.samples import Samples
from polyarm.stats.verdict import judge
from tests.period_tables import clicks, no_sums, rewards, settled, table

UNBOUNDED = (-np.inf, np.inf)


def verdict_on(sums, active=None, bounds=(0, 1)):
    rules = CountingRules(*bounds)
    return judge(Samples.of(sums, rules), np.array(active or [True] * sums.arms), rules)


def winner(sums, **options):
    findings = verdict_on(sums, **options)
    return int(findings.leader) if findings.decided else None


def test_one_period_matches_the_formula_worked_by_hand():
    findings = verdict_on(table([clicks(1000, 0.2), clicks(1000, 0.3)]))
    margin = np.sqrt(0.21 / 500 * (1 + 25 / 500) * (np.log(21) + 2 * np.log(20)))
    error = np.sqrt(0.16 / 1000 * (1 + 25 / 1000) * (np.log(41) + 2 * np.log(60)))
    assert (findings.leader, findings.decided) == (1, True)
    assert findings.value == pytest.approx([0.2, 0.3])
    assert (findings.gap[0], findings.margin[0]) == pytest.approx((0.1, margin))
    assert (findings.low[0], findings.high[0]) == pytest.approx((0.2 - error, 0.2 + error))


@pytest.mark.parametrize("day", [1_000, 10_000, 100_000, 1_000_000])
def test_shifting_traffic_never_names_the_arm_that_was_popular_on_the_good_day(day):
    sums = table(
        [clicks(0.9 * day, 0.20, 0.9), clicks(0.1 * day, 0.21, 0.1)],
        [clicks(0.1 * day, 0.05, 0.1), clicks(0.9 * day, 0.06, 0.9)],
    )
    pooled = np.bincount(sums.arm, sums.sums.reward_total) / np.bincount(sums.arm, sums.sums.rewards)
    assert pooled[0] > 2 * pooled[1]
    assert np.diff(verdict_on(sums).value) == pytest.approx(0.01)
    assert winner(sums) == (1 if day >= 100_000 else None)


@pytest.mark.parametrize(
    ("probability", "base_rates", "expected"),
    [(1.0, (0.2, 0.6), None), (1.0, (0.4, 0.4), 1), (0.5, (0.2, 0.6), 1)],
)
def test_arms_that_took_turns_must_lead_by_more_than_the_drift(probability, base_rates, expected):
    periods = ([clicks(5000, rate + lead, probability) for lead in (0, 0.05)] for rate in base_rates)
    assert winner(table(*periods)) == expected


def test_a_period_in_which_bad_luck_cost_an_arm_its_traffic_still_counts_in_its_value():
    lucky, unlucky = clicks(900, 0.6, 0.9), clicks(100, 0.4, 0.1)
    findings = verdict_on(
        table([lucky, clicks(100, 0.6, 0.1)], [unlucky, clicks(900, 0.4, 0.9)]), active=[True, False]
    )
    assert findings.value[0] == pytest.approx(0.5)


def test_an_interval_allows_for_the_visitors_that_an_arm_missed_by_taking_turns():
    periods = [[clicks(n, rate, 1.0) for n in (5000, 4000)] for rate in (0.2, 0.6)]
    findings = verdict_on(table(*periods))
    assert findings.high[0] - findings.value[0] > 4 / 9 * 0.19


def test_a_period_with_anything_pending_is_left_out():
    assert winner(table([clicks(500, 0.9), clicks(500, 0.1)])) == 0
    findings = verdict_on(table([clicks(500, 0.9), clicks(500, 0.1, pending=1)]))
    assert not findings.decided
    assert np.isnan(findings.value).all()


def test_a_winner_must_beat_every_active_arm_and_only_those():
    sums = table([clicks(500, 0.9), clicks(500, 0.1), clicks(500, 0.89), no_sums()])
    assert winner(sums, active=[True, True, True, False]) is None
    assert winner(sums, active=[True, True, False, True]) is None
    assert winner(sums, active=[True, True, False, False]) == 0
    assert winner(sums, active=[True, False, False, False]) is None


def test_a_late_arm_wins_although_another_has_the_larger_lead_on_the_reference():
    sums = table(
        [clicks(90_000, 0.1), clicks(20_000, 0.8), no_sums()],
        [clicks(2_000, 0.1), clicks(2_000, 0.2), clicks(2_000, 0.4)],
    )
    assert winner(sums) == 2


def test_new_arms_are_compared_after_the_busiest_arm_is_retired():
    sums = table([clicks(90_000, 0.5), no_sums(), no_sums()], [no_sums(), clicks(500, 0.1), clicks(500, 0.4)])
    findings = verdict_on(sums, active=[False, True, True])
    assert findings.value == pytest.approx([0.5, 0.1, 0.4])
    assert (findings.leader, findings.decided) == (2, True)


def test_intervals_wait_for_enough_rewards_away_from_the_bounds():
    assert np.isnan(verdict_on(table([clicks(2_000, 0.01), clicks(2_000, 0.01)])).low).all()
    assert np.isnan(verdict_on(table([clicks(2_000, 0.0), clicks(2_000, 0.0)])).low).all()
    assert np.isnan(verdict_on(table([rewards([4, 4]), rewards([4])]), bounds=(1, 5)).low).all()
    assert (verdict_on(table([clicks(4_000, 0.01), clicks(4_000, 0.01)])).low < 0.01).all()


def test_values_and_intervals_stay_in_the_range():
    findings = verdict_on(table([clicks(5_000, 0.8), no_sums()], [clicks(40, 0.1), clicks(40, 0.4)]))
    assert (findings.value[1], findings.high[1]) == (1, 1)
    findings = verdict_on(table([clicks(5_000, 0.1), no_sums()], [clicks(40, 0.4), clicks(40, 0.1)]))
    assert (findings.low[1], findings.value[1]) == (0, 0)


def test_a_thinly_tried_arm_has_no_interval_and_does_not_lead_by_luck():
    findings = verdict_on(table([clicks(9_000, 0.06), *[clicks(100, 0.04)] * 20, clicks(20, 0.15)]))
    assert (findings.value.argmax(), findings.leader) == (21, 0)
    assert np.isnan(findings.low[21])


@pytest.mark.parametrize("shift", [1e6, 1e8, 1e9, 1e12, -9e14])
@pytest.mark.parametrize("spread", [0, 1])
def test_equal_arms_far_from_zero_have_no_winner(shift, spread):
    rng = np.random.default_rng(1)
    for _ in range(20):
        arms = [rewards(rng.normal(shift + 0.1, spread, n), n / 1000) for n in (700, 300)]
        findings = verdict_on(table(arms), bounds=UNBOUNDED)
        assert not findings.decided
        assert ((findings.low <= shift + 0.1) & (shift + 0.1 <= findings.high)).all()


def test_a_real_difference_survives_a_large_shift():
    rng = np.random.default_rng(2)
    assert winner(table([rewards(rng.normal(1e6 + gap, 1, 500)) for gap in (0, 1)]), bounds=UNBOUNDED) == 1


@pytest.mark.parametrize("size", [1e-3, 50, 1e15])
def test_refunded_rewards_leave_no_winner_behind(size):
    rng = np.random.default_rng(3)
    for _ in range(50):
        refunded, amounts = rewards([0] * 500, 0.3), rng.random(3) * size
        for old, new in [*((0, amount) for amount in amounts), *((amount, 0) for amount in amounts)]:
            refunded.add(settled(old, 0.3), -1, default=0)
            refunded.add(settled(new, 0.3), +1, default=0)
        assert winner(table([refunded, rewards([0] * 500, 0.7)]), bounds=UNBOUNDED) is None


def test_many_runs_at_once_agree_with_each_alone():
    rng = np.random.default_rng(4)
    runs = [
        table(*([clicks(rng.integers(30, 400), rng.random()) for _ in range(3)] for _ in range(4)))
        for _ in range(30)
    ]
    together = verdict_on(replace(runs[0], table=np.stack([run.table for run in runs], axis=1)))
    assert 0 < together.decided.sum() < 30
    for index, run in enumerate(runs):
        alone = verdict_on(run)
        assert together.decided[index] == alone.decided
        assert together.low[index] == pytest.approx(alone.low, nan_ok=True)


def test_a_winner_has_the_highest_value_wherever_the_arms_met():
    rng = np.random.default_rng(5)
    for _ in range(300):
        periods = [
            [
                clicks(rng.integers(50, 400), rng.random()) if rng.random() < 0.7 else no_sums()
                for _ in range(4)
            ]
            for _ in range(5)
        ]
        findings = verdict_on(table(*periods))
        if findings.decided:
            assert findings.value[findings.leader] == findings.value.max()


def test_rewards_around_zero_are_not_taken_for_rare_purchases():
    rng = np.random.default_rng(6)
    sums = table(*([rewards(rng.normal(mean, 1, 10)) for mean in (0, 1)] for _ in range(20)))
    findings = verdict_on(sums, bounds=UNBOUNDED)
    assert (findings.leader, findings.decided) == (1, True)
    assert (findings.high - findings.low < 1).all()


def test_an_interval_leans_towards_rare_large_rewards():
    findings = verdict_on(table([rewards([50] * 40 + [0] * 1960)] * 2), bounds=(0, np.inf))
    assert (findings.high - findings.value > 1.3 * (findings.value - findings.low)).all()
