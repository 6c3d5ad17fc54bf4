import json
from dataclasses import asdict

import numpy as np
import pytest

from polyarm.stats.context.sampling import Cutoffs, thin
from polyarm.stats.rules import CountingRules

EPOCH, ROWS, SIZE = 1.8e9, 200_000, 10_000
FADING = CountingRules(half_life=20_000)


def log(rate):
    """Uniform numbers, probabilities, whether the reward is the default, and times."""
    uniform, rare, luck = np.random.default_rng(0).random((3, ROWS))
    return uniform, np.where(rare < 0.01, 0.01, 0.99), luck >= rate, EPOCH + np.arange(ROWS)


def sampled(columns, rules, chunk):
    rows, cutoffs = np.zeros(0, int), Cutoffs()
    for start in range(0, ROWS, chunk):
        rows, before = np.append(rows, np.arange(start, start + chunk)), cutoffs
        kept, multiplier, cutoffs = thin(*(column[rows] for column in columns), cutoffs, SIZE, rules)
        rows, cutoffs = rows[kept], Cutoffs(**json.loads(json.dumps(asdict(cutoffs), allow_nan=False)))
        assert len(rows) <= SIZE
        assert np.all(np.array(cutoffs.limits) <= before.limits)
    return rows, multiplier[kept], cutoffs


@pytest.mark.parametrize("chunk", [4_000, ROWS])
@pytest.mark.parametrize("rate", [0.005, 0.05, 0.6])
@pytest.mark.parametrize("rules", [CountingRules(), FADING])
def test_the_sample_is_full_and_unbiased_however_it_is_fed(rules, rate, chunk):
    uniform, probability, is_default, at = columns = log(rate)
    rows, multiplier, cutoffs = sampled(columns, rules, chunk)
    weight = multiplier * rules.decay(at[-1] - at[rows])
    assert len(rows) == SIZE
    assert np.average(~is_default[rows], weights=weight) == pytest.approx(rate, rel=0.15)
    assert (~is_default[rows]).sum() >= min(0.99 * SIZE / 5, (~is_default).sum())
    bounds = np.where(is_default, *cutoffs.bound(at[-1], rules))
    assert (uniform * probability <= bounds)[rows].all()


def test_rare_draws_are_all_kept_and_most_others_turned_away():
    _, probability, _, at = columns = log(0.05)
    rows, _, cutoffs = sampled(columns, CountingRules(), 4_000)
    assert np.isin(np.flatnonzero(probability == 0.01), rows).all()
    assert cutoffs.bound(at[-1], CountingRules())[0] < 0.05


def test_old_rows_give_way_and_fade_by_just_the_half_life():
    _, probability, _, at = columns = log(0.6)
    rows, multiplier, _ = sampled(columns, FADING, 4_000)
    age, usual = (at[-1] - at[rows]) / FADING.half_life, probability[rows] > 0.5
    assert np.median(age) < 1.5
    assert np.average(age < 1, weights=usual * multiplier * 0.5**age) == pytest.approx(0.5, abs=0.03)


def test_a_small_log_is_kept_whole():
    for size in 0, 100:
        kept, multiplier, cutoffs = thin(*(column[:size] for column in log(0.1)), Cutoffs(), SIZE, FADING)
        assert (kept.sum(), multiplier.tolist(), cutoffs) == (size, [1] * size, Cutoffs())
    assert Cutoffs().bound(EPOCH, FADING) == (np.inf, np.inf)


def test_without_a_default_pending_rows_take_no_room():
    _, _, is_pending, _ = columns = log(0.1)
    rows, _, _ = sampled(columns, CountingRules(default=None), 4_000)
    assert (len(rows), is_pending[rows].sum()) == (SIZE, 0)
