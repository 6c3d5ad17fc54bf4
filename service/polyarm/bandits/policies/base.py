"""What all policies share."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from polyarm.bandits.evidence import Array, Evidence, as_shares
from polyarm.fields import Input, Number, Probability, RewardValue

# Equal averages that were reached in different orders differ in their last bits.
TIE_TOLERANCE = 1e-14


class Policy(Input):
    """A pure function from evidence to a probability for each arm. Its fields are its settings."""

    needs_variance: ClassVar[bool] = False

    name: str
    half_life_seconds: Annotated[Number, Field(ge=1e-3)] | None = None
    min_probability: Probability = 0.0

    @abstractmethod
    def preferences(self, evidence: Evidence) -> Array:
        """The policy's own rule: probabilities that sum to 1 along the last axis."""

    def probabilities(self, evidence: Evidence) -> Array:
        """The chances that arms are really drawn with: the preferences, lifted to the floor."""
        preferences = self.preferences(evidence)
        if not self.min_probability:
            return preferences
        arms: int = preferences.shape[-1]
        floor = min(self.min_probability, 1 / arms)
        return floor + (1 - arms * floor) * preferences


class ValuePolicy(Policy):
    """A policy that ranks arms by value alone, and so can start and update that value in other ways."""

    initial_value: RewardValue | None = None
    step_size: Annotated[Number, Field(gt=0, le=1)] | None = None


def share_among_leaders(scores: Array) -> Array:
    """All the probability, split equally among the highest of some finite scores."""
    best = scores.max(axis=-1, keepdims=True)
    return as_shares((scores >= best - TIE_TOLERANCE * np.abs(best)).astype(float))
