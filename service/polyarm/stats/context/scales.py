"""Formulas for weighing the evidence on how large a coefficient, or a group of them, is likely to be.

A scale is the standard deviation of a coefficient's normal prior, in standard deviations of one reward.

What the data say about one coefficient comes down to two numbers. Its score is the slope of the
log-likelihood at 0, and its precision is the negative of the curvature. Without a prior, its estimate would
be `score / precision`, with a variance of `1 / precision`.
"""

import numpy as np
from numpy.typing import NDArray

from polyarm.stats.arrays import Array, Index, as_shares, sigmoid
from polyarm.stats.context.regression import Marginals

SCALE_GRID = 2.0 ** np.arange(-12, 4)  # the scales that are considered; the smallest is as good as none
SCALE_PRIOR = as_shares(np.minimum(1, (8 * SCALE_GRID) ** -2))  # flat up to 1/8, and falling fast above it

# When fields learn a common prior from each other, `SCALE_PRIOR` counts as this many more fields.
PRIOR_FIELDS = 2
POOLING_ITERATIONS = 10

PRIOR_ODDS_AGAINST = 4.0  # that any field matters, before there are rewards
UNPENALISED_GROUPS = 30  # the best of more groups than this pays a selection penalty
NICHE_SCALE = 0.15  # the scale of a niche: a large effect of one feature on one arm


def log_bayes_factor(
    precision: NDArray[np.floating], score: NDArray[np.floating], scale: Array | float
) -> Array:
    """The log Bayes factor for a coefficient with this prior scale, against a coefficient of 0.

    The formula is from Tipping and Faul (2003), who call the precision "sparsity" and the score "quality".
    """
    variance_ratio = 1 + precision * scale**2  # of the prior to the posterior
    log_factor: Array = ((score * scale) ** 2 / variance_ratio - np.log(variance_ratio)) / 2
    return log_factor


def precision_and_score(
    marginals: Marginals, scale: Array, dispersion: Array | float = 1.0
) -> tuple[Array, Array]:
    """Recover what the data say about each coefficient, by taking the prior out of its posterior.

    `scale` is the prior that the posterior was computed with. A `dispersion` above 1 discounts the data.
    """
    precision = np.maximum(1 / marginals.variance - scale**-2, 0)
    score = marginals.mean / marginals.variance
    return precision / dispersion, score / dispersion


def scale_log_likelihoods(
    marginals: Marginals,
    scale: Array,
    group_of_feature: Index,
    dispersion: Array | float = 1.0,
    redundancy: float = 1.0,
) -> Array:
    """The log-likelihood of each scale in the grid for each group of features, relative to no effect.

    `marginals` has the axes (arm or arm feature, feature), and the result has the axes (group, scale).
    `redundancy` is the number of coefficients for each independent piece of evidence.
    """
    precision, score = precision_and_score(marginals, scale, dispersion)
    grid = SCALE_GRID * np.sqrt(redundancy)
    by_feature = log_bayes_factor(precision[..., None], score[..., None], grid).sum(axis=0) / redundancy
    by_group: Array = np.zeros((group_of_feature.max() + 1, len(SCALE_GRID)))
    np.add.at(by_group, group_of_feature, by_feature)
    return by_group


def scale_posteriors(log_likelihoods: Array, pooled: slice = slice(0)) -> Array:
    """Each group's posterior probabilities over the grid of scales.

    The `pooled` groups learn their prior from each other. Where most of them are useless, each one needs
    more evidence to be given a large scale.
    """
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=-1, keepdims=True))
    posteriors = as_shares(likelihoods * SCALE_PRIOR)
    if len(likelihoods[pooled]):
        for _ in range(POOLING_ITERATIONS):
            pooled_prior = PRIOR_FIELDS * SCALE_PRIOR + posteriors[pooled].sum(axis=0)
            posteriors[pooled] = as_shares(likelihoods[pooled] * pooled_prior)
    return posteriors


def group_log_bayes_factors(log_likelihoods: Array) -> Array:
    """Each group's log Bayes factor for an effect against none, averaged over the prior of its scale."""
    log_factors: Array = np.logaddexp.reduce(log_likelihoods + np.log(SCALE_PRIOR), axis=-1)
    return log_factors


def log_odds_of_any_effect(log_bayes_factors: Array) -> float:
    """The approximate posterior log-odds that any of these groups has an effect.

    It takes the stronger of two cases: that all of them have one, or that only the best one has.
    """
    if not log_bayes_factors.size:
        return -np.inf
    selection_penalty = np.log(max(log_bayes_factors.size / UNPENALISED_GROUPS, 1))
    only_the_best = log_bayes_factors.max() - selection_penalty
    return float(max(log_bayes_factors.sum(), only_the_best) - np.log(PRIOR_ODDS_AGAINST))


def niche_variance(marginals: Marginals, scale: Array, dispersion: Array, prior_log_odds: Array) -> Array:
    """The variance to allow each coefficient for the chance that it is large, although its group's are small.

    As in a spike-and-slab prior, the coefficient has either its group's `scale` or at least `NICHE_SCALE`.
    """
    precision, score = precision_and_score(marginals, scale, dispersion)
    large_scale = np.maximum(scale, NICHE_SCALE)
    probability = sigmoid(log_bayes_factor(precision, score, large_scale) + prior_log_odds)
    variance_if_large = 1 / (precision + large_scale**-2)
    shift_if_large = score * variance_if_large - marginals.mean
    variance: Array = probability * (shift_if_large**2 + variance_if_large / 2)
    return variance
