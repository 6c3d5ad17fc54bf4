"""Hierarchical Bayesian linear regression of the reward on the features, with coefficients for each arm.

An arm's coefficients are `arm_features @ shared + own`. Every entry of `shared` and `own` has an independent
normal prior with mean 0, whose standard deviation is called its scale.

The first arm feature is always 1, so the first row of `shared` is what all arms have in common. The last
features are baselines (see `design.Design`), which have coefficients in that row only.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.stats.arrays import Array


@dataclass(frozen=True)
class CrossProducts:
    """Weighted sums of products of the features x and the reward y, over each arm's rows."""

    xx: Array  # the axes (arm, feature, feature)
    xy: Array  # the axes (arm, feature)
    yy: Array  # the axis (arm)
    xxyy: Array  # x² y², with the axes (arm, feature); it is large where a few large rewards make up `xy`

    @property
    def counts(self) -> Array:
        """The total weight of each arm's rows. The first feature is always 1."""
        return self.xx[:, 0, 0]


@dataclass(frozen=True)
class Marginals:
    """The posterior mean and variance of each coefficient in an array."""

    mean: Array
    variance: Array


@dataclass(frozen=True)
class RegressionPosterior:
    """The posterior of the regression's coefficients, with the assumptions that it was computed under."""

    shared: Marginals  # the axes (arm feature, feature)
    own: Marginals  # the axes (arm, feature), without the baselines
    own_variance_given_shared: Array  # the variance that `own` would have if `shared` were known
    lead_variance: Array  # what `shared` adds to the variance of each arm's intercept minus the reference's
    coefficients: Array  # the mean of `arm_features @ shared + own`, with the axes (arm, feature)
    residual_variance: float  # of the rewards about their predictions
    noise_variance: float  # assumed
    own_scale: Array  # assumed


def regress(
    sums: CrossProducts,
    arm_features: Array,
    own_scale: Array,
    shared_scale: Array,
    noise_variance: float,
    reference_arm: int,
) -> RegressionPosterior:
    """Compute the exact posterior of the coefficients, given their prior scales and the noise variance.

    `own_scale` has an entry for each feature except the baselines. `shared_scale` has the shape of `shared`,
    and a 0 in it leaves that coefficient out.
    """
    n_arms, n_arm_features = arm_features.shape
    n_features, n_own = sums.xy.shape[1], len(own_scale)
    xx, xy = sums.xx / noise_variance, sums.xy / noise_variance

    # Integrate out each arm's own coefficients (a Schur complement). That leaves one system for the shared
    # ones, whose size does not depend on the number of arms.
    own_covariance = np.linalg.inv(xx[:, :n_own, :n_own] + np.diag(own_scale**-2))  # given `shared`
    absorbed = own_covariance @ xx[:, :n_own]  # how much of a change in a shared effect `own` would cancel
    reduced_xx = xx - xx[:, :, :n_own] @ absorbed
    reduced_xy = xy - np.vecmat(xy[:, :n_own], absorbed)

    # Solve for `shared`, flattened. Its precision is the sum over arms of a Kronecker product: the outer
    # product of the arm's features, by its `reduced_xx`.
    outer_products = (arm_features[:, :, None] * arm_features[:, None, :]).reshape(n_arms, -1)
    summed = outer_products.T @ reduced_xx.reshape(n_arms, -1)
    precision = _swap_middle_axes(summed, n_arm_features, n_arm_features, n_features, n_features)
    used = np.flatnonzero(shared_scale)
    block = np.ix_(used, used)
    covariance = np.zeros_like(precision)
    covariance[block] = np.linalg.inv(precision[block] + np.diag(shared_scale.ravel()[used] ** -2))
    shared = (covariance @ (arm_features.T @ reduced_xy).ravel()).reshape(n_arm_features, n_features)

    # Substitute back for `own`, which also inherits some of the uncertainty in `shared`.
    coefficients = arm_features @ shared
    own = np.matvec(own_covariance, xy[:, :n_own]) - np.matvec(absorbed, coefficients)
    coefficients[:, :n_own] += own
    regrouped = _swap_middle_axes(covariance, n_arm_features, n_features, n_arm_features, n_features)
    shared_covariance_by_arm = (outer_products @ regrouped).reshape(n_arms, n_features, n_features)
    own_variance_given_shared = np.diagonal(own_covariance, axis1=1, axis2=2)
    own_variance = own_variance_given_shared + np.vecdot(absorbed @ shared_covariance_by_arm, absorbed)

    # How each arm's intercept moves with `shared`. What moves all arms alike does not affect the choice
    # between them, so the reference arm's gradient is subtracted.
    unabsorbed = np.eye(1, n_features) - absorbed[:, 0]
    lead_gradient = (arm_features[:, :, None] * unabsorbed[:, None]).reshape(n_arms, -1)
    lead_gradient -= lead_gradient[reference_arm].copy()

    explained = (coefficients * (2 * sums.xy - np.matvec(sums.xx, coefficients))).sum()
    squared_error = sums.yy.sum() - explained
    return RegressionPosterior(
        shared=Marginals(shared, covariance.diagonal().reshape(n_arm_features, n_features)),
        own=Marginals(own, own_variance),
        own_variance_given_shared=own_variance_given_shared,
        lead_variance=np.maximum(np.vecdot(lead_gradient @ covariance, lead_gradient), 0),
        coefficients=coefficients,
        residual_variance=float((squared_error + 1) / (sums.counts.sum() + 1)),  # one prior row of variance 1
        noise_variance=noise_variance,
        own_scale=own_scale,
    )


def _swap_middle_axes(matrix: Array, a: int, b: int, c: int, d: int) -> Array:
    """Regroup a matrix with rows (a, b) and columns (c, d) into one with rows (a, c) and columns (b, d)."""
    return matrix.reshape(a, b, c, d).transpose(0, 2, 1, 3).reshape(a * c, b * d)
