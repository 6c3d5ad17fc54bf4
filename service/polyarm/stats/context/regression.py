"""Hierarchical Bayesian linear regression with coefficients for each arm: one step of the logistic fit.

An arm's coefficients are `arm_features @ shared + own`. Every entry of `shared` and `own` has an independent
normal prior with mean 0.

The first arm feature is always 1, so the first row of `shared` is what all arms have in common. The last
features are baselines (see `design.Design`), which have coefficients in that row only.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.stats.arrays import Array


@dataclass(frozen=True)
class CrossProducts:
    """Sums of products of the features x and the response y over each arm's rows, weighted by precision."""

    xx: Array  # the axes (arm, feature, feature)
    xy: Array  # the axes (arm, feature)


@dataclass(frozen=True)
class Marginals:
    """The posterior mean and variance of each coefficient in an array."""

    mean: Array
    variance: Array


@dataclass(frozen=True)
class RegressionPosterior:
    """The posterior of the regression's coefficients."""

    shared: Marginals  # the axes (arm feature, feature)
    own: Marginals  # the axes (arm, feature), without the baselines
    own_variance_given_shared: Array  # the variance that `own` would have if `shared` were known
    coefficients: Array  # the mean of `arm_features @ shared + own`, with the axes (arm, feature)


def regress(
    sums: CrossProducts,
    arm_features: Array,
    own_prior: Array,
    shared_prior: Array,
) -> RegressionPosterior:
    """Compute the exact posterior of the coefficients, given the variances of their priors.

    The priors have the shapes of `own` and `shared`. A 0 in `shared_prior` leaves that coefficient out.
    """
    n_arms, n_arm_features = arm_features.shape
    n_features, n_own = sums.xy.shape[1], own_prior.shape[1]
    xx, xy = sums.xx, sums.xy

    # Integrate out each arm's own coefficients (a Schur complement). That leaves one system for the shared
    # ones, whose size does not depend on the number of arms.
    own_precision = xx[:, :n_own, :n_own] + np.eye(n_own) / own_prior[:, None]
    own_covariance = np.linalg.inv(own_precision)  # given `shared`
    absorbed = own_covariance @ xx[:, :n_own]  # how much of a change in a shared effect `own` would cancel
    reduced_xx = xx - xx[:, :, :n_own] @ absorbed
    reduced_xy = xy - np.vecmat(xy[:, :n_own], absorbed)

    # Solve for `shared`, flattened. Its precision is the sum over arms of a Kronecker product: the outer
    # product of the arm's features, by its `reduced_xx`.
    outer_products = (arm_features[:, :, None] * arm_features[:, None, :]).reshape(n_arms, -1)
    summed = outer_products.T @ reduced_xx.reshape(n_arms, -1)
    precision = _swap_middle_axes(summed, n_arm_features, n_arm_features, n_features, n_features)
    used = np.flatnonzero(shared_prior)
    block = np.ix_(used, used)
    covariance = np.zeros_like(precision)
    covariance[block] = np.linalg.inv(precision[block] + np.diag(1 / shared_prior.ravel()[used]))
    shared = (covariance @ (arm_features.T @ reduced_xy).ravel()).reshape(n_arm_features, n_features)

    # Substitute back for `own`, which also inherits some of the uncertainty in `shared`.
    coefficients = arm_features @ shared
    own = np.matvec(own_covariance, xy[:, :n_own]) - np.matvec(absorbed, coefficients)
    coefficients[:, :n_own] += own
    regrouped = _swap_middle_axes(covariance, n_arm_features, n_features, n_arm_features, n_features)
    shared_covariance_by_arm = (outer_products @ regrouped).reshape(n_arms, n_features, n_features)
    own_variance_given_shared = np.diagonal(own_covariance, axis1=1, axis2=2)
    own_variance = own_variance_given_shared + np.vecdot(absorbed @ shared_covariance_by_arm, absorbed)

    return RegressionPosterior(
        shared=Marginals(shared, covariance.diagonal().reshape(n_arm_features, n_features)),
        own=Marginals(own, own_variance),
        own_variance_given_shared=own_variance_given_shared,
        coefficients=coefficients,
    )


def _swap_middle_axes(matrix: Array, a: int, b: int, c: int, d: int) -> Array:
    """Regroup a matrix with rows (a, b) and columns (c, d) into one with rows (a, c) and columns (b, d)."""
    return matrix.reshape(a, b, c, d).transpose(0, 2, 1, 3).reshape(a * c, b * d)
