"""A bounded sample of the log, which can be kept up from the new and changed decisions alone.

A decision stays while its uniform number times its probability is under a cut-off. So the rare draws, which
say most about the arms, are kept longest. Rare rewards are too: those have a cut-off of their own.
"""

import math
from dataclasses import dataclass

import numpy as np

from polyarm.stats.arrays import Array, Flags
from polyarm.stats.rules import CountingRules

REWARDED_SHARE = 0.2  # of the sample is set aside for rewards other than the default
TINY = 1e-300
SLACK = 1e-3  # for rounding, so that `bound` never turns away a row that `thin` would keep


@dataclass(frozen=True)
class Cutoffs:
    """Logarithms, as of time 0: under a half-life, a cut-off doubles with each one. None admits all."""

    default: float | None = None
    other: float | None = None

    @property
    def limits(self) -> tuple[float, float]:
        return (
            math.inf if self.default is None else self.default,
            math.inf if self.other is None else self.other,
        )

    def bound(self, now: float, rules: CountingRules) -> tuple[float, float]:
        """The most that uniform times probability can be: for default or pending rows, and for others."""
        logs = (limit + _decay_rate(rules) * now + SLACK for limit in self.limits)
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
    """Which candidates stay, what each one's weight is multiplied by, and the new cut-offs.

    The multipliers undo the favour shown to rewards and to new rows. That shown to rare draws can stay, as
    it does not change what an arm earns from a given visitor.
    """
    rarity = np.log(np.maximum(probability, TINY))
    youth = _decay_rate(rules) * decided_at
    priority = np.log(np.maximum(uniform, TINY)) + rarity - youth
    default, other = cutoffs.limits
    if rules.default is None:  # a pending row teaches nothing, and comes again with its reward
        priority[is_default] = math.inf
    admitted = priority < np.where(is_default, default, other)
    if admitted.sum() > size:
        others = priority[admitted & ~is_default]
        other = min(other, max(_cut(priority[admitted], size), _cut(others, int(size * REWARDED_SHARE))))
        default = min(default, other, _cut(priority[admitted & is_default], size - (others < other).sum()))

    limit = np.where(is_default, default, other)
    kept = priority < limit
    log_chance = np.minimum(limit + youth - rarity, 0)
    log_fair_chance = np.minimum(other + youth.max(initial=-math.inf) - rarity, 0) if len(kept) else 0
    multiplier = np.exp(np.where(kept, log_fair_chance - log_chance, 0))
    return kept, multiplier, Cutoffs(*(float(cut) if cut < math.inf else None for cut in (default, other)))


def _cut(priorities: Array, room: int) -> float:
    """The lowest priority that there is no room for."""
    return float(np.partition(priorities, room)[room]) if len(priorities) > room else math.inf


def _decay_rate(rules: CountingRules) -> float:
    return math.log(2) / rules.half_life if rules.half_life else 0.0
