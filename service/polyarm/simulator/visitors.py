"""The visitors of a simulated shop, and the contexts that they send."""

import math
from typing import Any

import numpy as np

from polyarm.stats.arrays import Flags, Index

DEVICES = ("desktop", "android", "ios")
COUNTRIES = ("US", "DE", "GB", "FR", "IN", "BR", "CA", "JP", "ES", "IT", "NL", "AU")
SOURCES = ("search", "direct", "social", "email", "ads", "referral")
TAGS = ("books", "games", "garden", "kids", "music", "pets", "sport", "travel")
CITIES = 500


class Visitors:
    """Random visitors of a shop, in order of arrival. Each array has an entry for each visitor."""

    def __init__(self, count: int, random: np.random.Generator) -> None:
        def zipf(values: int) -> Index:
            """Draw a value for each visitor, with the k-th commonest in proportion to 1 / k."""
            chances = 1 / np.arange(1, values + 1)
            return random.choice(values, count, p=chances / chances.sum())

        self.count = count
        self.device = random.choice(len(DEVICES), count, p=[0.5, 0.35, 0.15])
        has_no_country = random.random(count) < 0.05
        self.country = np.where(has_no_country, len(COUNTRIES), zipf(len(COUNTRIES)))
        self.source, self.city = zipf(len(SOURCES)), zipf(CITIES)
        self.returning: Flags = random.random(count) < 0.3
        has_cart = random.random(count) >= 0.2
        self.wealth = random.standard_normal(count) * has_cart  # not sent, but the cart's size reveals it
        self.cart = np.where(has_cart, np.exp(3.5 + 1.2 * self.wealth).round(2), np.nan)
        self.hour, self.user = random.integers(24, size=count), random.integers(1_000_000, size=count)
        self.tags = (random.random((count, len(TAGS))) < 0.2) @ (1 << np.arange(len(TAGS)))  # as bit masks

    def contexts(self, start: int, end: int) -> list[dict[str, Any]]:
        """The contexts that the visitors from `start` up to `end` send with their selects."""
        countries = (*COUNTRIES, None)
        tags_by_mask = [
            [tag for bit, tag in enumerate(TAGS) if mask >> bit & 1] for mask in range(1 << len(TAGS))
        ]
        part = slice(start, end)
        numbers = range(self.count)[part]
        columns: dict[str, list[Any]] = {
            "device": [DEVICES[device] for device in self.device[part].tolist()],
            "country": [countries[country] for country in self.country[part].tolist()],
            "source": [SOURCES[source] for source in self.source[part].tolist()],
            "city": [f"city-{city}" for city in self.city[part].tolist()],
            "returning": self.returning[part].tolist(),
            "cart": [None if math.isnan(cart) else cart for cart in self.cart[part].tolist()],
            "hour": self.hour[part].tolist(),
            "timestamp": [1_800_000_000 + number for number in numbers],
            "user_id": self.user[part].tolist(),
            "tags": [tags_by_mask[mask] for mask in self.tags[part].tolist()],
        }
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
