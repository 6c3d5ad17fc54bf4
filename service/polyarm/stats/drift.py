"""How good the visitors were whom each arm met. docs/policies.md explains the method.

A reward is taken to be its arm's worth plus a level that all arms share. The level wanders over time, and
has an offset for each set of choices: a pin, a new arm and an `eligible` list each bring their own. An arm
that was shown at high levels has them taken off its average.
"""

from dataclasses import dataclass
from itertools import product
from typing import Generic

import numpy as np

from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.arrays import Array, Index, V, have_met, only_if, pick, ratio
from polyarm.stats.rules import CountingRules

# Variances, in units of one reward's. The likeliest pair is used.
DRIFTS = (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)  # from one stretch of time to the next
OFFSETS = (0.003, 0.03, 1.0)
# Sets that are offered side by side may well go to different people, even before the rewards show it.
OFFSETS_OF_SEGMENTS = (0.1, 1.0)
# How much log-likelihood it takes to believe in drift. Steady traffic must keep the textbook's estimates.
DOUBT_WHEN_STEADY, DOUBT = 6.0, 3.0


@dataclass(slots=True)
class Correction(Generic[V]):
    """What an arm's average owes to its visitors. It goes on holding as more rewards come."""

    known: V  # the weight of the rewards that were analysed
    past_level: V  # the level that they met, on average
    level: V  # the one that the arm meets now
    confounded: V  # the share of `known` that says more about the level than about the arm

    def bias(self, stats: ArmStats[V], rules: CountingRules, overdue: V, now: V | float, as_of: V) -> V:
        """In the arm's average as it stands `now`, for a correction that was found `as_of` then."""
        count = (stats.weight + overdue) * rules.decay(now - stats.as_of)
        newer = count - self.known * rules.decay(now - as_of)
        newer_share = ratio(only_if(newer > 0, newer), count)
        return only_if(count > 0, self.past_level + newer_share * (self.level - self.past_level))

    def useful(self, count: V, kept: V | float) -> V:
        """How much of the weight `count` tells the arm from its rivals, if `kept` of the old is left."""
        newer = count - self.known * kept
        return count - self.confounded * (count - only_if(newer > 0, newer))


def correct(
    count: Array, total: Array, stretch: Index, kind: Index, variance: Array, *, segmented: bool
) -> Correction[Array]:
    """`count` and `total` have the axes (..., stratum, arm), and each stratum has a stretch and a kind."""
    in_stretch, of_kind = np.eye(stretch.max() + 1)[stretch], np.eye(kind.max() + 1)[kind]
    stretches, kinds = in_stretch.shape[1], of_kind.shape[1]
    design = np.hstack([in_stretch, of_kind])  # which levels add up in each stratum
    known, visitors = count.sum(axis=-2), count.sum(axis=-1)
    met = design.T @ count
    exposure = ratio(met, known[..., None, :])  # the share of each arm's rewards that met each level

    # Only what differs between one arm's own rewards tells of the levels.
    information = design.T @ (visitors[..., None] * design) - met @ exposure.mT
    surprise = (total - count * ratio(total.sum(axis=-2), known)[..., None, :]).sum(axis=-1) @ design
    offsets = (0.0,) if kinds == 1 else OFFSETS_OF_SEGMENTS if segmented else OFFSETS
    prior = _likeliest_prior(information, surprise, variance, stretches, offsets)
    covariance = prior @ np.linalg.inv(np.eye(stretches + kinds) + information @ prior)
    levels = np.matvec(covariance, surprise)

    # Each arm's share of the recent traffic, by kind.
    recency = ratio(0.5 ** (stretches - stretch), (visitors @ in_stretch)[..., stretch] + 1)
    lately = of_kind.T @ (count * recency[..., None])
    past_level = np.vecmat(levels, exposure)
    level = levels[..., stretches - 1, None] + np.vecmat(levels[..., stretches:], _mix_of_kinds(lately))
    usual = ratio(np.vecdot(known, past_level), known.sum(axis=-1))[..., None]

    apart = exposure - pick(exposure, _rivals(lately)[..., None, :])
    doubt = known * np.maximum((apart * (covariance @ apart)).sum(axis=-2), 0)
    return Correction(known, past_level - usual, level - usual, doubt / (1 + doubt))


def _mix_of_kinds(lately: Array) -> Array:
    """The visitors that each arm meets. An untried one will meet the usual ones."""
    mix = np.where(lately.any(axis=-2, keepdims=True), lately, lately.sum(axis=-1, keepdims=True))
    return ratio(mix, mix.sum(axis=-2, keepdims=True))


def _rivals(lately: Array) -> Index:
    """For each arm, the busiest of those that it has been offered with. That is the one to be told from."""
    met = have_met(lately)
    met |= met.sum(axis=-1, keepdims=True) <= 1  # one that has met none must be told from all
    rivals: Index = np.where(met, lately.sum(axis=-2, keepdims=True, dtype=np.float32), -1).argmax(axis=-1)
    return rivals


def _likeliest_prior(
    information: Array, surprise: Array, variance: Array, stretches: int, scales: tuple[float, ...]
) -> Array:
    """The covariance of the levels that explains the rewards best."""
    drifts, offsets = np.array(list(product(DRIFTS, scales))).T
    time, size = np.arange(stretches), surprise.shape[-1]
    kinds = size - stretches
    priors = np.zeros((len(drifts), size, size))
    priors[:, :stretches, :stretches] = np.multiply.outer(drifts, np.minimum.outer(time, time))
    priors[:, stretches:, stretches:] = np.multiply.outer(offsets, np.eye(kinds))
    fits = []
    for prior in priors:
        system = np.eye(size) + information @ prior
        levels = np.linalg.solve(system, surprise[..., None])[..., 0] @ prior
        fits.append(ratio(np.vecdot(surprise, levels), variance) - np.linalg.slogdet(system).logabsdet)
    doubts = only_if(drifts > 0, DOUBT if kinds > 1 else DOUBT_WHEN_STEADY)
    likeliest: Array = priors[(np.stack(fits, axis=-1) / 2 - doubts).argmax(axis=-1)]
    return likeliest
