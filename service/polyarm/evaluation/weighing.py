"""Self-normalised inverse propensity, with an interval that stays valid however often it is taken.

A decision's weight is the chance that the other policy gives its arm, over the chance that the arm had.
"""

import math
from dataclasses import astuple, dataclass

ERROR_RATE = 0.05
TIGHTEST_NEAR_SIZE = 25


@dataclass(slots=True)
class WeightedSums:
    decisions: int = 0
    rewards: float = 0.0
    weights: float = 0.0
    weighted_rewards: float = 0.0
    weighted_magnitudes: float = 0.0
    weighted_squares: float = 0.0
    squared_weights: float = 0.0
    twice_weighted_rewards: float = 0.0
    twice_weighted_squares: float = 0.0

    def add(self, weight: float, reward: float = 0.0) -> None:
        self.decisions += 1
        self.rewards += reward
        if weight:
            weighted = weight * reward
            self.weights += weight
            self.weighted_rewards += weighted
            self.weighted_magnitudes += abs(weighted)
            self.weighted_squares += weighted * reward
            self.squared_weights += weight * weight
            self.twice_weighted_rewards += weight * weighted
            self.twice_weighted_squares += weighted * weighted

    def __add__(self, other: "WeightedSums") -> "WeightedSums":
        return WeightedSums(
            *(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True))
        )

    def with_reward(self, reward: float) -> "WeightedSums":
        """The same decisions, if each had this reward."""
        return WeightedSums(
            decisions=self.decisions,
            rewards=self.decisions * reward,
            weights=self.weights,
            weighted_rewards=self.weights * reward,
            weighted_magnitudes=self.weights * abs(reward),
            weighted_squares=self.weights * reward**2,
            squared_weights=self.squared_weights,
            twice_weighted_rewards=self.squared_weights * reward,
            twice_weighted_squares=self.squared_weights * reward**2,
        )

    @property
    def value(self) -> float:
        return self.weighted_rewards / self.weights

    @property
    def effective_size(self) -> float:
        """How many decisions by the policy itself would tell as much."""
        return self.weights / self.squared_weights * self.weights if self.squared_weights else 0.0

    @property
    def effective_rewards(self) -> float:
        """How many of those carry the value, as a few large orders may."""
        if not self.weighted_squares:
            return 0.0
        return self.effective_size * self.weighted_magnitudes**2 / (self.weights * self.weighted_squares)

    def interval(self, lowest: float, highest: float) -> tuple[float, float]:
        """Like Wilson's, it leans towards each end of the rewards' range, where rare ones may be unseen."""
        value, size = self.value, self.effective_size
        spread = (
            self.twice_weighted_squares
            - 2 * value * self.twice_weighted_rewards
            + value**2 * self.squared_weights
        )
        variance = max(spread / self.weights**2, (self.weighted_squares / self.weights - value**2) / size, 0)
        z_squared = (1 + TIGHTEST_NEAR_SIZE / size) * (
            math.log1p(size / TIGHTEST_NEAR_SIZE) - 2 * math.log(ERROR_RATE)
        )

        def reach(distance: float) -> float:
            lean = z_squared * distance / (2 * size)
            return lean + math.sqrt(z_squared * variance + lean**2)

        return value - reach(value - lowest), value + reach(highest - value)
