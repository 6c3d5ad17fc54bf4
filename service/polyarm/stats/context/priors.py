"""Learns how large each coefficient is likely to be, so that useless fields shrink to nothing.

Coefficients come in groups, such as the effects of one field's categories on each arm. A group has a normal
prior whose scale is unknown, as in automatic relevance determination (MacKay, 1994). Any one coefficient may
also be a niche, which is large although the rest of its group is not: a spike-and-slab prior (George and
McCulloch, 1993). Each round replaces that mixture by a normal prior, as expectation propagation does (Minka,
2001).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polyarm.stats.arrays import Array, Index, as_shares

# The scales that are considered, in log-odds. The first is as good as no effect.
SCALES = np.array([1e-3, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4])
NICHE = 5  # which of them a niche has
EXPECTED_NICHES, MAX_CHANCE_OF_NICHE = 10, 0.1
# How likely each scale is beforehand: for the arms' intercepts, and as the typical one of the fields.
INTERCEPT_PRIOR = as_shares(np.array([0.01, 4, 8, 8, 4, 2, 0.5, 0.1]))
TYPICAL_PRIOR = as_shares(np.array([8, 4, 4, 2, 1, 0.3, 0.1, 0.02]))
# The prior of a field's scale, with the axes (typical scale, scale). Each step apart is a fifth as likely.
_STEPS = np.arange(len(SCALES))
FIELD_PRIOR = as_shares(0.2 ** abs(_STEPS[:, None] - _STEPS))


class Likelihood(NamedTuple):
    """What the rewards say about each coefficient, apart from its own prior.

    Without a prior its estimate would be `score / precision`, with a variance of `1 / precision`.
    """

    precision: Array
    score: Array

    def log_bayes_factor(self, scale: Array | float) -> Array:
        """For a normal prior with this scale, against a coefficient of 0 (Tipping and Faul, 2003)."""
        variance_ratio = 1 + self.precision * scale**2  # of the prior to the posterior
        log_factor: Array = ((self.score * scale) ** 2 / variance_ratio - np.log(variance_ratio)) / 2
        return log_factor


@dataclass(frozen=True)
class Priors:
    """Two normal priors for each coefficient, as variances. They stand in for its mixture."""

    for_mean: Array  # gives the mixture's posterior mean
    for_variance: Array  # gives its posterior variance, which is larger where a niche is still in doubt


def learn_priors(likelihood: Likelihood, effect_groups: Index, term_groups: Index) -> Priors:
    """The coefficients have the axes (effect, term).

    Each axis has its groups, numbered from 0 in ascending order. The first term is the intercept.
    """
    precision, score = likelihood
    scales = SCALES[:, None, None]
    log_factors = likelihood.log_bayes_factor(scales)

    # Every group of terms is as likely as any other to hold a niche.
    group_size = np.outer(np.bincount(effect_groups)[effect_groups], np.bincount(term_groups)[term_groups])
    chance_of_niche = np.minimum(EXPECTED_NICHES / (group_size * (term_groups[-1] + 1)), MAX_CHANCE_OF_NICHE)
    if_ordinary = log_factors + np.log1p(-chance_of_niche)
    either = np.logaddexp(if_ordinary, log_factors[NICHE] + np.log(chance_of_niche))

    by_effect_group = np.add.reduceat(either, np.flatnonzero(np.diff(effect_groups, prepend=-1)), axis=1)
    by_group = np.add.reduceat(by_effect_group, np.flatnonzero(np.diff(term_groups, prepend=-1)), axis=2)
    of_group = _scale_posteriors(by_group.transpose(1, 2, 0)).transpose(2, 0, 1)
    chance = of_group[:, :, term_groups][:, effect_groups] * np.exp(if_ordinary - either)
    chance[NICHE] += np.maximum(1 - chance.sum(axis=0), 0)

    # Under one scale, the posterior has this variance, and a mean of `score` times it.
    variance = 1 / (precision + scales**-2)
    expected = (chance * variance).sum(axis=0)
    total = expected + score**2 * (chance * (variance - expected) ** 2).sum(axis=0)
    return Priors(_prior_giving(expected, precision), _prior_giving(total, precision))


def _scale_posteriors(log_likelihoods: Array) -> Array:
    """Each group's posterior over the scales, with the axes (effect group, term group, scale).

    The prior is hierarchical: fields have a typical scale, which they learn from each other. So where most of
    them are useless, each one needs more evidence to be given a large scale.
    """
    likelihoods = _relative(log_likelihoods)
    intercepts, fields = likelihoods[:, :1], likelihoods[:, 1:]
    given_typical = fields @ FIELD_PRIOR.T  # each field's likelihood, under each typical scale
    typical = as_shares(_relative(np.log(given_typical).sum(axis=1, keepdims=True)) * TYPICAL_PRIOR)
    return np.hstack(
        [as_shares(intercepts * INTERCEPT_PRIOR), fields * ((typical / given_typical) @ FIELD_PRIOR)]
    )


def _relative(log_likelihoods: Array) -> Array:
    """Likelihoods along the last axis, as multiples of the largest, so that none overflows."""
    relative: Array = np.exp(log_likelihoods - log_likelihoods.max(axis=-1, keepdims=True))
    return relative


def _prior_giving(posterior_variance: Array, precision: Array) -> Array:
    """The variance of the normal prior that leads to this posterior variance, within the scales' range."""
    prior: Array = 1 / np.clip(1 / posterior_variance - precision, SCALES[-1] ** -2, SCALES[0] ** -2)
    return prior
