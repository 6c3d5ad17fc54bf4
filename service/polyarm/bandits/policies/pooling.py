"""Evidence measured against all rewards pooled, for policies that must work at any shift and scale."""

import numpy as np

from polyarm.bandits.evidence import NEGLIGIBLE_COUNT, Array, Evidence


def pool(evidence: Evidence) -> tuple[Array, Array, Array]:
    """Each arm's count, mean and variance, in units where all rewards have mean 0 and variance 1.

    Variances are shrunk towards 1, so an arm that has seen only zeros is not taken as certain. Until two
    rewards differ there is no scale to judge by, and every arm comes back as untried.
    """
    count, variance = evidence.count, evidence.variance
    tried = count >= NEGLIGIBLE_COUNT
    count = count * tried
    share = count / np.maximum(count.sum(axis=-1, keepdims=True), NEGLIGIBLE_COUNT)
    # Taking out the shift first keeps equal estimates exactly equal, however large they are.
    mean = evidence.estimate - evidence.estimate.max(axis=-1, keepdims=True)
    mean = (mean - (share * mean).sum(axis=-1, keepdims=True)) * tried
    scale = (share * (variance + mean * mean)).sum(axis=-1, keepdims=True)
    all_equal = scale == 0
    count *= ~all_equal
    scale += all_equal
    return count, mean / np.sqrt(scale), (count * variance / scale + 1) / (count + 1)
