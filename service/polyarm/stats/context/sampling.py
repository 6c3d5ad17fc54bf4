"""Keeps a bounded sample of the decision log, which can be updated from new and changed decisions alone.

This is priority sampling (Duffield, Lund and Thorup, 2007). Each decision has a fixed uniform random number,
and stays in the sample while `uniform * probability` is below a cut-off. The cut-off falls as the log grows.
Draws that had a low probability are thus kept longest, and they say most about the less used arms.

Rewards are often rare too, so decisions whose reward is not the default have a cut-off of their own.
"""

import math
from dataclasses import dataclass

import numpy as np

from polyarm.stats.arrays import Array, Flags
from polyarm.stats.rules import CountingRules

REWARDED_SHARE = 0.2  # the share of the sample that is set aside for rewards other than the default
TINY = 1e-300  # replaces 0 before a logarithm is taken
ROUNDING_SLACK = 1e-3  # so that `Cutoffs.bound` never turns away a row that `thin` would keep


@dataclass(frozen=True)
class Cutoffs:
    """The logarithms of the sample's two cut-offs. None means that there is no cut-off yet.

    They are given as of time 0. With a half-life, a cut-off doubles in each half-life after that, so new
    decisions get in more easily than old ones.
    """

    default: float | None = None  # for decisions that are pending or have the default reward
    other: float | None = None  # for decisions with any other reward

    @property
    def limits(self) -> tuple[float, float]:
        """`default` and `other`, with infinity in place of None."""
        return (
            math.inf if self.default is None else self.default,
            math.inf if self.other is None else self.other,
        )

    def bound(self, now: float, rules: CountingRules) -> tuple[float, float]:
        """The largest `uniform * probability` that each cut-off admits for a decision made by `now`.

        A query can use these to skip decisions that `thin` would drop anyway.
        """
        logs = (limit + _decay_rate(rules) * now + ROUNDING_SLACK for limit in self.limits)
        default, other = (math.exp(log) if log < 0 else math.inf for log in logs)
        return default, other


def thin(
    uniform: Array,
    probability: Array,
    is_default: Flags,
    decided_at: Array,
    cutoffs: Cutoffs,
    size: int,
    rules: CountingRules,
) -> tuple[Flags, Array, Cutoffs]:
    """Reduce candidate decisions to a sample of at most `size`, lowering the cut-offs as far as needed.

    Returns which candidates stay, a multiplier for each one's weight, and the new cut-offs.

    The multipliers undo the sample's bias towards rewarded and recent decisions. Its bias towards unlikely
    draws needs no correction, as it does not change what an arm earns from a given visitor.
    """
    log_probability = np.log(np.maximum(probability, TINY))
    log_recency = _decay_rate(rules) * decided_at
    sort_key = np.log(np.maximum(uniform, TINY)) + log_probability - log_recency  # the lowest are kept
    default_cut, other_cut = cutoffs.limits
    if rules.default is None:  # a pending row then says nothing, and is offered again once it has a reward
        sort_key[is_default] = math.inf
    admitted = sort_key < np.where(is_default, default_cut, other_cut)
    if admitted.sum() > size:
        # Rewarded rows get their reserved share, or more if one cut-off for all rows would give them more.
        other_keys = sort_key[admitted & ~is_default]
        common_cut = _cut(sort_key[admitted], size)
        reserved_cut = _cut(other_keys, int(size * REWARDED_SHARE))
        other_cut = min(other_cut, max(common_cut, reserved_cut))
        room_left = size - int((other_keys < other_cut).sum())
        default_cut = min(default_cut, other_cut, _cut(sort_key[admitted & is_default], room_left))

    cut = np.where(is_default, default_cut, other_cut)
    kept = sort_key < cut
    # Compare each row's chance of being kept with the chance that it would have if it were rewarded and new.
    log_chance = np.minimum(cut + log_recency - log_probability, 0)
    newest = log_recency.max(initial=-math.inf)
    log_best_chance = np.minimum(other_cut + newest - log_probability, 0) if len(kept) else 0
    multiplier = np.exp(np.where(kept, log_best_chance - log_chance, 0))
    return kept, multiplier, Cutoffs(_finite_or_none(default_cut), _finite_or_none(other_cut))


def _cut(sort_keys: Array, room: int) -> float:
    """The cut-off that keeps the lowest `room` keys, which is the lowest key that does not fit."""
    return float(np.partition(sort_keys, room)[room]) if len(sort_keys) > room else math.inf


def _finite_or_none(cut: float) -> float | None:
    return float(cut) if cut < math.inf else None


def _decay_rate(rules: CountingRules) -> float:
    return math.log(2) / rules.half_life if rules.half_life else 0.0
