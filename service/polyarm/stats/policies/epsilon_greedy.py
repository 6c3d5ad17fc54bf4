"""Epsilon-greedy (Sutton and Barto, Reinforcement Learning, chapter 2)."""

from typing import Annotated, Literal

from pydantic import Field

from polyarm.fields import Number, Probability
from polyarm.stats.arrays import Array
from polyarm.stats.evidence import Evidence
from polyarm.stats.policies.base import ValuePolicy, share_among_leaders


class EpsilonGreedy(ValuePolicy):
    """Explore uniformly with chance epsilon, and otherwise take the highest estimate.

    It assumes nothing about rewards. With `halve_after` h, epsilon decays by h / (h + total n).
    """

    name: Literal["epsilon_greedy"] = "epsilon_greedy"
    epsilon: Probability = 0.1
    halve_after: Annotated[Number, Field(gt=0)] | None = None

    @property
    def seeks_reward(self) -> bool:
        return self.epsilon < 1 or self.halve_after is not None

    def preferences(self, evidence: Evidence) -> Array:
        epsilon = self._epsilon(evidence)
        arms: int = evidence.estimate.shape[-1]
        return epsilon / arms + (1 - epsilon) * share_among_leaders(evidence.estimate)

    def least_preference(self, evidence: Evidence) -> Array | float:
        arms: int = evidence.estimate.shape[-1]
        return self._epsilon(evidence) / arms

    def _epsilon(self, evidence: Evidence) -> Array | float:
        decay = self.halve_after / (self.halve_after + evidence.total_n) if self.halve_after else 1.0
        return self.epsilon * decay
