"""A race to a verdict, by successive elimination (after Even-Dar, Mannor and Mansour, 2006)."""

from typing import Literal

import numpy as np

from polyarm.stats.arrays import Array, as_shares, only_if
from polyarm.stats.evidence import Evidence
from polyarm.stats.policies.base import Policy, share_among_leaders


class Race(Policy):
    """Draw only the arms that the report has not beaten, with no thought for reward.

    The leader is in every comparison, so it is drawn more: the square root of its rivals' number, which
    makes those comparisons as tight as they can be (Dunnett, 1955).
    """

    name: Literal["race"] = "race"

    @property
    def seeks_verdict(self) -> bool:
        return True

    @property
    def seeks_reward(self) -> bool:
        return False

    def preferences(self, evidence: Evidence) -> Array:
        is_open, estimate = evidence.open, evidence.estimate
        rivals = np.maximum(is_open.sum(axis=-1, keepdims=True) - 1, 1)
        below_all = estimate.min(axis=-1, keepdims=True) - np.abs(estimate).max(axis=-1, keepdims=True) - 1
        leader = share_among_leaders(np.where(is_open, estimate, below_all))
        return as_shares(only_if(is_open, 1 + leader * (np.sqrt(rivals) - 1)))
