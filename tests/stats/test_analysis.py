from dataclasses import astuple, replace

import numpy as np
import pytest

from polyarm.stats.analysis import Background, analyse
from polyarm.stats.apply import apply
from polyarm.stats.arm_stats import ArmStats, new_stats
from polyarm.stats.contribution import Contribution
from polyarm.stats.delays import Delay
from polyarm.stats.evidence import evidence_from
from polyarm.stats.gain import gain_weight
from polyarm.stats.histories import Histories
from polyarm.stats.periods import stretches
from polyarm.stats.policies import Med
from polyarm.stats.rules import CountingRules
from tests.period_tables import clicks, no_sums, settled, sums_of, table

pytestmark = pytest.mark.filterwarnings("error")

RULES, NONE = CountingRules(), no_sums()


def analysed(*periods, later=()):
    """The evidence and the changes. `later` has rewards after the analysis, as arm, count and mean."""
    cells = table(*periods)
    arms = [new_stats(RULES, 0) for _ in range(cells.arms)]

    def stats_with(rewards):
        for arm, count, mean in rewards:
            together = Contribution(
                0, reward=mean, credit=mean, count=count, spread=count * mean * (1 - mean)
            )
            apply(None, together, arms[arm], None, RULES, 1)
        return ArmStats(*np.array([astuple(arm) for arm in arms], dtype=float).T)

    stats = stats_with(
        (arm, n, total / n)
        for arm, n, total in zip(cells.arm, cells.sums.rewards, cells.sums.reward_total, strict=True)
        if n
    )
    everyone = np.full(cells.arms, True)
    now = len(periods) + 9  # long enough after the last period for its rewards to have come
    background = Background(Histories(*np.zeros((2, cells.arms))), everyone, ~everyone, everyone * np.inf)
    analysis, changes = analyse(cells, evidence_from(stats, RULES, now, Delay(1, 1)), background, Med())
    return evidence_from(stats_with(later), RULES, now, Delay(1, 1), analysis), changes


def evidence_after(*periods, later=()):
    return analysed(*periods, later=later)[0]


def arm_through(*parts):
    """One arm's sums for a period. Each part gives its share of 2,000 visitors, and its click rate."""
    drawn = []
    for share, rate in parts:
        for reward, count in (1, 2000 * share * rate), (0, 2000 * share * (1 - rate)):
            drawn.append(replace(settled(reward, share, count), gain_weight=gain_weight(share, 2)))
    return sums_of(*drawn)


def test_steady_traffic_gets_no_correction():
    evidence = evidence_after(*[[clicks(900, 0.3), clicks(100, 0.2)]] * 50)
    assert evidence.estimate == pytest.approx([0.3, 0.2], rel=1e-12)
    assert evidence.count.tolist() == [45_000, 5_000]


def test_drift_is_taken_out_and_the_mean_of_all_traffic_is_kept():
    rich, poor = [clicks(9000, 0.20), clicks(1000, 0.22)], [clicks(1000, 0.05), clicks(9000, 0.07)]
    evidence = evidence_after(*[rich] * 5, *[poor] * 5)
    assert evidence.estimate == pytest.approx([0.125, 0.145], abs=0.001)


def test_a_long_pin_adds_no_certainty_about_a_difference():
    evidence = evidence_after(
        [clicks(500, 0.2), clicks(600, 0.2)], [clicks(90_000, 0.1), NONE], [clicks(1, 0), clicks(9_000, 0.2)]
    )
    assert evidence.count[0] < 2_000


def test_later_rewards_move_the_estimate_at_once_and_at_the_level_of_their_time():
    periods = [[clicks(2000, 0.1), clicks(2000, 0.1)]] * 4 + [[clicks(2000, 0.5), clicks(2000, 0.5)]] * 2
    assert evidence_after(*periods, later=[(0, 5000, 0.5)]).estimate == pytest.approx(
        [0.7 / 3] * 2, abs=0.001
    )
    a, b = evidence_after(*periods, later=[(0, 5000, 0.6)]).estimate
    assert a - b == pytest.approx(0.1 * 5 / 17, abs=0.001)


@pytest.mark.parametrize(("others_rate", "has_changed"), [(0.1, [False, False]), (0.5, [True, False])])
def test_a_change_is_told_from_a_season_while_traffic_moves_within_a_period(others_rate, has_changed):
    """The first arm falls from 0.5 to 0.1 in mid-period, just as the traffic leaves it."""
    usual = [arm_through((0.7, 0.5)), arm_through((0.3, 0.5))]
    moving = [arm_through((0.7, 0.5), (0.3, 0.1)), arm_through((0.3, 0.5), (0.7, others_rate))]
    _, changes = analysed(*[usual] * 10, moving)
    assert changes.confirmed.tolist() == has_changed


@pytest.mark.parametrize("sizes", [np.ones(9000), 1.1 ** np.arange(120), np.r_[1e6, np.ones(500)]])
def test_stretches_are_few_and_in_order(sizes):
    stretch = stretches(sizes, 32)
    assert 2 <= stretch[-1] < 32
    assert set(np.diff(stretch)) <= {0, 1}
