"""Fits the regression and learns its priors, by turns.

Only the terms that may matter take part in the regression: they are the active set. The others are judged by
the residuals, and join once they have a case. So a fit's cost follows the fields that matter, and not those
that are sent.
"""

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from polyarm.stats.arrays import Array, Index, ratio
from polyarm.stats.context.design import Design
from polyarm.stats.context.logistic import LogisticRegression, Residuals, allowing_for_skew
from polyarm.stats.context.priors import SCALES, Likelihood, learn_priors
from polyarm.stats.context.regression import RegressionPosterior
from polyarm.stats.context.terms import Encoder, Term

NO_EFFECT = SCALES[0] ** 2
FIRST_PRIOR = 0.25  # the variance that an intercept, or a term that a search has found, starts with
GRAND_MEAN_PRIOR = 100.0  # that of the intercept which all arms share, wide enough not to shrink it
LEAST_RELEVANCE = 0.05  # of an active term; see `Round.relevance`
# The share of the context's uncertainty that drives exploration. Trying an arm on one visitor also tells
# about the many others who are partly like them.
EXPLORED_SHARE = 1 / 8


@dataclass(frozen=True)
class Round:
    """What one round has found. Matrices have a column for each of `terms`."""

    terms: list[Term]
    shared: Array  # the coefficients of the arm terms
    coefficients: Array  # each arm's
    variances: Array  # of each arm's coefficients, as they should drive exploration
    # For each term, how many of its coefficients the rewards determine rather than the prior.
    relevance: Array
    baselines: Array  # their coefficients
    residuals: Residuals
    dispersion: float
    to_average: Array  # see `LogisticRegression`


class Learner:
    """Its matrices have the axes (effect, term). The effects are the arm terms', and then each arm's own."""

    def __init__(
        self, design: Design, terms: list[Term], arm_terms: list[Term], arm_features: Array, max_active: int
    ) -> None:
        self._regression = LogisticRegression(design, arm_features)
        self._terms, self._arm_features, self._max_active = terms, arm_features, max_active
        self._shared, self._own = slice(len(arm_terms)), slice(len(arm_terms), None)
        of_arm_terms = _group_numbers(arm_terms)
        self._effect_groups = np.r_[of_arm_terms, np.full(design.n_arms, of_arm_terms[-1] + 1)]
        self._prior = np.full((len(self._effect_groups), len(terms)), NO_EFFECT)
        self._prior[:, 0] = FIRST_PRIOR
        self._active = np.zeros(1, int)

    def add(self, terms: list[Term]) -> None:
        """Add terms, which take part in the next round."""
        self._active = np.r_[self._active, len(self._terms) + np.arange(len(terms))]
        self._terms = self._terms + terms
        self._prior = np.pad(self._prior, [(0, 0), (0, len(terms))], constant_values=FIRST_PRIOR)

    def next_round(self, *, alike_for_all_arms: bool = False) -> Round:
        """Regress on the active terms, and then revise every prior and the active set."""
        active = self._active
        self._prior[0, 0] = GRAND_MEAN_PRIOR
        prior = self._prior[:, active]
        encoder = Encoder([self._terms[index] for index in active])
        posterior, residuals = self._regression.step(encoder, prior[self._shared], prior[self._own])

        # What the rewards say of an active coefficient is its posterior with its prior divided out.
        precision, score, squares = self._scores_against(residuals)
        precision_alone = precision.copy()  # as if all other coefficients were known
        mean = np.vstack([posterior.shared.mean[:, : len(active)], posterior.own.mean])
        variance = np.vstack([posterior.shared.variance[:, : len(active)], posterior.own.variance])
        precision[:, active], score[:, active] = np.maximum(1 / variance - 1 / prior, 0), mean / variance
        skew = np.maximum(ratio(allowing_for_skew(precision_alone, squares), precision_alone), 1)
        likelihood = Likelihood(precision / skew, score / skew)
        learned = learn_priors(likelihood, self._effect_groups, _group_numbers(self._terms))
        variances = self._variances(posterior, precision, precision_alone, learned.for_variance)

        self._prior = (self._prior + learned.for_mean) / 2  # half the way, or correlated terms would see-saw
        if alike_for_all_arms:
            self._prior[1:, 1:] = NO_EFFECT
        relevance = self._choose_active(np.maximum(precision_alone, precision))

        means = np.zeros_like(self._prior)
        means[:, active] = mean
        shared = means[self._shared]
        coefficients = self._arm_features @ shared + means[self._own]
        baselines = posterior.shared.mean[0, len(active) :]
        return Round(
            self._terms,
            shared,
            coefficients,
            variances,
            relevance,
            baselines,
            residuals,
            self._regression.dispersion,
            self._regression.to_average,
        )

    def _scores_against(self, residuals: Residuals) -> tuple[Array, Array, Array]:
        """Each coefficient's precision, score and squared scores, taken alone. A product gets zeros."""
        precision, score, squares = np.zeros((3, residuals.design.n_arms, len(self._terms)))
        simple = [
            (index, term.factors[0]) for index, term in enumerate(self._terms) if len(term.factors) == 1
        ]
        for column, of_column in groupby(simple, lambda each: each[1].column):
            indices, bases = zip(*of_column, strict=True)
            values = np.array([basis.values for basis in bases]).T
            by_bin = residuals.by_bin(column, len(values))
            precision[:, indices], squares[:, indices] = by_bin[::2] @ values**2
            score[:, indices] = by_bin[1] @ values
        features = self._arm_features.T
        return (
            np.vstack([features**2 @ precision, precision]),
            np.vstack([features @ score, score]),
            np.vstack([features**2 @ squares, squares]),
        )

    def _variances(
        self, posterior: RegressionPosterior, precision: Array, precision_alone: Array, prior: Array
    ) -> Array:
        """How uncertain each arm's coefficients are, leaving out what moves all arms alike."""
        own_precision, own_prior = precision_alone[self._own].copy(), self._prior[self._own, self._active]
        own_precision[:, self._active] = np.maximum(
            1 / posterior.own_variance_given_shared - 1 / own_prior, 0
        )
        # What is not known about the effects of an arm's features adds to what is not known about its own.
        of_arm_terms = 1 / (precision + 1 / prior)[self._shared]
        prior = prior[self._own] + self._arm_features[:, 1:] ** 2 @ of_arm_terms[1:]
        variances: Array = 1 / (own_precision + 1 / prior)
        variances[:, 1:] *= EXPLORED_SHARE
        return variances

    def _choose_active(self, precision: Array) -> Array:
        """Make the most relevant terms the active set, and return each term's relevance."""
        relevance: Array = (1 - 1 / (1 + self._prior * precision)).sum(axis=0)
        relevance[0] = np.inf  # the intercept
        best = np.argsort(-relevance, kind="stable")[: self._max_active]
        self._active = np.sort(best[relevance[best] > LEAST_RELEVANCE])
        return relevance


def _group_numbers(terms: list[Term]) -> Index:
    return np.cumsum([0, *(one.group != other.group for one, other in pairwise(terms))])
