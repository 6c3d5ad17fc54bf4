"""The self-normalised inverse propensity (SNIPS) estimate, with an interval that is valid at every look.

A decision's importance weight is the probability that the evaluated policy gives its arm, divided by the
probability that the arm had when it was drawn.
"""

import math
from dataclasses import astuple, dataclass

from polyarm.confidence import boundary

ERROR_RATE = 0.05
TIGHTEST_NEAR_SIZE = 25  # tunes the confidence sequence: a larger value favours larger samples


@dataclass(slots=True)
class WeightedSums:
    """Sums over decisions of their importance weights w and rewards r."""

    decisions: int = 0
    rewards: float = 0.0  # Σ r
    weights: float = 0.0  # Σ w
    weighted_rewards: float = 0.0  # Σ w r
    weighted_magnitudes: float = 0.0  # Σ w |r|
    weighted_squares: float = 0.0  # Σ w r²
    squared_weights: float = 0.0  # Σ w²
    twice_weighted_rewards: float = 0.0  # Σ w² r
    twice_weighted_squares: float = 0.0  # Σ w² r²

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

    def __add__(self, other: WeightedSums) -> WeightedSums:
        return WeightedSums(
            *(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True))
        )

    def with_reward(self, reward: float) -> WeightedSums:
        """Return the sums that the same decisions would have if each had this reward."""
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
        """The estimate of the policy's mean reward."""
        return self.weighted_rewards / self.weights

    @property
    def effective_size(self) -> float:
        """The effective sample size: how many decisions by the policy itself would tell as much."""
        return self.weights / self.squared_weights * self.weights if self.squared_weights else 0.0

    @property
    def effective_rewards(self) -> float:
        """The effective number of rewards behind the value. It is small if a few large orders dominate."""
        if not self.weighted_squares:
            return 0.0
        return self.effective_size * self.weighted_magnitudes**2 / (self.weights * self.weighted_squares)

    def interval(self, lowest: float, highest: float) -> tuple[float, float]:
        """Return a confidence sequence's bounds on the value, for rewards from `lowest` to `highest`.

        Like Wilson's interval, it is wider towards a distant end of the range, where rare rewards may not
        have been seen yet.
        """
        value, size = self.value, self.effective_size
        # Σ w² (r - value)²
        squared_errors = (
            self.twice_weighted_squares
            - 2 * value * self.twice_weighted_rewards
            + value**2 * self.squared_weights
        )
        delta_method_variance = squared_errors / self.weights**2
        reward_variance = self.weighted_squares / self.weights - value**2
        variance = max(delta_method_variance, reward_variance / size, 0)
        # The normal mixture boundary, which takes the place of 1.96² in a fixed-size interval.
        z_squared: float = boundary(size, TIGHTEST_NEAR_SIZE, ERROR_RATE) ** 2 / size

        def margin(distance_to_end: float) -> float:
            shift = z_squared * distance_to_end / (2 * size)
            return shift + math.sqrt(z_squared * variance + shift**2)

        return value - margin(value - lowest), value + margin(highest - value)
