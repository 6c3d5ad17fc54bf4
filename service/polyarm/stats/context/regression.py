"""Bayesian linear regression, with effects that the arms share and a deviation from those for each arm.

An arm's coefficients are `features @ shared + own`. Its first feature is 1, so the first row of `shared` is
what all arms have in common. The last lines of the design are levels, which only that row has.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.stats.arrays import Array


@dataclass(frozen=True)
class Sums:
    """Weighted sums over each arm's rows, of lines x and rewards y. The first axis is the arm."""

    xx: Array
    xy: Array
    yy: Array
    xxyy: Array  # of x² y², for each line: more than usual where a few large rewards make up `xy`


@dataclass(frozen=True)
class Belief:
    """Normal beliefs about some coefficients."""

    mean: Array
    variance: Array


@dataclass(frozen=True)
class Posterior:
    shared: Belief  # the axes (feature, line)
    own: Belief  # the axes (arm, line), without the levels
    alone: Array  # the variance of `own` if `shared` were known
    confounded: Array  # the variance that `shared` adds to each arm's lead over the reference arm
    coefficients: Array  # the axes (arm, line)
    residual: float  # the variance of the rewards about their predictions
    noise: float  # the one that was assumed
    own_scale: Array


def regress(
    sums: Sums, features: Array, own_scale: Array, shared_scale: Array, noise: float, reference: int
) -> Posterior:
    """The scales are the prior deviations of the coefficients. A shared one with a scale of 0 is left out."""
    (arms, kinds), lines, owned = features.shape, sums.xy.shape[1], len(own_scale)
    gram, moment = sums.xx / noise, sums.xy / noise

    # Each arm's own coefficients are integrated out, which leaves one system for the shared ones.
    alone = np.linalg.inv(gram[:, :owned, :owned] + np.diag(own_scale**-2))
    absorbed = alone @ gram[:, :owned]  # how much of a shared effect an arm's own would make up for
    left_gram = gram - gram[:, :, :owned] @ absorbed
    left_moment = moment - np.vecmat(moment[:, :owned], absorbed)
    pairs = (features[:, :, None] * features[:, None, :]).reshape(arms, -1)
    precision = _swap_middle(pairs.T @ left_gram.reshape(arms, -1), kinds, kinds, lines, lines)
    used = np.flatnonzero(shared_scale)
    covariance = np.zeros_like(precision)
    block = np.ix_(used, used)
    covariance[block] = np.linalg.inv(precision[block] + np.diag(shared_scale.ravel()[used] ** -2))
    shared = (covariance @ (features.T @ left_moment).ravel()).reshape(kinds, lines)

    coefficients = features @ shared
    own = np.matvec(alone, moment[:, :owned]) - np.matvec(absorbed, coefficients)
    coefficients[:, :owned] += own
    by_arm = (pairs @ _swap_middle(covariance, kinds, lines, kinds, lines)).reshape(arms, lines, lines)
    alone_variance = np.diagonal(alone, axis1=1, axis2=2)
    own_variance = alone_variance + np.vecdot(absorbed @ by_arm, absorbed)

    leaning = (features[:, :, None] * (np.eye(1, lines) - absorbed[:, 0])[:, None]).reshape(arms, -1)
    leaning -= leaning[reference].copy()
    error = sums.yy.sum() - (coefficients * (2 * sums.xy - np.matvec(sums.xx, coefficients))).sum()
    return Posterior(
        shared=Belief(shared, covariance.diagonal().reshape(kinds, lines)),
        own=Belief(own, own_variance),
        alone=alone_variance,
        confounded=np.maximum(np.vecdot(leaning @ covariance, leaning), 0),
        coefficients=coefficients,
        noise=noise,
        own_scale=own_scale,
        residual=float((error + 1) / (sums.xx[:, 0, 0].sum() + 1)),
    )


def _swap_middle(matrix: Array, a: int, b: int, c: int, d: int) -> Array:
    """From rows (a, b) and columns (c, d) to rows (a, c) and columns (b, d)."""
    return matrix.reshape(a, b, c, d).transpose(0, 2, 1, 3).reshape(a * c, b * d)
