"""The policies. To add one, write its file and name its class in `AnyPolicy`."""

from typing import Annotated

from pydantic import Field

from polyarm.stats.policies.base import Policy
from polyarm.stats.policies.epsilon_greedy import EpsilonGreedy
from polyarm.stats.policies.med import Med
from polyarm.stats.policies.race import Race
from polyarm.stats.policies.thompson import Thompson
from polyarm.stats.policies.ucb1 import Ucb1

AnyPolicy = Annotated[EpsilonGreedy | Ucb1 | Thompson | Med | Race, Field(discriminator="name")]

__all__ = ["AnyPolicy", "EpsilonGreedy", "Med", "Policy", "Race", "Thompson", "Ucb1"]
