"""Learns the regression's prior scales from the rewards, so that useless fields shrink to nothing.

This is empirical Bayes, in the form known as automatic relevance determination. Each round runs the
regression with the current scales, and then moves each scale towards what that posterior suggests.
"""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, ratio, sigmoid
from polyarm.stats.context.design import Design
from polyarm.stats.context.features import Encoder, Term
from polyarm.stats.context.model import WarmStart
from polyarm.stats.context.regression import CrossProducts, Marginals, RegressionPosterior, regress
from polyarm.stats.context.scales import (
    SCALE_GRID,
    group_log_bayes_factors,
    log_odds_of_any_effect,
    niche_variance,
    scale_log_likelihoods,
    scale_posteriors,
)

INITIAL_SCALE = 0.05  # for a group that the warm start does not know
GRAND_MEAN_SCALE = 1.0  # for the intercept that all arms share; it is fixed, and wide enough not to shrink it
# The baselines' scales have floors, so that a change in the baseline is never ruled out and given to an arm.
MIN_STEP_SCALE = 0.02
MIN_OFFSET_SCALE = 0.3
MIN_NOISE_VARIANCE = 0.25  # without a floor, a model that has been right so far would stop exploring
# An interaction was picked as the best of hundreds, so this much of its log Bayes factor is due to chance.
INTERACTION_PENALTY = 6.0

# Names of groups. They are stored, as part of the keys of `WarmStart.scales`.
INTERCEPT = "intercept"
OFFSETS = "offsets"

# Kinds of effect that differ between arms, as slices of the first axis of `ScaleLearner`'s arrays.
BY_ARM_FEATURES = slice(1, -1)
OWN = slice(-1, None)


@dataclass(frozen=True)
class FeatureGroups:
    """A partition of the features into groups that share a prior scale.

    The intercept is group 0. A field's features form one group, its bands another, and the products of a
    pair of fields another. The baselines' groups come last.
    """

    names: list[str]
    of_feature: Index  # each feature's group
    is_interaction: Flags  # for each group

    @classmethod
    def of(cls, terms: list[Term], baseline_groups: list[str]) -> Self:
        """Group an encoder's terms. `baseline_groups` names the group of each baseline feature."""
        term_groups = [json.dumps([(basis.field, basis.is_band) for basis in term]) for term in terms]
        name_of_feature = [INTERCEPT, *term_groups, *baseline_groups]
        index = {name: group for group, name in enumerate(dict.fromkeys(name_of_feature))}
        of_feature = np.array([index[name] for name in name_of_feature])
        is_interaction = np.zeros(len(index), bool)
        is_interaction[of_feature[1 : 1 + len(terms)]] = [len(term) > 1 or term[0].is_band for term in terms]
        return cls(list(index), of_feature, is_interaction)


class ScaleLearner:
    """Learns the scales for one set of terms, and judges whether the context and the arm features matter.

    Its scales and log Bayes factors have the axes (kind of effect, group of features). The first kind is the
    effect that all arms share. Then comes a kind for each group of arm features, and last each arm's own.
    """

    def __init__(
        self,
        design: Design,
        context_encoder: Encoder,
        arm_encoder: Encoder,
        arm_features: Array,
        warm_start: WarmStart,
        selection_penalty: float,
    ) -> None:
        """Sum up the design, and fit it once without the context.

        `selection_penalty` is taken off each field's log Bayes factor, for having been picked from many.
        """
        self._sums = design.cross_products(context_encoder)
        self._arm_features, self._reference_arm = arm_features, design.busiest_arm

        # Each step has a scale of its own, as one large jump is likelier than many middling ones.
        baseline_groups = [f"step {n}" for n in range(len(design.steps))] + [OFFSETS] * len(design.offsets)
        self._groups = FeatureGroups.of(context_encoder.terms, baseline_groups)
        self._arm_groups = FeatureGroups.of(arm_encoder.terms, [])
        n_own = 1 + len(context_encoder.terms)  # an arm has its own coefficients for all but the baselines
        self._group_of_own = self._groups.of_feature[:n_own]
        self._context_groups = slice(1, self._group_of_own.max() + 1)
        self._dispersion = _dispersion(self._sums)[:, :n_own]

        kinds = [*self._arm_groups.names, "own"]
        self._scale_keys = [f"{kind} {group}" for kind in kinds for group in self._groups.names]
        scales = [warm_start.scales.get(key, INITIAL_SCALE) for key in self._scale_keys]
        self._scales = self._constrain(np.reshape(scales, (len(kinds), -1)))
        self.noise_variance = warm_start.noise_variance

        self._null_posterior, self._log_bayes_factors = self._regress_without_context()
        self._log_bayes_factors[:, self._context_groups] -= selection_penalty

    @property
    def context_log_odds(self) -> float:
        """The log-odds that the context affects different arms differently."""
        return max(self._context_log_odds_of(kinds) for kinds in (OWN, BY_ARM_FEATURES))

    @property
    def arm_feature_log_odds(self) -> float:
        """The log-odds that an arm's features say how good it is."""
        return log_odds_of_any_effect(self._log_bayes_factors[BY_ARM_FEATURES, 0])

    @property
    def term_log_bayes_factors(self) -> Array:
        """For each term, the log Bayes factor for its group having a bearing on which arm is best."""
        by_group = self._log_bayes_factors[1:].max(axis=0)
        by_term: Array = by_group[self._group_of_own[1:]]
        return by_term

    def learn(self, rounds: int) -> tuple[RegressionPosterior, Array]:
        """Improve the scales, and return the last round's posterior and the variances to serve it with."""
        own_groups = slice(self._context_groups.stop)
        for _ in range(rounds):
            posterior = self._regress(self._scales)
            log_likelihoods = self._log_likelihoods(posterior, self._scales)
            suggested = scale_posteriors(log_likelihoods) @ SCALE_GRID
            own_posteriors = scale_posteriors(log_likelihoods[-1, own_groups], pooled=self._context_groups)
            suggested[-1, own_groups] = own_posteriors @ SCALE_GRID
            # Most contexts have no bearing on which arm is best, so all fields are also shrunk together.
            for kinds in OWN, BY_ARM_FEATURES:
                suggested[kinds, self._context_groups] *= np.sqrt(sigmoid(self._context_log_odds_of(kinds)))
            self._scales = self._constrain(np.sqrt(self._scales * suggested))  # a damped step: half the way
            self.noise_variance = min(max(posterior.residual_variance, MIN_NOISE_VARIANCE), 1)
        root_mean_square_scale = np.sqrt(own_posteriors @ SCALE_GRID**2)[self._group_of_own]
        return posterior, self._serving_variances(posterior, root_mean_square_scale)

    def without_context(self) -> tuple[RegressionPosterior, Array]:
        """The posterior in which all visitors have the same best arm, and the variances to serve it with."""
        posterior = self._null_posterior
        return posterior, self._serving_variances(posterior, posterior.own_scale)

    def niche_variances(self, posterior: RegressionPosterior, expected_niches: float) -> Array:
        """Variances that allow for niches, in the shape of `Model.variances`.

        `expected_niches` is the prior mean of their number, over all arms and features.
        """
        selection_penalty = INTERACTION_PENALTY * self._groups.is_interaction[self._group_of_own]
        prior_log_odds = np.log(expected_niches / posterior.own.mean.size) - selection_penalty
        variances = niche_variance(posterior.own, posterior.own_scale, self._dispersion, prior_log_odds)
        variances[:, 0] = 0  # the intercept applies to every visitor, so it is no niche
        return np.vstack([variances, np.zeros(len(prior_log_odds))])

    def scales_by_key(self) -> dict[str, float]:
        """The current scales, rounded, as `WarmStart.scales` holds them."""
        pairs = zip(self._scale_keys, self._scales.ravel().tolist(), strict=True)
        return {key: float(f"{scale:.3g}") for key, scale in pairs if scale}

    def _context_log_odds_of(self, kinds: slice) -> float:
        return log_odds_of_any_effect(self._log_bayes_factors[kinds, self._context_groups])

    def _serving_variances(self, posterior: RegressionPosterior, wide_scale: Array) -> Array:
        """The variance of each arm's coefficients that drives exploration, in the shape of `Model.variances`.

        It uses a prior that is wider than the fit's, or a field that matters for a neglected arm would never
        be found. The result is halved, since exploring on one visitor also pays off for others.
        """
        wide_scale = np.maximum(wide_scale, posterior.own_scale)
        precision = np.maximum(1 / posterior.own_variance_given_shared - posterior.own_scale**-2, 0)
        precision = np.vstack([precision, np.zeros(len(wide_scale))])  # a new arm has no data
        variances: Array = 1 / (precision + wide_scale**-2) / 2

        # The intercept gets a second half, from the plain variance of the arm's mean, and also what the
        # shared effects leave uncertain.
        precision_of_mean = np.append(self._sums.counts, 0) / posterior.noise_variance
        variances[:, 0] += 1 / (precision_of_mean + wide_scale[0] ** -2) / 2
        variances[:, 0] += np.append(posterior.lead_variance, posterior.lead_variance.max())
        return variances

    def _regress_without_context(self) -> tuple[RegressionPosterior, Array]:
        """Fit with the context affecting all arms alike, and give each group's log Bayes factor against that.

        Judged within the full regression, correlated fields would hide each other's effect.
        """
        scales = self._scales.copy()
        scales[1:, self._context_groups] = SCALE_GRID[0]
        posterior = self._regress(scales)
        # One arm's lead is the others' lag, so n arms give only n - 1 independent comparisons.
        n_arms = max(int(np.count_nonzero(self._sums.counts)), 2)
        log_likelihoods = self._log_likelihoods(posterior, scales, redundancy=n_arms / (n_arms - 1))
        log_bayes_factors = group_log_bayes_factors(log_likelihoods)
        log_bayes_factors -= self._groups.is_interaction * log_bayes_factors.clip(0, INTERACTION_PENALTY)
        return posterior, log_bayes_factors

    def _regress(self, scales: Array) -> RegressionPosterior:
        """Run the regression, giving each coefficient its group's scale."""
        own_scale = scales[-1, self._group_of_own]
        shared_scale = scales[np.ix_(self._arm_groups.of_feature, self._groups.of_feature)]
        return regress(
            self._sums, self._arm_features, own_scale, shared_scale, self.noise_variance, self._reference_arm
        )

    def _log_likelihoods(
        self, posterior: RegressionPosterior, scales: Array, redundancy: float = 1.0
    ) -> Array:
        """The log-likelihood of each scale in the grid, with the axes (kind of effect, group, scale)."""
        result = np.zeros((*scales.shape, len(SCALE_GRID)))
        own = scale_log_likelihoods(
            posterior.own, posterior.own_scale, self._group_of_own, self._dispersion, redundancy
        )
        result[-1, : len(own)] = own
        for kind in range(len(self._arm_groups.names)):
            groups = self._groups.of_feature if kind == 0 else self._group_of_own  # only kind 0 has baselines
            block = self._arm_groups.of_feature == kind, slice(len(groups))
            marginals = Marginals(posterior.shared.mean[block], posterior.shared.variance[block])
            shared = scale_log_likelihoods(marginals, scales[kind, groups], groups)
            result[kind, : len(shared)] = shared
        return result

    def _constrain(self, scales: Array) -> Array:
        """Apply the floors and the fixed values to the scales, in place."""
        np.maximum(scales, SCALE_GRID[0], out=scales)
        scales[0, 0] = GRAND_MEAN_SCALE
        baselines = slice(self._context_groups.stop, None)
        scales[0, baselines] = np.maximum(scales[0, baselines], MIN_STEP_SCALE)
        scales[1:, baselines] = 0  # a baseline is the same for all arms
        if OFFSETS in self._groups.names:  # it is the last group
            scales[0, -1] = max(scales[0, -1], MIN_OFFSET_SCALE)
        return scales


def _dispersion(sums: CrossProducts) -> Array:
    """The overdispersion of each arm's rewards along each feature, as a factor of at least 1.

    Rare or large rewards cluster by chance more easily than normal ones do. The likelihood ratio of such a
    skewed reward behaves as if its variance were the usual one plus a third of the excess that was observed.
    """
    observed_variance = ratio(sums.xxyy, np.diagonal(sums.xx, axis1=1, axis2=2))
    return 1 + np.maximum(observed_variance - 1, 0) / 3
