"""Carries out a simulation's plan, behind a progress bar."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from rich.console import Console
from rich.progress import Progress

from polyarm.cli.private_service import private_service
from polyarm.cli.simulate.plan import Plan
from polyarm.client import AsyncClient
from polyarm.schemas.experiments import Definition
from polyarm.simulator.live import LiveSimulation, Load
from polyarm.simulator.offline import run_offline
from polyarm.simulator.results import Result
from polyarm.simulator.scenarios import Scenario


def run(plan: Plan) -> tuple[dict[str, Result], Load | None]:
    """Each policy's result, by its text, and the load on the service if there was one."""
    _end_as_on_ctrl_c()
    scenario, console = plan.scenario, Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Simulating", total=scenario.runs * scenario.steps * len(plan.definitions))
        advance = partial(progress.advance, task)
        if plan.offline:
            policies, play = plan.definitions.items(), _story_runner() if scenario.story else run_offline
            return {text: play(scenario, each, plan.seed, advance) for text, each in policies}, None
        with private_service() if plan.url is None else nullcontext(plan.url) as url:
            return asyncio.run(_run_live(plan, url, advance))


def _story_runner() -> Callable[[Scenario, Definition, int, Callable[[int], None]], Result]:
    from polyarm.simulator.realistic import run_story  # the engine is slow to import

    return run_story


async def _run_live(plan: Plan, url: str, advance: Callable[[int], None]) -> tuple[dict[str, Result], Load]:
    async with AsyncClient(url) as client:
        simulation = LiveSimulation(client, advance, tidy=plan.url is not None)
        results = await simulation.run(plan.scenario, list(plan.definitions.values()), plan.seed)
    return dict(zip(plan.definitions, results, strict=True)), simulation.load


def _end_as_on_ctrl_c() -> None:
    """Being told to end, or losing the terminal, must clean up too. `nohup` keeps its effect."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
