"""Each policy's loss on seven problems, with every outcome reported at once.

Run as `python -m benchmarks.policies UPWORTHY.csv`. That file has the columns test, arm, impressions and
clicks, from the Upworthy Research Archive (Matias, Munger, Aubin Le Quere and Ebersole, 2021; CC BY 4.0).
"""

import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.simulated import (
    POLICIES,
    Growing,
    mean_and_margin,
    print_heading,
    print_row,
    run_command,
    simulate,
)
from polyarm.simulator.scenarios import SLOTS, TESTBED, Scenario, with_rates
from polyarm.stats.arrays import Array

MEAN_PURCHASE = 50


@dataclass
class Shop:
    """Arms that earn revenue: mostly nothing, and now and then a purchase of lognormal size."""

    mean: Array
    seed: np.random.Generator

    def draw(self) -> Array:
        buys = self.seed.random(self.mean.shape) < self.mean / MEAN_PURCHASE
        return buys * MEAN_PURCHASE * self.seed.lognormal(-0.5, 1, self.mean.shape)


def four_arm_tests(upworthy: Path) -> Array:
    """The click rates of each headline test that had four arms."""
    rates = defaultdict(list)
    with upworthy.open(newline="") as file:
        for row in csv.DictReader(file):
            rates[row["test"]].append(int(row["clicks"]) / int(row["impressions"]))
    return np.array([test for test in rates.values() if len(test) == 4])


def problems(upworthy: Path, runs: int) -> list[Scenario]:
    tests = four_arm_tests(upworthy)
    short = [replace(SLOTS, name="30%, 50%, 90%"), replace(TESTBED, name="ten scores")]
    long = [
        with_rates("50%, and nine at 40%", [0.5] + [0.4] * 9, steps=10_000),
        with_rates("5%, 4%", [0.05, 0.04], steps=10_000),
        Scenario("fifty near 5%", 50, lambda random, shape: random.beta(2, 38, shape), steps=20_000),
        Scenario("four headlines", 4, lambda random, shape: random.choice(tests, shape[1]).T, steps=20_000),
        with_rates("2%, 3%, 4% buy", [1, 1.5, 2], steps=20_000, arm=Shop, reward_range=(0, None)),
    ]
    return [replace(problem, runs=runs) for problem in short + [Growing(**vars(each)) for each in long]]


def policies(upworthy: Path, runs: int = 1_000) -> None:
    """Each policy's mean loss, and how the unluckiest runs of med compare with those of thompson."""
    names = ["default", "ucb1", "thompson", "med"]
    print_heading("arms", "decisions", *names, "bad run: med ÷ thompson")
    for problem in problems(upworthy, runs):
        results = {name: simulate(problem, POLICIES[name]) for name in names}
        losses = [mean_and_margin(result.regret) for result in results.values()]
        bad_run = results["med"].regret_p99 / results["thompson"].regret_p99
        print_row(problem.name, f"{problem.steps:,}", *losses, f"{bad_run:.2f}")


if __name__ == "__main__":
    run_command(policies)
