"""`polyarm demo`: a throwaway service with simulated visitors."""

import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from polyarm.client import Client

# The chance that a visitor clicks on each arm, which the service has to find out.
RATES = {
    "hero-image": {"Product": 0.10, "People": 0.11},
    "welcome-email": {"Short": 0.32, "Personal": 0.40, "Checklist": 0.25},
    "signup-button": {"Start for free": 0.34, "Sign up": 0.13, "Get started": 0.19, "Try it now": 0.07},
}
POLICIES: dict[str, dict[str, object]] = {
    "hero-image": {"name": "epsilon_greedy"},
    "welcome-email": {"name": "med", "min_probability": 0.05},
    "signup-button": {"name": "thompson", "min_probability": 0.08},
}
FEATURED = "signup-button"
ADDED_ARM_RATE = 0.5
WINDOW_SECONDS = 2
VISITORS_PER_TICK = 20
TICK_SECONDS = 0.1
LONGEST_SECONDS = 3600  # so that a forgotten demo does not fill the disk


def demo(port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one")] = 0) -> None:
    """Watch a throwaway service learn from simulated visitors."""
    from polyarm.cli.private_service import private_service
    from polyarm.client import Client

    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), private_service(port) as url, Client(url) as client:
        for experiment, rates in RATES.items():
            client.create_experiment(
                experiment,
                list(rates),
                description="Simulated visitors. True click rates: "
                + ", ".join(f"{arm} {rate:.0%}" for arm, rate in rates.items()),
                policy=POLICIES[experiment],
                reward={"window_seconds": WINDOW_SECONDS},
            )
        typer.echo(f"Watch it learn at {url}/#/experiments/{FEATURED}")
        typer.echo("Press Ctrl-C to stop. The demo ends by itself after an hour, and keeps nothing.")
        end = time.monotonic() + LONGEST_SECONDS
        while time.monotonic() < end:
            _send_visitors(client)
            time.sleep(TICK_SECONDS)


def _send_visitors(client: "Client") -> None:
    """Show an arm to some visitors of each experiment and, like a real site, report only their clicks."""
    from polyarm.schemas.replies import Decision
    from polyarm.simulator import SlotArm

    visits = [*RATES] * VISITORS_PER_TICK
    decisions = client.select_batch([{"experiment": experiment} for experiment in visits])
    clicks = [
        {"experiment": experiment, "decision_id": decision.decision_id, "reward": 1}
        for experiment, decision in zip(visits, decisions, strict=True)
        if isinstance(decision, Decision)  # it is not, once the user has deleted the experiment
        and SlotArm(RATES[experiment].get(decision.arm, ADDED_ARM_RATE)).draw()
    ]
    if clicks:
        client.reward_batch(clicks)
