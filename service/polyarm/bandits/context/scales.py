"""How large each field's effects are, learned from the rewards, so that useless fields vanish."""

import numpy as np

from polyarm.bandits.context.regression import Belief
from polyarm.bandits.values import Array, Index, as_shares

GRID = 2.0 ** np.arange(-12, 4)  # in deviations of one reward
PRIOR = as_shares(np.minimum(1, (8 * GRID) ** -2))


def support(precision: Array, pull: Array, scale: Array | float) -> Array:
    """The log-likelihood ratio for a coefficient of this scale, against none (Tipping and Faul, 2003).

    Without a prior, its estimate would be `pull / precision`, with a variance of `1 / precision`.
    """
    spread = 1 + precision * scale**2
    gain: Array = ((pull * scale) ** 2 / spread - np.log(spread)) / 2
    return gain


def rescale(belief: Belief, scale: Array, group: Index, dispersion: Array | float) -> tuple[Array, Array]:
    """Each group's scale, and the log of the odds that the rewards give to its having any effect.

    The other arguments have the shape of the belief, or broadcast to it.
    """
    precision = np.maximum(1 / belief.variance - scale**-2, 0) / dispersion
    pull = belief.mean / belief.variance / dispersion
    each = support(precision[..., None], pull[..., None], GRID).reshape(-1, len(group), len(GRID)).sum(axis=0)
    likelihood = np.zeros((group.max() + 1, len(GRID)))
    np.add.at(likelihood, group, each)
    peak = likelihood.max(axis=1, keepdims=True)
    weights = PRIOR * np.exp(likelihood - peak)
    return np.sqrt(as_shares(weights) @ GRID**2), peak[:, 0] + np.log(weights.sum(axis=1))
