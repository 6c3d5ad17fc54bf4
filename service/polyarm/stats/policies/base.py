"""What all policies share."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from polyarm.fields import Flag, Input, Number, Probability, RewardValue
from polyarm.stats.arrays import Array, as_shares, only_if
from polyarm.stats.evidence import Evidence

# Equal averages that were reached in different orders differ in their last bits.
TIE_TOLERANCE = 1e-14
# Under `prove`, each open arm gets this floor, or less if together they would take more than this share.
PROVING_FLOOR, PROVING_SHARE = 0.1, 0.5


class Policy(Input):
    """A pure function from evidence to a probability for each arm. Its fields are its settings."""

    needs_variance: ClassVar[bool] = False

    name: str
    half_life_seconds: Annotated[Number, Field(ge=1e-3)] | None = None
    min_probability: Probability = 0.0
    prove: Flag = False

    @property
    def seeks_verdict(self) -> bool:
        """Whether the policy needs to know which arms the report has found to be beaten."""
        return self.prove

    @property
    def counting(self) -> dict[str, float | None]:
        """The fields that say how rewards are counted, which are fixed at an experiment's creation."""
        return {"half_life_seconds": self.half_life_seconds}

    @abstractmethod
    def preferences(self, evidence: Evidence) -> Array:
        """The policy's own rule: probabilities that sum to 1 along the last axis."""

    def probabilities(self, evidence: Evidence) -> Array:
        """The probabilities that arms are really drawn with: the preferences, lifted to the floors."""
        preferences = self.preferences(evidence)
        if self.prove:
            is_open = evidence.open
            open_arms = is_open.sum(axis=-1, keepdims=True)
            each = only_if(open_arms > 1, np.minimum(PROVING_FLOOR, PROVING_SHARE / open_arms))
            preferences = only_if(is_open, each) + (1 - open_arms * each) * preferences
        if not self.min_probability:
            return preferences
        arms: int = preferences.shape[-1]
        floor = min(self.min_probability, 1 / arms)
        return floor + (1 - arms * floor) * preferences


class ValuePolicy(Policy):
    """A policy that ranks arms by value alone, and so can start and update that value in other ways."""

    initial_value: RewardValue | None = None
    step_size: Annotated[Number, Field(gt=0, le=1)] | None = None

    @property
    def counting(self) -> dict[str, float | None]:
        return super().counting | {"initial_value": self.initial_value, "step_size": self.step_size}


def share_among_leaders(scores: Array) -> Array:
    """Split all the probability equally among the arms with the highest of these finite scores."""
    best = scores.max(axis=-1, keepdims=True)
    return as_shares((scores >= best - TIE_TOLERANCE * np.abs(best)).astype(float))
