"""Minimum empirical divergence (after Honda and Takemura, 2011), with empirical Bayes shrinkage."""

import math
from typing import ClassVar, Literal

import numpy as np

from polyarm.stats.arrays import Array, as_shares
from polyarm.stats.evidence import NEGLIGIBLE_COUNT, Evidence, Prediction
from polyarm.stats.policies.base import Policy
from polyarm.stats.policies.pooling import standardise

LEAST_WEIGHT = math.exp(-27)  # keeps every probability above 0


class Med(Policy):
    """Draw each arm by how likely its rewards would be if it were as good as the leader.

    Means are first shrunk towards the pooled mean, the more so the more alike the arms look. It has no
    settings of its own, and is blind to the shift and scale of rewards.
    """

    needs_variance: ClassVar[bool] = True

    name: Literal["med"] = "med"

    def preferences(self, evidence: Evidence) -> Array:
        if isinstance(evidence, Prediction):  # a context model's means are shrunk already
            gap = evidence.log_odds.max(axis=-1, keepdims=True) - evidence.log_odds
            divergence = gap * gap / (2 * evidence.log_odds_variance)
        else:
            divergence = _divergence(evidence)
        arms = divergence.shape[-1]
        weights = np.maximum(np.exp(-divergence) / (1 + arms / 2 * divergence) ** 2, LEAST_WEIGHT)
        return as_shares(weights)


def _divergence(evidence: Evidence) -> Array:
    """The log-likelihood ratio against each arm's being as good as the leader."""
    count, mean, variance = standardise(evidence)
    strength = count + _prior_count(count, mean)
    mean = count * mean / strength
    best = mean.max(axis=-1, keepdims=True)
    best_variance = (variance * (mean == best)).max(axis=-1, keepdims=True)
    divergence: Array = strength / 2 * np.log1p(2 * (best - mean) ** 2 / (variance + best_variance))
    return divergence


def _prior_count(count: Array, mean: Array) -> Array:
    """How many rewards the pooled mean is worth to an arm: 1 over the variance between arms."""
    tried = np.minimum(count, 1)
    total = np.maximum(count.sum(axis=-1, keepdims=True), NEGLIGIBLE_COUNT)
    scatter = (tried * mean * mean).sum(axis=-1, keepdims=True) + 1 / total
    prior: Array = np.maximum(tried.sum(axis=-1, keepdims=True) - 1, 1) / scatter
    return prior
