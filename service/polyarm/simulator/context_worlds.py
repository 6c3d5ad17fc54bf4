"""Simulated visitors of a shop, and ten worlds in which their context matters in different ways."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index

DEVICES = ("desktop", "android", "ios")
COUNTRIES = ("US", "DE", "GB", "FR", "IN", "BR", "CA", "JP", "ES", "IT", "NL", "AU")
SOURCES = ("search", "direct", "social", "email", "ads", "referral")
TAGS = ("books", "games", "garden", "kids", "music", "pets", "sport", "travel")
CITIES = 500
BASE_RATE = 0.03
MEAN_PURCHASE = 50.0


class Visitors:
    """So many visitors, one after another. Each attribute has an entry for each."""

    def __init__(self, count: int, random: np.random.Generator) -> None:
        def by_rank(values: int) -> Index:
            chances = 1 / np.arange(1, values + 1)
            return random.choice(values, count, p=chances / chances.sum())

        self.count = count
        self.device = random.choice(len(DEVICES), count, p=[0.5, 0.35, 0.15])
        self.country = np.where(random.random(count) < 0.05, len(COUNTRIES), by_rank(len(COUNTRIES)))
        self.source, self.city = by_rank(len(SOURCES)), by_rank(CITIES)
        self.returning: Flags = random.random(count) < 0.3
        has_cart = random.random(count) >= 0.2
        self.wealth = random.standard_normal(count) * has_cart
        self.cart = np.where(has_cart, np.exp(3.5 + 1.2 * self.wealth).round(2), np.nan)
        self.hour, self.user = random.integers(24, size=count), random.integers(1_000_000, size=count)
        self.tags = (random.random((count, len(TAGS))) < 0.2) @ (1 << np.arange(len(TAGS)))

    def contexts(self, start: int, end: int) -> list[dict[str, Any]]:
        """What these visitors' selects would send."""
        countries = (*COUNTRIES, None)
        tags = [[tag for bit, tag in enumerate(TAGS) if bits >> bit & 1] for bits in range(1 << len(TAGS))]
        columns = self.device, self.country, self.source, self.city, self.returning, self.cart, self.hour
        rows = zip(*(column[start:end].tolist() for column in (*columns, self.user, self.tags)), strict=True)
        return [
            {
                "device": DEVICES[device],
                "country": countries[country],
                "source": SOURCES[source],
                "city": f"city-{city}",
                "returning": returning,
                "cart": cart if cart == cart else None,
                "hour": hour,
                "timestamp": 1_800_000_000 + number,
                "user_id": user,
                "tags": tags[bits],
            }
            for number, (device, country, source, city, returning, cart, hour, user, bits) in enumerate(
                rows, start
            )
        ]


@dataclass(frozen=True)
class Audience:
    """One run of a world. The arrays have the axes (visitor, arm)."""

    contexts: Callable[[int, int], list[dict[str, Any]]]  # of the visitors from one number to another
    features: list[dict[str, Any] | None]  # of the arms
    means: Array
    rewards: Array  # what each visitor would give each arm
    high: float = 1.0  # the top of the rewards' range


# What a world adds to the log-odds of a reward, for each visitor and arm, given the numbers of the arms.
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
    return np.where(visitors.device[:, None] == 2, [0.3, 0, 0, -0.2 + 1.1], [0.3, 0, 0, -0.2])


def _drift(visitors: Visitors, arms: Index, random: np.random.Generator) -> Array:
    time = np.arange(visitors.count)[:, None] / visitors.count
    drifting: Array = _flip(visitors, arms, random) + 0.5 * np.sin(5 * np.pi * time) + 0.5 - time
    return drifting


@dataclass(frozen=True)
class ContextWorld:
    about: str
    arms: int
    decisions: int
    effect: Effect = _none
    spread: float = 0.1  # of the arms' log-odds
    prognostic: bool = True  # whether some visitors are keener than others, whatever the arm
    has_features: bool = False
    revenue: bool = False

    def audience(self, seed: int, decisions: int | None = None) -> Audience:
        visitors = Visitors(decisions or self.decisions, np.random.default_rng([seed, 0]))
        random, arms = np.random.default_rng([seed, 1]), np.arange(self.arms)
        odds = np.log(BASE_RATE / (1 - BASE_RATE)) + self.spread * random.standard_normal(self.arms)
        odds = odds + self.effect(visitors, arms, random)
        if self.prognostic:
            keen = (
                0.5 * visitors.returning + 0.25 * visitors.wealth + np.array([0, 0.2, -0.3])[visitors.device]
            )
            odds += keen[:, None] - 0.15
        features: list[dict[str, Any] | None] = [None] * self.arms
        if self.has_features:
            category, dearness = arms % 5, random.standard_normal(self.arms)
            tastes = 0.2 * random.standard_normal(5) + 0.3 * random.standard_normal((len(DEVICES), 5))
            odds += tastes[visitors.device][:, category] + 0.2 * np.outer(visitors.wealth, dearness)
            prices = np.exp(3 + dearness).round(2).tolist()
            features = [{"category": TAGS[arm % 5], "price": prices[arm]} for arm in range(self.arms)]

        rates = 1 / (1 + np.exp(-odds))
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
