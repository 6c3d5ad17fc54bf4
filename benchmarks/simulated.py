"""What the benchmarks on simulated traffic share: running a policy, and printing tables and targets."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from polyarm.cli.parsing import parse_policy
from polyarm.simulator.offline import Experiments, run_offline
from polyarm.simulator.results import SimulationResult, margin
from polyarm.simulator.scenarios import Scenario

SEED = 1


@dataclass(frozen=True)
class Growing(Scenario):
    """Probabilities are refreshed whenever the decisions have grown by a share of their number."""

    growth: float = 1 / 40

    def batches(self) -> Iterator[int]:
        done = 0
        while done < self.steps:
            yield (batch := min(max(int(done * self.growth), 1), self.steps - done))
            done += batch


def simulate(
    scenario: Scenario, policy: str, experiments: type[Experiments] | None = None
) -> SimulationResult:
    return run_offline(scenario, scenario.define(parse_policy(policy)), SEED, experiments=experiments)


def regret_of(result: SimulationResult) -> str:
    digits = 1 if result.regret.mean() < 100 else 0
    return f"{result.regret.mean():,.{digits}f} ±{margin(result.regret):,.{digits}f}"


def print_row(*cells: object) -> None:
    """A row of a Markdown table, ready for the docs."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def finish(targets: Iterable[tuple[str, bool]]) -> None:
    """Print each target with its verdict, and exit with 1 if any was missed."""
    verdicts = list(targets)
    print("", *(f"{'met   ' if met else 'MISSED'} {target}" for target, met in verdicts), sep="\n")
    sys.exit(not all(met for _, met in verdicts))


def at_most(name: str, figure: float, limit: float) -> tuple[str, bool]:
    return f"{name}: {figure:.3g}, at most {limit:g}", figure <= limit
