"""The experiments of `polyarm demo`, and how their simulated visitors behave.

Like a real site, each reports only what happens: a visitor who does not click sends nothing.
"""

import random
from collections.abc import Iterator
from typing import Any, ClassVar

from polyarm.client import Client
from polyarm.schemas.replies import Decision, RankedDecision, Ranking
from polyarm.schemas.settings_types import NewSettings

type Fields = dict[str, Any]

DEFAULT_GOAL = {"name": "med", "prove": True}  # the dashboard's "Earn, and prove it"
ADDED_ARM_RATE = 0.5  # for an arm that the user adds in the dashboard
WINDOW_SECONDS = 2


class Site:
    """An experiment whose visitors click on each arm at a steady rate, which the service has to find out."""

    story = ""

    def __init__(self, id: str, rates: dict[str, float]) -> None:
        self.id, self.rates = id, rates
        self.visitors = 0

    def create(self, client: Client) -> None:
        rates = ", ".join(f"{arm} {rate:.0%}" for arm, rate in self.rates.items())
        description = " ".join(filter(None, [self.story, f"True rates of the simulated visitors: {rates}."]))
        settings: NewSettings = {**self.settings(), "description": description}
        client.create_experiment(self.id, list(self.rates), **settings)

    def settings(self) -> NewSettings:
        return {"policy": DEFAULT_GOAL, "reward": {"window_seconds": WINDOW_SECONDS}}

    def send_visitors(self, client: Client, count: int) -> None:
        self.visitors += count
        rewards = [
            {"experiment": self.id, "decision_id": decision.decision_id, **outcome}
            for visit, decision in self.show(client, [self.visit() for _ in range(count)])
            for outcome in self.outcomes(visit, decision)
        ]
        if rewards:
            client.reward_batch(rewards)

    def visit(self) -> Fields:
        """Make up a visitor, as an item of a batch."""
        return {"experiment": self.id}

    def show(self, client: Client, visits: list[Fields]) -> Iterator[tuple[Fields, Decision]]:
        for visit, decision in zip(visits, client.select_batch(visits), strict=True):
            if isinstance(decision, Decision):  # a select fails once the user has deleted its experiment
                yield visit, decision

    def rate(self, visit: Fields, decision: Decision) -> float:
        return self.rates.get(decision.arm, ADDED_ARM_RATE)

    def outcomes(self, visit: Fields, decision: Decision) -> Iterator[Fields]:
        if random.random() < self.rate(visit, decision):
            yield {"reward": 1}


class Breaking(Site):
    """Its first arm breaks for a while, again and again."""

    story = "Every few minutes, the first arm breaks and is then mended."
    BROKEN_RATE = 0.01
    CYCLE, BROKEN = 40_000, range(4_000, 8_000)  # in visitors

    def rate(self, visit: Fields, decision: Decision) -> float:
        is_broken = decision.arm == next(iter(self.rates)) and self.visitors % self.CYCLE in self.BROKEN
        return self.BROKEN_RATE if is_broken else super().rate(visit, decision)


class Guarded(Site):
    """Its visitors pay. Its first arm comes to cause errors for a while, so that a guardrail stops it."""

    story = "Every few minutes, the first arm causes errors, and a guardrail stops it for a minute."
    USUAL_ERROR_RATE, FAULTY_ERROR_RATE = 0.01, 0.3
    CYCLE, FAULTY = 40_000, range(3_000, 9_000)  # in visitors

    def settings(self) -> NewSettings:
        guardrail = {"max": 0.05, "retry_after_seconds": 60}
        return {
            "policy": DEFAULT_GOAL,
            "reward": {"max": None, "default": 0, "window_seconds": WINDOW_SECONDS},
            "metrics": {"errors": {"better": "lower", "guardrail": guardrail}},
        }

    def outcomes(self, visit: Fields, decision: Decision) -> Iterator[Fields]:
        is_faulty = decision.arm == next(iter(self.rates)) and self.visitors % self.CYCLE in self.FAULTY
        if random.random() < (self.FAULTY_ERROR_RATE if is_faulty else self.USUAL_ERROR_RATE):
            yield {"metric": "errors", "reward": 1}
        if random.random() < self.rate(visit, decision):
            yield {"reward": round(random.uniform(20, 80), 2)}


class Personalised(Site):
    """Its selects send a context, and two arms do better among some of the visitors."""

    story = "Get the app has 45% among new visitors on phones, and Loyalty points 40% among returning ones."
    SEGMENTS: ClassVar[dict[str, tuple[Fields, float]]] = {
        "Get the app": ({"device": "phone", "returning": False}, 0.45),
        "Loyalty points": ({"returning": True}, 0.40),
    }

    def visit(self) -> Fields:
        context = {
            "device": random.choice(["phone", "desktop"]),
            "returning": random.random() < 0.3,
            "source": random.choice(["search", "social", "email"]),
            "cart": round(random.expovariate(1 / 40), 2),
        }
        return super().visit() | {"context": context}

    def rate(self, visit: Fields, decision: Decision) -> float:
        if decision.arm in self.SEGMENTS:
            traits, rate = self.SEGMENTS[decision.arm]
            if traits.items() <= visit["context"].items():
                return rate
        return super().rate(visit, decision)


class Carousel(Site):
    """It shows several arms in order, and visitors look less at the later places."""

    story = "A carousel with three places, of which the later ones are seen less."
    ATTENTION = (1.0, 0.6, 0.4)

    def visit(self) -> Fields:
        return super().visit() | {"count": len(self.ATTENTION)}

    def show(self, client: Client, visits: list[Fields]) -> Iterator[tuple[Fields, Decision]]:
        for visit, ranking in zip(visits, client.rank_batch(visits), strict=True):
            if isinstance(ranking, Ranking):
                yield from ((visit, decision) for decision in ranking.decisions)

    def rate(self, visit: Fields, decision: Decision) -> float:
        assert isinstance(decision, RankedDecision)
        return self.ATTENTION[decision.position - 1] * super().rate(visit, decision)


def all_sites() -> list[Site]:
    return [
        Site("welcome-email", {"Short": 0.32, "Personal": 0.33, "Checklist": 0.25}),
        Carousel("product-shelf", {"Boots": 0.22, "Coats": 0.14, "Hats": 0.10, "Bags": 0.06, "Belts": 0.03}),
        Personalised("home-offer", {"Free delivery": 0.15, "Get the app": 0.10, "Loyalty points": 0.12}),
        Guarded("checkout", {"One page": 0.24, "Three steps": 0.18, "Express": 0.14}),
        Breaking("hero-image", {"Video": 0.40, "People": 0.22, "Product": 0.15}),
        Site(
            "signup-button",
            {"Start for free": 0.34, "Sign up": 0.13, "Get started": 0.19, "Try it now": 0.07},
        ),
    ]
