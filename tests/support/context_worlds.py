"""Test problems for the context model: ten worlds in which a visitor's context matters in different ways.

All of them draw their visitors from one simulated shop. A world's true rates follow a logistic model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyarm.simulator.visitors import COUNTRIES, DEVICES, TAGS, Visitors
from polyarm.stats.arrays import Array, Index

BASE_RATE = 0.03  # the rate of success before any effect is added
MEAN_PURCHASE = 50.0  # the mean reward for a success, in a world with revenue


@dataclass(frozen=True)
class Audience:
    """The visitors of one run, and what each would pay for every arm. Arrays have the axes (visitor, arm)."""

    contexts: Callable[[int, int], list[dict[str, Any]]]  # see `Visitors.contexts`
    features: list[dict[str, Any] | None]  # each arm's `features` object
    means: Array  # the expected rewards
    rewards: Array  # the rewards that would be paid
    high: float = 1.0  # the top of the rewards' range


# An effect returns what a world adds to the log-odds of a success, with the axes (visitor, arm). It is given
# the arms' numbers. `WORLDS` says what each one models.
Effect = Callable[[Visitors, Index, np.random.Generator], Array]


def _none(visitors: Visitors, arms: Index, random: np.random.Generator) -> Array:
    return np.zeros((visitors.count, len(arms)))


def _flip(visitors: Visitors, arms: Index, random: np.random.Generator) -> Array:
    return np.where(visitors.device[:, None] == arms, 0.5, 0)


def _weak(visitors: Visitors, arms: Index, random: np.random.Generator) -> Array:
    effect: Array = np.outer(visitors.wealth, random.standard_normal(len(arms)))
    for field in visitors.device, visitors.country, visitors.returning.astype(int), visitors.source:
        effect += random.standard_normal((len(COUNTRIES) + 1, len(arms)))[field]
    return 0.15 * effect


def _threshold(visitors: Visitors, arms: Index, random: np.random.Generator) -> Array:
    return np.where((visitors.cart > 50)[:, None] == arms, 0.5, 0)


def _xor(visitors: Visitors, arms: Index, random: np.random.Generator) -> Array:
    return np.where(((visitors.device == 0) ^ visitors.returning)[:, None] == arms, 0.5, 0)


def _niche(visitors: Visitors, arms: Index, random: np.random.Generator) -> Array:
    is_ios = visitors.device[:, None] == DEVICES.index("ios")
    return np.where(is_ios, [0.3, 0, 0, -0.2 + 1.1], [0.3, 0, 0, -0.2])


def _drift(visitors: Visitors, arms: Index, random: np.random.Generator) -> Array:
    time = np.arange(visitors.count)[:, None] / visitors.count
    drifting: Array = _flip(visitors, arms, random) + 0.5 * np.sin(5 * np.pi * time) + 0.5 - time
    return drifting


@dataclass(frozen=True)
class ContextWorld:
    """A contextual bandit problem: how the arms' rates depend on the visitor."""

    about: str
    arms: int
    decisions: int
    effect: Effect = _none
    spread: float = 0.1  # the standard deviation of the arms' own log-odds
    prognostic: bool = True  # whether some visitors are keener than others, whatever the arm
    has_features: bool = False  # whether the arms have a category and a price, which tastes follow
    revenue: bool = False  # whether a success pays a purchase of random size, rather than 1

    def audience(self, seed: int, decisions: int | None = None) -> Audience:
        """Draw the visitors, true rates and rewards of one run."""
        visitors = Visitors(decisions or self.decisions, np.random.default_rng([seed, 0]))
        random, arms = np.random.default_rng([seed, 1]), np.arange(self.arms)
        log_odds = np.log(BASE_RATE / (1 - BASE_RATE)) + self.spread * random.standard_normal(self.arms)
        log_odds = log_odds + self.effect(visitors, arms, random)
        if self.prognostic:
            by_device = np.array([0, 0.2, -0.3])[visitors.device]
            keenness = 0.5 * visitors.returning + 0.25 * visitors.wealth + by_device
            log_odds += keenness[:, None] - 0.15  # which keeps the overall rate near `BASE_RATE`
        features: list[dict[str, Any] | None] = [None] * self.arms
        if self.has_features:
            category, log_price = arms % 5, random.standard_normal(self.arms)
            tastes = 0.2 * random.standard_normal(5) + 0.3 * random.standard_normal((len(DEVICES), 5))
            log_odds += tastes[visitors.device][:, category] + 0.2 * np.outer(visitors.wealth, log_price)
            prices = np.exp(3 + log_price).round(2).tolist()
            features = [{"category": TAGS[arm % 5], "price": prices[arm]} for arm in range(self.arms)]

        rates = 1 / (1 + np.exp(-log_odds))
        rewards = (random.random((visitors.count, 1)) < rates) * 1.0
        if not self.revenue:
            return Audience(visitors.contexts, features, rates, rewards)
        purchases = MEAN_PURCHASE * random.lognormal(-0.5, 1, (visitors.count, 1))
        return Audience(visitors.contexts, features, MEAN_PURCHASE * rates, purchases * rewards, np.inf)


WORLDS = {
    "noise": ContextWorld("the context says nothing", 5, 40_000, spread=0.2, prognostic=False),
    "prognostic": ContextWorld("it says who is keen, but not on what", 5, 40_000, spread=0.2),
    "flip": ContextWorld("each device has its own best arm", 4, 40_000, _flip),
    "weak": ContextWorld("five fields each matter a little", 5, 80_000, _weak),
    "threshold": ContextWorld("carts above 50 have another best arm", 3, 40_000, _threshold),
    "xor": ContextWorld("two fields matter only together", 3, 80_000, _xor),
    "niche": ContextWorld("the worst arm is the best for 15% of visitors", 4, 80_000, _niche, spread=0),
    "features": ContextWorld("tastes follow the arms' category and price", 30, 40_000, has_features=True),
    "drift": ContextWorld("flip, while all rates rise and fall", 4, 40_000, _drift),
    "revenue": ContextWorld("flip, with purchases of any size", 4, 80_000, _flip, revenue=True),
}
