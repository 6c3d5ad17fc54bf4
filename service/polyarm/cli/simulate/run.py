"""Carries out a simulation's plan, behind a progress bar."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from rich.console import Console
from rich.progress import Progress

from polyarm.cli.private_service import private_service
from polyarm.cli.simulate.plan import Entrant, Plan
from polyarm.client import AsyncClient
from polyarm.simulator.live import LiveSimulation, Load
from polyarm.simulator.offline import run_offline
from polyarm.simulator.results import SimulationResult
lazy from polyarm.simulator.realistic import run_story


def run(plan: Plan) -> tuple[dict[Entrant, SimulationResult], Load | None]:
    """Run the plan. Return each entrant's result, and the load on the service if it ran over HTTP."""
    _treat_signals_as_ctrl_c()
    scenario, console = plan.scenario, Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Simulating", total=scenario.runs * scenario.steps * len(plan.entrants))
        advance = partial(progress.advance, task)
        if plan.offline:
            return {entrant: _run_in_process(plan, entrant, advance) for entrant in plan.entrants}, None
        with private_service() if plan.url is None else nullcontext(plan.url) as url:
            return asyncio.run(_run_live(plan, url, advance))


def _run_in_process(plan: Plan, entrant: Entrant, advance: Callable[[int], None]) -> SimulationResult:
    scenario = plan.scenario.without_context() if entrant.withholds_context else plan.scenario
    definition = plan.definitions[entrant.policy]
    if scenario.story:
        return run_story(scenario, definition, plan.seed, advance)
    return run_offline(scenario, definition, plan.seed, advance)


async def _run_live(
    plan: Plan, url: str, advance: Callable[[int], None]
) -> tuple[dict[Entrant, SimulationResult], Load]:
    async with AsyncClient(url) as client:
        simulation = LiveSimulation(client, advance, tidy=plan.url is not None)
        results = await simulation.run(plan.scenario, list(plan.definitions.values()), plan.seed)
    return dict(zip(plan.entrants, results, strict=True)), simulation.load


def _treat_signals_as_ctrl_c() -> None:
    """Make SIGTERM and SIGHUP clean up as Ctrl-C does. A signal that is ignored, as by `nohup`, stays so."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
