"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002)."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from polyarm.fields import RewardValue
from polyarm.stats.arrays import Array
from polyarm.stats.evidence import NEGLIGIBLE_COUNT, Evidence
from polyarm.stats.policies.base import ValuePolicy, share_among_leaders


class Ucb1(ValuePolicy):
    """Take untried arms first, then the highest `estimate + c * range * sqrt(ln(total) / count)`.

    Pending decisions are part of the count, so a burst of selects moves on from one arm to the next.
    On an unbounded range, `range` is 1 and `c` has to carry the scale of the rewards.
    """

    name: Literal["ucb1"] = "ucb1"
    c: Annotated[RewardValue, Field(ge=0)] = math.sqrt(2)

    def preferences(self, evidence: Evidence) -> Array:
        count, span = evidence.exposure, evidence.rules.high - evidence.rules.low
        # A half-life can shrink the total below 1, where the logarithm would end all exploring.
        log_total = np.log(np.maximum(count.sum(axis=-1, keepdims=True), math.e))
        width = np.sqrt(log_total / np.maximum(count, NEGLIGIBLE_COUNT))
        bounds = evidence.estimate + self.c * (span if span < math.inf else 1.0) * width
        untried = count < NEGLIGIBLE_COUNT
        return share_among_leaders(np.where(untried.any(axis=-1, keepdims=True), untried, bounds))
