import numpy as np
from scipy import stats

from polyarm.stats.draw import draw, seeded_uniform, thresholds

ALMOST_ONE = np.nextafter(1, 0)


def test_an_arm_with_no_chance_is_never_drawn():
    probabilities = np.array([0, 0.3, 0, 0.7, 0])
    assert draw(probabilities, np.array([0, 0.3, ALMOST_ONE])).tolist() == [1, 3, 3]


def test_rounding_leaves_no_gap_after_the_last_arm():
    tenths = np.full(10, 0.1)
    assert tenths.cumsum()[-1] < 1
    assert thresholds(tenths)[-1] == 1
    assert draw(tenths, np.array(ALMOST_ONE)) == 9


def test_each_row_is_drawn_with_its_own_number():
    assert draw(np.array([[0.5, 0.5], [0.1, 0.9]]), np.array([0.3, 0.3])).tolist() == [0, 1]


def test_seeded_numbers_are_uniform_and_unrelated_between_neighbouring_seeds():
    one, next_one = (np.array([seeded_uniform(seed, number) for number in range(5000)]) for seed in (1, 2))
    assert stats.kstest(one, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(one, next_one)[0, 1]) < 0.05
    assert not set(one) & set(next_one)


def test_many_rows_get_the_thresholds_that_each_would_alone():
    rows = np.random.default_rng(0).dirichlet([1, 1, 1], 500)
    assert thresholds(rows).tolist() == [thresholds(row).tolist() for row in rows]
