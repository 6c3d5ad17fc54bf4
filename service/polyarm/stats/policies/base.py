"""What all policies share."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from polyarm.fields import Flag, Input, Number, Probability, RewardValue
from polyarm.stats.arrays import Array, as_shares, only_if, ratio
from polyarm.stats.evidence import Evidence

# Equal averages that were reached in different orders differ in their last bits.
TIE_TOLERANCE = 1e-14
# Under `prove`, each open arm gets this floor, or less if together they would take more than this share.
PROVING_FLOOR, PROVING_SHARE = 0.1, 0.5
# Likewise for a beaten arm. Without some traffic, nobody could tell what it would have earned.
LASTING_FLOOR, LASTING_SHARE = 0.02, 0.1


class Policy(Input):
    """A pure function from evidence to a probability for each arm. Its fields are its settings."""

    needs_variance: ClassVar[bool] = False

    name: str
    half_life_seconds: Annotated[Number, Field(ge=1e-3)] | None = None
    min_probability: Probability = 0.0
    prove: Flag = False
    follow_changes: Flag = True

    @property
    def seeks_verdict(self) -> bool:
        """Whether the policy needs to know which arms the report has found to be beaten."""
        return self.prove

    @property
    def seeks_reward(self) -> bool:
        """Whether the policy favours the arm that is best for a visitor."""
        return True

    @property
    def counting(self) -> dict[str, float | None]:
        """The fields that say how rewards are counted, which are fixed at an experiment's creation."""
        return {}

    @abstractmethod
    def preferences(self, evidence: Evidence) -> Array:
        """The policy's own rule: probabilities that sum to 1 along the last axis."""

    def least_preference(self, evidence: Evidence) -> Array | float:
        """The probability that the policy's own rule promises to every arm."""
        return 0.0

    def probabilities(self, evidence: Evidence) -> Array:
        """The probabilities that arms are really drawn with: the preferences, lifted to the floors."""
        preferences = self.preferences(evidence)
        arms: int = preferences.shape[-1]
        if (floor := evidence.floor) is not None and floor.any():
            preferences = _lifted(preferences, floor, kept=self.least_preference(evidence))
        if self.prove:
            is_open = evidence.open
            open_arms = is_open.sum(axis=-1, keepdims=True)
            proving = only_if(open_arms > 1, np.minimum(PROVING_FLOOR, PROVING_SHARE / open_arms))
            floor = np.where(is_open, proving, min(LASTING_FLOOR, LASTING_SHARE / arms))
            preferences = floor + (1 - floor.sum(axis=-1, keepdims=True)) * preferences
        if not self.min_probability:
            return preferences
        least = min(self.min_probability, 1 / arms)
        return least + (1 - arms * least) * preferences


class ValuePolicy(Policy):
    """A policy that ranks arms by value alone, and so can start and update that value in other ways."""

    initial_value: RewardValue | None = None
    step_size: Annotated[Number, Field(gt=0, le=1)] | None = None

    @property
    def counting(self) -> dict[str, float | None]:
        return {"initial_value": self.initial_value, "step_size": self.step_size}


def share_among_leaders(scores: Array) -> Array:
    """Split all the probability equally among the arms with the highest of these finite scores."""
    best = scores.max(axis=-1, keepdims=True)
    return as_shares((scores >= best - TIE_TOLERANCE * np.abs(best)).astype(float))


def _lifted(preferences: Array, floor: Array, kept: Array | float) -> Array:
    """Lift arms to their floors, as far as the others have more than their own floors and `kept` to give."""
    wanted = np.maximum(floor - preferences, 0)
    spare = np.maximum(preferences - np.maximum(floor, kept), 0)
    total_wanted, total_spare = wanted.sum(axis=-1, keepdims=True), spare.sum(axis=-1, keepdims=True)
    moved = np.minimum(total_wanted, total_spare)
    return preferences + wanted * ratio(moved, total_wanted) - spare * ratio(moved, total_spare)
