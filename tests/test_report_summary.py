import json
from dataclasses import asdict

import numpy as np
import pytest

from polyarm.results.comparison import Standings
from polyarm.results.report import build_report
from polyarm.results.summary import Circumstances
from polyarm.schemas.experiments import Definition, rules_of
from tests.period_tables import clicks, no_sums, rewards, table

CLEAR = table([clicks(1000, 0.2), clicks(1000, 0.3)])
CLOSE = table([clicks(1000, 0.2), clicks(1000, 0.21)])


def report(sums, active=None, names=("red", "blue", "green"), **settings):
    active, definition = active or [True] * sums.arms, Definition(**settings)
    rules = rules_of(definition.policy, definition.reward)
    standings = Standings.on_reward(sums, names[: sums.arms], np.array(active), rules)
    result = build_report(sums, standings, active, np.array(active), definition, Circumstances())
    json.dumps(asdict(result), allow_nan=False)
    return result


def test_a_winner_comes_with_its_lead_and_the_next_step():
    result = report(CLEAR)
    assert result.winner == "blue"
    assert result.summary == (
        '"blue" wins: it beats "red" by about 10 percentage points (between 3.7 and 16). '
        "You can stop, and pin it."
    )
    assert all(arm.low < arm.value < arm.high for arm in result.arms)


def test_the_lead_is_over_the_closest_rival_and_in_the_rewards_units():
    sums = table([rewards([base, base + 200] * 500) for base in (0, 3000, 1000)])
    summary = report(sums, reward={"max": None, "default": 0}).summary
    assert 'beats "green", its closest rival, by about 2,000 per decision' in summary


@pytest.mark.parametrize(("pinned", "words"), [("blue", "It is pinned"), ("red", 'But "red" is pinned')])
def test_a_pin_keeps_the_winner(pinned, words):
    result = report(CLEAR, pinned_arm=pinned)
    assert result.winner == "blue"
    assert words in result.summary


def test_a_name_cannot_reverse_the_sentence():
    result = report(CLEAR, names=["red", "\u202eblue"])
    assert result.winner == "\u202eblue"
    assert result.summary.startswith('"blue" wins')


def test_an_experiment_without_periods_is_all_unknown():
    result = report(CLEAR.where(np.full(2, False)))
    assert result.summary.startswith("No decisions yet")
    assert [(arm.value, arm.low, arm.high) for arm in result.arms] == [(None, None, None)] * 2


@pytest.mark.parametrize(
    ("sums", "options", "words"),
    [
        (CLOSE, {}, '"blue" is ahead, but that could still be chance. It needs more traffic.'),
        (table([clicks(50, 0.5), clicks(50, 0.5)]), {}, "no arm is ahead"),
        (table([clicks(900, 0.9), clicks(900, 0.1), no_sums()]), {}, '"green" has too few results'),
        (CLEAR, {"active": [False, True]}, 'Only "blue" is active'),
        (CLOSE, {"pinned_arm": "red"}, '"red" is pinned: unpin it'),
        (table([clicks(9, 1, pending=1200), clicks(0, 0)]), {}, "1,200 decisions are still pending"),
        (table([clicks(0, 0, pending=1), clicks(0, 0)]), {}, "1-hour window"),
        (table([clicks(0, 0, pending=1), clicks(0, 0)]), {"reward": {"window_seconds": 90}}, "90-second"),
        (table([clicks(900, 0.9, None), clicks(900, 0.1, None)]), {}, "restricted by eligible"),
    ],
)
def test_the_summary_says_what_is_missing(sums, options, words):
    result = report(sums, **options)
    assert result.winner is None
    assert words in result.summary


@pytest.mark.parametrize("sums", [CLOSE, table([clicks(9, 1, pending=99), clicks(0, 0)])])
@pytest.mark.parametrize(
    ("policy", "advised"),
    [
        ({"name": "epsilon_greedy"}, False),
        ({"name": "epsilon_greedy", "epsilon": 0}, True),
        ({"name": "epsilon_greedy", "halve_after": 100}, True),
        ({"name": "epsilon_greedy", "epsilon": 0, "min_probability": 0.05}, False),
    ],
)
def test_a_policy_that_starves_arms_is_told_to_set_a_floor(sums, policy, advised):
    assert ("min_probability 0.05" in report(sums, policy=policy).summary) == advised
