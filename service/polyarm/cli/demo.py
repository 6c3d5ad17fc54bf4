"""`polyarm demo`: a throwaway service with simulated visitors."""

import random
import signal
import time
from contextlib import suppress
from typing import Annotated, Any

import typer

lazy from polyarm.cli.private_service import private_service
lazy from polyarm.client import Client
lazy from polyarm.schemas.replies import Decision
lazy from polyarm.simulator import SlotArm

# The probability that a visitor clicks on each arm, which the service has to find out.
RATES = {
    "hero-image": {"Product": 0.10, "People": 0.11},
    "welcome-email": {"Short": 0.32, "Personal": 0.40, "Checklist": 0.25},
    "signup-button": {"Start for free": 0.34, "Sign up": 0.13, "Get started": 0.19, "Try it now": 0.07},
    "home-offer": {"Free delivery": 0.15, "Get the app": 0.10, "Loyalty points": 0.12},
}
# In this experiment selects send a context, and two arms do better among some of the visitors.
PERSONALISED = "home-offer"
# By arm: those visitors in words, their context, and their click rate.
SEGMENT_RATES: dict[str, tuple[str, dict[str, object], float]] = {
    "Get the app": ("new visitors on phones", {"device": "phone", "returning": False}, 0.45),
    "Loyalty points": ("returning visitors", {"returning": True}, 0.40),
}
POLICIES: dict[str, dict[str, object]] = {
    "hero-image": {"name": "epsilon_greedy"},
    "welcome-email": {"name": "med", "min_probability": 0.05},
    "signup-button": {"name": "thompson", "min_probability": 0.08},
    "home-offer": {"name": "med", "min_probability": 0.05},
}
FEATURED = "signup-button"
ADDED_ARM_RATE = 0.5  # for an arm that the user adds in the dashboard
WINDOW_SECONDS = 2
VISITORS_PER_TICK = 20
TICK_SECONDS = 0.1
LONGEST_SECONDS = 3600  # so that a forgotten demo does not fill the disk


def demo(port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one")] = 0) -> None:
    """Watch a throwaway service learn from simulated visitors."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), private_service(port) as url, Client(url) as client:
        for experiment, rates in RATES.items():
            client.create_experiment(
                experiment,
                list(rates),
                description=_describe(experiment),
                policy=POLICIES[experiment],
                reward={"window_seconds": WINDOW_SECONDS},
            )
        typer.echo(f"Watch it learn at {url}/#/experiments/{FEATURED}")
        typer.echo(f"See it find which arm is best for whom at {url}/#/experiments/{PERSONALISED}")
        typer.echo("Press Ctrl-C to stop. The demo ends by itself after an hour, and keeps nothing.")
        end = time.monotonic() + LONGEST_SECONDS
        while time.monotonic() < end:
            _send_visitors(client)
            time.sleep(TICK_SECONDS)


def _describe(experiment: str) -> str:
    rates = ", ".join(f"{arm} {rate:.0%}" for arm, rate in RATES[experiment].items())
    segments = SEGMENT_RATES if experiment == PERSONALISED else {}
    exceptions = "".join(f" Among {who}, {arm} has {rate:.0%}." for arm, (who, _, rate) in segments.items())
    return f"Simulated visitors. True click rates: {rates}.{exceptions}"


def _visit(experiment: str) -> dict[str, Any]:
    """Make up a visitor, as an item for `select_batch`."""
    if experiment != PERSONALISED:
        return {"experiment": experiment}
    context = {
        "device": random.choice(["phone", "desktop"]),
        "returning": random.random() < 0.3,
        "source": random.choice(["search", "social", "email"]),
        "cart": round(random.expovariate(1 / 40), 2),
    }
    return {"experiment": experiment, "context": context}


def _rate(visit: dict[str, Any], arm: str) -> float:
    """Return the true probability that this visitor clicks on this arm."""
    if "context" in visit and arm in SEGMENT_RATES:
        _, traits, rate = SEGMENT_RATES[arm]
        if traits.items() <= visit["context"].items():
            return rate
    return RATES[visit["experiment"]].get(arm, ADDED_ARM_RATE)


def _send_visitors(client: Client) -> None:
    """Show an arm to some visitors of each experiment and, like a real site, report only their clicks."""
    visits = [_visit(experiment) for experiment in [*RATES] * VISITORS_PER_TICK]
    decisions = client.select_batch(visits)
    clicks = [
        {"experiment": visit["experiment"], "decision_id": decision.decision_id, "reward": 1}
        for visit, decision in zip(visits, decisions, strict=True)
        if isinstance(decision, Decision)  # a select fails once the user has deleted its experiment
        and SlotArm(_rate(visit, decision.arm)).draw()
    ]
    if clicks:
        client.reward_batch(clicks)
