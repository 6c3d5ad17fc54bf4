"""What the benchmarks on simulated traffic share: the policies, the runs, the tables and the command line."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np
import typer
from numpy.typing import ArrayLike

from polyarm.cli.parsing import parse_policy
from polyarm.simulator.offline import Experiments, run_offline
from polyarm.simulator.results import SimulationResult, margin
from polyarm.simulator.scenarios import Scenario

SEED = 1
# Each policy under its heading in the tables, written as `polyarm simulate` takes it.
POLICIES = {
    "even split": "epsilon_greedy:epsilon=1",
    "default": "epsilon_greedy",
    "ucb1": "ucb1",
    "thompson": "thompson",
    "med": "med",
    "med + prove": "med:prove=true",
    "race": "race",
}


@dataclass(frozen=True)
class Growing(Scenario):
    """A scenario that refreshes its probabilities each time the decisions have grown by a share."""

    growth: float = 1 / 40

    def batches(self) -> Iterator[int]:
        done = 0
        while done < self.steps:
            batch = min(max(int(done * self.growth), 1), self.steps - done)
            yield batch
            done += batch


def simulate(
    scenario: Scenario, policy: str, experiments: type[Experiments] | None = None
) -> SimulationResult:
    """Play all of a scenario's runs in the offline simulator."""
    return run_offline(scenario, scenario.define(parse_policy(policy)), SEED, experiments=experiments)


@cache
def _pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor()


def for_each_seed[Result](one_run: Callable[[int], Result], seeds: Iterable[int]) -> list[Result]:
    """Call `one_run` with each seed, on all cores. Set PYTHON_CPU_COUNT to use fewer."""
    return list(_pool().map(one_run, seeds))


def mean_and_margin(by_run: ArrayLike) -> str:
    """The mean over runs, with half the width of its 95% interval, as in "171 ±3"."""
    values = np.asarray(by_run, dtype=float)
    digits = 1 if values.mean() < 100 else 0
    return f"{values.mean():,.{digits}f} ±{margin(values):,.{digits}f}"


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def run_command(*tables: Callable[..., None]) -> None:
    """Run a script whose functions each print a table. If there are several, the command line names one."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    for table in tables:
        app.command()(table)
    app()
