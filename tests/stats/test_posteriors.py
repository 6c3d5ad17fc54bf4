"""Thompson's probabilities against SciPy's adaptive quadrature."""

import numpy as np
import pytest
from scipy import integrate, special

from polyarm.stats.posteriors import Beta, Normal, chance_of_highest

TOLERANCE = 1e-3


def by_quadrature(cdf, quantile):
    """For each arm, the chance that all the others are below it, averaged over its own quantiles."""

    def others_below(logit):
        below = cdf(quantile(special.expit(logit))[:, None])
        np.fill_diagonal(below, 1)
        return below.prod(axis=1) * special.expit(logit) * special.expit(-logit)

    chances, _ = integrate.quad_vec(others_below, -14, 14, epsabs=1e-5, points=np.linspace(-6, 6, 7))
    return chances


def beta_error(alpha, beta):
    exact = by_quadrature(
        lambda x: special.betainc(alpha, beta, x), lambda u: special.betaincinv(alpha, beta, u)
    )
    return np.abs(chance_of_highest(Beta, alpha, beta) - exact).max()


@pytest.mark.parametrize("prior", [1, 0.5, 0.1])
def test_beta_posteriors_of_any_width(prior):
    random = np.random.default_rng(0)
    for _ in range(25):
        n = np.floor(10 ** random.uniform(-1, random.choice([1, 3, 7]), random.choice([2, 3, 8])))
        clicks = random.binomial(n.astype(int), 10 ** random.uniform(-4, -0.3))
        assert beta_error(prior + clicks, prior + n - clicks) < TOLERANCE


@pytest.mark.parametrize(
    ("alpha", "beta"),
    [
        ([1, 1], [102, 161]),
        ([102, 161], [1, 1]),
        ([1, 3e8, 3.0001e8], [1, 7e8, 7e8]),
        ([1] * 59 + [40], [1] * 59 + [2]),
        ([1] * 60, np.linspace(50, 150, 60)),
        ([900] + [30] * 59, [9000] + [370] * 59),
    ],
)
def test_awkward_beta_posteriors(alpha, beta):
    assert beta_error(np.array(alpha, dtype=float), np.array(beta, dtype=float)) < TOLERANCE


def test_normal_posteriors_of_any_width():
    random = np.random.default_rng(0)
    for _ in range(40):
        deviation = 10 ** random.uniform(-random.choice([0.3, 2, 7]), 0, random.choice([2, 3, 8]))
        mean = deviation * random.normal(random.choice([0, 3]), 2, len(deviation))
        exact = by_quadrature(
            lambda x, m=mean, s=deviation: special.ndtr((x - m) / s),
            lambda u, m=mean, s=deviation: m + s * special.ndtri(u),
        )
        assert np.abs(chance_of_highest(Normal, mean, deviation) - exact).max() < TOLERANCE


def test_the_largest_counts_keep_their_precision():
    """At such counts a Beta is Normal, and these two are one standard deviation of their difference apart."""
    n = 1e15
    alpha = np.array([0.3 * n + (2 * 0.21 * n) ** 0.5, 0.3 * n])
    assert chance_of_highest(Beta, alpha, n - alpha)[0] == pytest.approx(special.ndtr(1), abs=TOLERANCE)
