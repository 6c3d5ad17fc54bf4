"""`polyarm demo`: a throwaway service with simulated visitors."""

import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

lazy from polyarm.cli.demo_sites import all_sites
lazy from polyarm.cli.private_service import private_service
lazy from polyarm.client import Client

TOUR = {
    "signup-button": "Watch it learn",
    "home-offer": "See it find which arm is best for whom",
    "hero-image": "See an arm break, be noticed and recover",
    "checkout": "See a guardrail stop an arm",
    "product-shelf": "See it order a carousel",
}
VISITORS_PER_TICK = 20
TICK_SECONDS = 0.1
LONGEST_SECONDS = 3600  # so that a forgotten demo does not fill the disk


def demo(port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one")] = 0) -> None:
    """Watch a throwaway service learn from simulated visitors."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), private_service(port) as url, Client(url) as client:
        sites = all_sites()
        for site in sites:
            site.create(client)
        for experiment, invitation in TOUR.items():
            typer.echo(f"{invitation} at {url}/#/experiments/{experiment}")
        typer.echo("Press Ctrl-C to stop. The demo ends by itself after an hour, and keeps nothing.")
        end = time.monotonic() + LONGEST_SECONDS
        while time.monotonic() < end:
            for site in sites:
                site.send_visitors(client, VISITORS_PER_TICK)
            time.sleep(TICK_SECONDS)
