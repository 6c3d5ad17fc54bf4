"""Logistic regression of the reward on the features, by iteratively reweighted least squares.

Effects then multiply, as those on rates do. A reward need not be 0 or 1: its variance is taken to be the
binomial one times a dispersion, which is learned. That is quasi-likelihood (Wedderburn, 1974).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyarm.stats.arrays import Array, logit, sigmoid
from polyarm.stats.context.design import Design
from polyarm.stats.context.regression import CrossProducts, RegressionPosterior, regress
from polyarm.stats.context.terms import Encoder

LONGEST_STEP = 2.0  # in log-odds; where rewards are rare, Newton's method would overshoot
LARGEST_LOG_ODDS = 20.0
# As a share of the first, since a model that has been right so far must still explore.
LEAST_SHARE_OF_DISPERSION = 0.25


@dataclass(frozen=True)
class Residuals:
    """What each row says about its log-odds, beyond what the regression has predicted."""

    design: Design
    precision: Array
    score: Array

    def by_bin(self, column: int, size: int) -> Array:
        """Sums of the precision, the score and its square, with the axes (those three, arm, bin)."""
        design = self.design
        arm_and_bin = design.arm * size + design.bins[column]
        sums = [np.bincount(arm_and_bin, each, design.n_arms * size) for each in self._summed]
        return np.reshape(sums, (3, design.n_arms, size))

    @cached_property
    def _summed(self) -> tuple[Array, Array, Array]:
        return self.precision, self.score, self.score**2


def allowing_for_skew(precision: Array, squared_scores: Array) -> Array:
    """The variance to judge a score by. Rare or large rewards cluster by chance more than normal ones do.

    Their likelihood ratio behaves as if the variance were the usual one plus a third of the observed excess.
    """
    variance: Array = precision + np.maximum(squared_scores - precision, 0) / 3
    return variance


class LogisticRegression:
    """Keeps the log-odds that each step starts from. The terms and priors may differ from step to step."""

    def __init__(self, design: Design, arm_features: Array) -> None:
        self._design, self._arm_features = design, arm_features
        start = logit(np.average(design.reward, weights=design.weight))
        self._log_odds = np.full(len(design.arm), start)
        self._average_log_odds = np.full(design.n_arms, start)  # of each arm's mean over all visitors
        self._baseline_prior = design.baseline_scales**2
        self._first_dispersion = self.dispersion = self._observed_dispersion()
        # An arm's intercept is not quite its mean over the visitors, as the logistic curve is not straight.
        # A history, and a row without a context, tell of that mean.
        self.to_average = np.zeros(design.n_arms)

    def step(
        self, encoder: Encoder, shared_prior: Array, own_prior: Array
    ) -> tuple[RegressionPosterior, Residuals]:
        """Take one step of Newton's method. The priors are variances, and leave out the baselines."""
        design, n_terms = self._design, len(encoder.terms)
        offset = self.to_average[design.arm] * design.is_blank
        precision, response = self._linearise(self._log_odds, offset, design.reward, design.weight)
        shared_prior = np.pad(shared_prior, [(0, 0), (0, len(design.baselines))])
        shared_prior[0, n_terms:] = self._baseline_prior
        sums = self._cross_products(encoder, precision, response)
        posterior = regress(sums, self._arm_features, own_prior, shared_prior)

        fitted = design.predict(encoder, posterior.coefficients)
        self._log_odds = _towards(self._log_odds, fitted + offset)
        self.dispersion = max(self._observed_dispersion(), LEAST_SHARE_OF_DISPERSION * self._first_dispersion)
        self._update_averages(encoder, posterior.coefficients[:, :n_terms])
        # One large jump is likelier than many middling ones, so each baseline learns a prior of its own.
        second_moment = posterior.shared.mean[0, n_terms:] ** 2 + posterior.shared.variance[0, n_terms:]
        self._baseline_prior = np.maximum(second_moment, design.baseline_scales**2)
        return posterior, Residuals(design, precision, response - precision * fitted)

    def _linearise(self, log_odds: Array, offset: Array, reward: Array, weight: Array) -> tuple[Array, Array]:
        """Each reward's precision near these log-odds, and its working response times that precision."""
        mean, weight = sigmoid(log_odds), weight / self.dispersion
        precision = weight * mean * (1 - mean)
        return precision, precision * (log_odds - offset) + weight * (reward - mean)

    def _cross_products(self, encoder: Encoder, precision: Array, response: Array) -> CrossProducts:
        design = self._design
        size = len(encoder.terms) + len(design.baselines)
        xx, xy = np.zeros((design.n_arms, size, size)), np.zeros((design.n_arms, size))
        # A history is like one more row, whose only feature is the intercept.
        xx[:, 0, 0], xy[:, 0] = self._linearise(
            self._average_log_odds, self.to_average, design.histories.mean, design.histories.weight
        )
        root_precision = np.sqrt(precision)
        for arm, rows, features in design.blocks(encoder):
            xy[arm] += features @ response[rows]
            features *= root_precision[rows]
            xx[arm] += features @ features.T
        return CrossProducts(xx, xy)

    def _update_averages(self, encoder: Encoder, coefficients: Array) -> None:
        average = intercept = coefficients[:, 0]
        if (typical := self._design.typical).size:
            log_odds = (coefficients @ encoder.encode(typical)).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
            average = logit(sigmoid(log_odds).mean(axis=1))
        self.to_average = average - intercept
        self._average_log_odds = _towards(self._average_log_odds, average)

    def _observed_dispersion(self) -> float:
        reward, weight, mean = self._design.reward, self._design.weight, sigmoid(self._log_odds)
        return float(weight @ (reward - mean) ** 2 / (weight @ (mean * (1 - mean))))


def _towards(log_odds: Array, target: Array) -> Array:
    step = (target - log_odds).clip(-LONGEST_STEP, LONGEST_STEP)
    moved: Array = (log_odds + step).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
    return moved
