"""Evidence measured against all rewards pooled, for policies that must work at any shift and scale."""

import math

import numpy as np

from polyarm.stats.arrays import Array, only_if, ratio
from polyarm.stats.evidence import NEGLIGIBLE_COUNT, Evidence


def standardise(evidence: Evidence, *, allow_for_unseen: bool = False) -> tuple[Array, Array, Array]:
    """Each arm's count, mean and variance, in units where all rewards have mean 0 and variance 1.

    Variances are shrunk towards 1, so an arm that has seen only zeros is not taken as certain. Until two
    rewards differ there is no scale to judge by, and every arm comes back as untried.

    Where rewards are rare and large, `allow_for_unseen` gives each arm the variance of one more of them.
    """
    count, variance = evidence.count, evidence.variance
    tried = count >= NEGLIGIBLE_COUNT
    count = only_if(tried, count)
    share = count / np.maximum(count.sum(axis=-1, keepdims=True), NEGLIGIBLE_COUNT)
    # Taking out the shift first keeps equal estimates exactly equal, however large they are.
    mean = evidence.estimate - evidence.estimate.max(axis=-1, keepdims=True)
    mean = only_if(tried, mean - (share * mean).sum(axis=-1, keepdims=True))
    pooled_variance = (share * (variance + mean * mean)).sum(axis=-1, keepdims=True)
    count = only_if(pooled_variance > 0, count)
    prior_variance: Array | float = 1.0
    if allow_for_unseen and math.isfinite(evidence.rules.low):
        above_least = (share * (evidence.estimate - evidence.rules.low)).sum(axis=-1, keepdims=True)
        squared_mean = np.maximum(above_least**2, pooled_variance * 1e-12)
        prior_variance = ratio(pooled_variance, squared_mean).clip(min=1)
    shrunk_variance = (ratio(count * variance, pooled_variance) + prior_variance) / (count + 1)
    return count, ratio(mean, np.sqrt(pooled_variance)), shrunk_variance
