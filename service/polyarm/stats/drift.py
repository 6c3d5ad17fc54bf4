"""The drift adjustment: how good the visitors were whom each arm met. docs/methods.md explains the method.

A reward is taken to be its arm's effect plus a baseline that all arms share. The baseline follows a random
walk over time, and has an offset for each kind of visitor: a pin, a new arm and an `eligible` list each bring
their own. An arm that was shown while the baseline was high has that taken off its average.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.arrays import Array, Index, have_met, only_if, pick, ratio
from polyarm.stats.rules import CountingRules

# The prior variances to choose from, in units of one reward's variance. The likeliest pair is used.
DRIFT_VARIANCES = (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)  # of the step from one stretch of time to the next
OFFSET_VARIANCES = (0.003, 0.03, 1.0)
# Offers that are made side by side may well go to different people, even before the rewards show it.
OFFSET_VARIANCES_OF_SEGMENTS = (0.1, 1.0)
# The log-likelihood that drift must gain to be believed. It is more where there is one kind of visitor,
# because steady traffic must keep the textbook's estimates.
DRIFT_PENALTY, DRIFT_PENALTY_WHEN_STEADY = 3.0, 6.0


@dataclass(slots=True)
class DriftAdjustment[V: (float, Array)]:
    """What an arm's average owes to its visitors. It goes on holding as more rewards come.

    Baselines are measured from that of the experiment's average visitor.
    """

    analysed_weight: V  # the weight of the arm's rewards at the time of the analysis
    past_baseline: V  # the mean baseline that those rewards met
    current_baseline: V  # the baseline that the arm meets now
    confounded: V  # the share of `analysed_weight` that says more about the baseline than about the arm

    def bias(self, stats: ArmStats[V], rules: CountingRules, overdue: V, now: V | float, analysed_at: V) -> V:
        """How much of the arm's average is baseline. Rewards since the analysis have met the current one."""
        weight, analysed = stats.weight + overdue, self.analysed_weight
        if rules.half_life:
            weight, analysed = (
                weight * rules.decay(now - stats.as_of),
                analysed * rules.decay(now - analysed_at),
            )
        newer_share = ratio((weight - analysed) * (weight > analysed), weight)
        baseline = self.past_baseline + newer_share * (self.current_baseline - self.past_baseline)
        return baseline * (weight > 0)

    def informative(self, weight: V, decay: V | float) -> V:
        """The part of an arm's weight that tells it from its rivals, after `decay` since the analysis.

        Rewards that were earned without competition, as under a pin, do not make an estimate more certain.
        """
        newer = weight - self.analysed_weight * decay
        return weight - self.confounded * (weight - only_if(newer > 0, newer))


def adjust(
    count: Array, total: Array, stretch: Index, kind: Index, variance: Array, *, segmented: bool
) -> DriftAdjustment[Array]:
    """Fit the baselines by Bayesian linear regression, with each arm's effect left free.

    `count` and `total` have the axes (..., stratum, arm). Each stratum has a stretch of time and a kind of
    visitor. `variance` is one reward's, and `segmented` says that several kinds have come at the same time.
    """
    in_stretch, of_kind = np.eye(stretch.max() + 1)[stretch], np.eye(kind.max() + 1)[kind]
    stretches, kinds = in_stretch.shape[1], of_kind.shape[1]
    design = np.hstack([in_stretch, of_kind])  # the terms that add up to each stratum's baseline
    arm_count, visitors = count.sum(axis=-2), count.sum(axis=-1)
    count_by_term = design.T @ count
    share_by_term = ratio(count_by_term, arm_count[..., None, :])  # of each arm's rewards

    # Only what differs between one arm's own rewards tells of the baselines.
    information = design.T @ (visitors[..., None] * design) - count_by_term @ share_by_term.mT
    arm_mean = ratio(total.sum(axis=-2), arm_count)
    residual = (total - count * arm_mean[..., None, :]).sum(axis=-1) @ design
    offsets = (0.0,) if kinds == 1 else OFFSET_VARIANCES_OF_SEGMENTS if segmented else OFFSET_VARIANCES
    prior = _likeliest_prior(information, residual, variance, stretches, offsets)
    covariance = prior @ np.linalg.inv(np.eye(stretches + kinds) + information @ prior)
    terms = np.matvec(covariance, residual)

    # Each arm's recent traffic by kind of visitor, with each earlier stretch counting half as much.
    recency = ratio(0.5 ** (stretches - stretch), (visitors @ in_stretch)[..., stretch] + 1)
    recent = of_kind.T @ (count * recency[..., None])
    past = np.vecmat(terms, share_by_term)
    current = terms[..., stretches - 1, None] + np.vecmat(terms[..., stretches:], _mix_of_kinds(recent))
    average = ratio(np.vecdot(arm_count, past), arm_count.sum(axis=-1))[..., None]

    # The baselines' uncertainty adds to that of the gap between an arm and its rival, as far as they differ.
    difference = share_by_term - pick(share_by_term, _rivals(recent)[..., None, :])
    added_variance = arm_count * np.maximum((difference * (covariance @ difference)).sum(axis=-2), 0)
    confounded = added_variance / (1 + added_variance)
    return DriftAdjustment(arm_count, past - average, current - average, confounded)


def _mix_of_kinds(recent: Array) -> Array:
    """The share of each kind among the visitors that each arm meets. An untried arm gets the usual mix."""
    is_tried = recent.any(axis=-2, keepdims=True)
    mix = np.where(is_tried, recent, recent.sum(axis=-1, keepdims=True))
    return ratio(mix, mix.sum(axis=-2, keepdims=True))


def _rivals(recent: Array) -> Index:
    """For each arm, the busiest arm that it has been offered with, or of all if it has always been alone."""
    met = have_met(recent)
    met |= met.sum(axis=-1, keepdims=True) <= 1
    traffic = recent.sum(axis=-2, keepdims=True, dtype=np.float32)
    rivals: Index = np.where(met, traffic, -1).argmax(axis=-1)
    return rivals


def _likeliest_prior(
    information: Array, residual: Array, variance: Array, stretches: int, offset_variances: tuple[float, ...]
) -> Array:
    """The prior covariance of the baseline's terms that has the highest marginal likelihood."""
    drifts, offsets = np.array(list(product(DRIFT_VARIANCES, offset_variances))).T
    time, size = np.arange(stretches), residual.shape[-1]
    kinds = size - stretches
    priors = np.zeros((len(drifts), size, size))
    priors[:, :stretches, :stretches] = np.multiply.outer(drifts, np.minimum.outer(time, time))
    priors[:, stretches:, stretches:] = np.multiply.outer(offsets, np.eye(kinds))
    log_likelihoods = []
    for prior in priors:
        system = np.eye(size) + information @ prior
        terms = np.linalg.solve(system, residual[..., None])[..., 0] @ prior
        explained = ratio(np.vecdot(residual, terms), variance)
        log_likelihoods.append((explained - np.linalg.slogdet(system).logabsdet) / 2)
    penalties = only_if(drifts > 0, DRIFT_PENALTY if kinds > 1 else DRIFT_PENALTY_WHEN_STEADY)
    likeliest: Array = priors[(np.stack(log_likelihoods, axis=-1) - penalties).argmax(axis=-1)]
    return likeliest
