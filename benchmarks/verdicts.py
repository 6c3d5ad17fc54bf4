"""How often the report is wrong among equal arms, and how soon it names a real winner.

Run as `python -m benchmarks.verdicts equal` or `unequal`. Both use the offline simulator, and read the report
of every run after each batch of decisions.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.simulated import POLICIES, SEED, Growing, print_heading, print_row, run_command
from polyarm.cli.parsing import parse_policy
from polyarm.simulator.offline import Experiments, WaitingExperiments
from polyarm.simulator.scenarios import Scenario, TrafficPattern, with_rates
from polyarm.simulator.world import World
from polyarm.stats.arrays import Array, Index
from polyarm.stats.samples import Samples
from polyarm.stats.verdict import Verdict, judge

COLUMNS = ["even split", "default", "med", "med + prove", "race"]
GROWTH_BETWEEN_READINGS = 0.03
DECISIONS_AMONG_EQUALS = 20_000
DRIFT_CYCLE = 5_000  # decisions


def drifting(rate: float, arms: int) -> Scenario:
    """Equal arms whose rate swings by half its value."""

    def swing(values: Array, done: int, steps: int, random: np.random.Generator) -> None:
        values[:] = rate * (1 + math.sin(2 * math.pi * done / DRIFT_CYCLE) / 2)

    return with_rates("", [rate] * arms, change=swing)


def shops(first_price: float, second_price: float, sigma: float = 0) -> Scenario:
    """Two arms that each earn 1 a decision, from orders at these mean prices. `sigma` spreads the prices."""

    @dataclass
    class Shop:
        mean: Array  # the first arm's is a hair above 1, which tells the arms apart
        seed: np.random.Generator

        def draw(self) -> Array:
            price = np.where(self.mean > 1, first_price, second_price)
            size = self.seed.lognormal(-(sigma**2) / 2, sigma, price.shape)
            return (self.seed.random(price.shape) < 1 / price) * price * size

    return with_rates("", [1 + 1e-12, 1], arm=Shop, reward_range=(0, None))


class FastAndSlow(WaitingExperiments):
    """The first arm's clicks arrive at once, and the other's after four fifths of the window."""

    def delays(self, slots: Index, rewards: Array) -> Array:
        return np.where(rewards > 0, (slots >= self.world.runs) * 0.8 * self.rules.window, np.inf)


EQUAL_ARMS = {
    "two at 50%": with_rates("", [0.5] * 2),
    "the same, drifting": drifting(0.5, 2),
    "the same, one with slow clicks": with_rates(
        "", [0.5] * 2, traffic=TrafficPattern(window=500, only_successes=True)
    ),
    "five at 1%": with_rates("", [0.01] * 5),
    "2% buy, at very uneven prices": shops(50, 50, sigma=2),
    "10% spend 10, or 0.5% spend 200": shops(10, 200),
    "2% spend 50, or 0.1% spend 1,000": shops(50, 1000),
}
UNEQUAL_ARMS = {
    "30%, 50%, 90%": with_rates("", [0.3, 0.5, 0.9], steps=20_000),
    "10%, 5%": with_rates("", [0.10, 0.05], steps=100_000),
    "50%, and nine at 40%": with_rates("", [0.5] + [0.4] * 9, steps=100_000),
    "5%, 4%, 3%, 3%, 2%": with_rates("", [0.05, 0.04, 0.03, 0.03, 0.02], steps=200_000),
}


def new_world(scenario: Scenario, runs: int) -> World:
    return World(Growing(**vars(scenario), growth=GROWTH_BETWEEN_READINGS), runs, [SEED])


def readings(world: World, policy: str) -> Iterator[tuple[Verdict, float]]:
    """Play a world. After each batch, yield all runs' verdicts and the first arm's true mean so far."""
    scenario, expected = world.scenario, 0.0
    kind = FastAndSlow if scenario.traffic.waits else Experiments
    experiments = kind(scenario.define(parse_policy(policy)), world)
    for decisions in scenario.batches():
        expected += world.values[0, 0] * decisions
        experiments.step(decisions)
        samples = Samples.of(experiments.aggregates.cells(experiments.period_ends), experiments.rules)
        yield judge(samples, np.full(scenario.arms, True), experiments.rules), expected / world.done


def error_rates(world: World, policy: str) -> Array:
    """The shares of runs that ever had a winner, an interval that missed, and any interval at all."""
    ever = np.zeros((3, world.runs), bool)
    for verdict, truth in readings(world, policy):
        missed = (truth < verdict.low) | (truth > verdict.high)
        ever |= [verdict.decided, missed.any(axis=-1), np.isfinite(verdict.low).any(axis=-1)]
    return ever.mean(axis=-1)


def decisions_to_a_verdict(world: World, policy: str) -> int | None:
    """Play a world to its end, and return the decisions until 90% of runs had named the best arm."""
    named, needed = np.zeros(world.runs, bool), None
    for verdict, _ in readings(world, policy):
        named |= verdict.decided & (verdict.leader == world.values[:, 0].argmax())
        if needed is None and named.mean() >= 0.9:
            needed = world.done
    return needed


def equal(runs: int = 300) -> None:
    """The percentages of runs that ever named a winner, and in which an interval ever missed."""
    print_heading("equal arms", *COLUMNS, "runs with intervals")
    for arms, scenario in EQUAL_ARMS.items():
        scenario = replace(scenario, steps=DECISIONS_AMONG_EQUALS)
        rates = 100 * np.array([error_rates(new_world(scenario, runs), POLICIES[name]) for name in COLUMNS])
        cells = [f"{winners:.1f} / {misses:.1f}" for winners, misses, _ in rates]
        print_row(arms, *cells, f"{rates[:, 2].min():.0f}%")


def unequal(runs: int = 300) -> None:
    """The decisions until 90% of runs have named the best arm, and the mean loss of a whole run."""
    print_heading("arms", "whole run", *COLUMNS)
    for arms, scenario in UNEQUAL_ARMS.items():
        cells = []
        for name in COLUMNS:
            world = new_world(scenario, runs)
            needed = decisions_to_a_verdict(world, POLICIES[name])
            _, _, losses = world.score.whole
            cells.append(f"{f'{needed:,}' if needed else 'never'} ({losses.mean():,.0f})")
        print_row(arms, f"{scenario.steps:,}", *cells)


if __name__ == "__main__":
    run_command(equal, unequal)
