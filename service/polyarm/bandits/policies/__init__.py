"""The policies. To add one, write its file and name its class in `AnyPolicy`."""

from typing import Annotated, TypeAlias

from pydantic import Field

from polyarm.bandits.policies.base import Policy
from polyarm.bandits.policies.epsilon_greedy import EpsilonGreedy

AnyPolicy: TypeAlias = Annotated[EpsilonGreedy, Field(discriminator="name")]

__all__ = ["AnyPolicy", "EpsilonGreedy", "Policy"]
