"""The policies. To add one, write its file and name its class in `AnyPolicy`."""

from typing import Annotated, TypeAlias

from pydantic import Field

from polyarm.bandits.policies.base import Policy
from polyarm.bandits.policies.epsilon_greedy import EpsilonGreedy
from polyarm.bandits.policies.med import Med
from polyarm.bandits.policies.race import Race
from polyarm.bandits.policies.thompson import Thompson
from polyarm.bandits.policies.ucb1 import Ucb1

AnyPolicy: TypeAlias = Annotated[EpsilonGreedy | Ucb1 | Thompson | Med | Race, Field(discriminator="name")]

__all__ = ["AnyPolicy", "EpsilonGreedy", "Med", "Policy", "Race", "Thompson", "Ucb1"]
