"""Regret on eight kinds of problem, with every outcome reported at once.

Run as `python -m benchmarks.regret UPWORTHY.csv`. That file has the columns test, arm, impressions and
clicks, from the Upworthy Research Archive (Matias, Munger, Aubin Le Quere and Ebersole, 2021; CC BY 4.0).
"""

import argparse
import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.simulated import Growing, at_most, finish, print_heading, print_row, regret_of, simulate
from polyarm.simulator.scenarios import SLOTS, TESTBED, Scenario, with_rates
from polyarm.stats.arrays import Array

MEAN_PURCHASE = 50


@dataclass
class Shop:
    """Revenue: mostly nothing, and now and then a purchase of lognormal size."""

    mean: Array
    seed: np.random.Generator

    def draw(self) -> Array:
        buys = self.seed.random(self.mean.shape) < self.mean / MEAN_PURCHASE
        return buys * MEAN_PURCHASE * self.seed.lognormal(-0.5, 1, self.mean.shape)


def four_arm_tests(path: Path) -> Array:
    rates = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            rates[row["test"]].append(int(row["clicks"]) / int(row["impressions"]))
    return np.array([test for test in rates.values() if len(test) == 4])


def suite(upworthy: Path, runs: int) -> list[Scenario]:
    tests = four_arm_tests(upworthy)
    long = [
        with_rates("0.5 and nine at 0.4", [0.5] + [0.4] * 9, steps=10_000),
        with_rates("0.05, 0.04", [0.05, 0.04], steps=10_000),
        Scenario("50 from Beta(2, 38)", 50, lambda random, shape: random.beta(2, 38, shape), steps=20_000),
        Scenario(
            "Upworthy's four-arm tests",
            4,
            lambda random, shape: random.choice(tests, shape[1]).T,
            steps=20_000,
        ),
        with_rates("revenue: 2%, 3%, 4% buy", [1, 1.5, 2], steps=20_000, arm=Shop, reward_range=(0, None)),
        with_rates("0.5, 0.45", [0.5, 0.45], steps=1_000_000),
    ]
    return [replace(row, runs=runs) for row in (SLOTS, TESTBED, *(Growing(**vars(row)) for row in long))]


def suite_from_arguments(description: str, runs: int) -> list[Scenario]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("upworthy", type=Path)
    parser.add_argument("--runs", type=int, default=runs)
    return suite(**vars(parser.parse_args()))


def main() -> None:
    rows = suite_from_arguments(__doc__, runs=1000)
    policies = ["epsilon_greedy", "ucb1", "thompson", "med"]
    print_heading("arms", "steps", *policies, "med ÷ epsilon", "med ÷ thompson", "the same at p99")
    ratios = []
    for row in rows:
        epsilon, _, thompson, med = results = [simulate(row, policy) for policy in policies]
        regret = med.regret.mean()
        ratios.append(
            (
                regret / epsilon.regret.mean(),
                regret / thompson.regret.mean(),
                med.regret_p99 / thompson.regret_p99,
            )
        )
        print_row(
            row.name, f"{row.steps:,}", *map(regret_of, results), *(f"{ratio:.2f}" for ratio in ratios[-1])
        )
    to_epsilon, to_thompson, at_p99 = means = [geometric_mean(column) for column in zip(*ratios, strict=True)]
    print_row("geometric mean", *[""] * 5, *(f"{mean:.2f}" for mean in means))
    finish(
        [
            at_most("med ÷ epsilon 0.1", to_epsilon, 0.45),
            at_most("med ÷ thompson", to_thompson, 0.9),
            at_most("med ÷ thompson on the worst row", max(ratio for _, ratio, _ in ratios), 1.2),
            at_most("med ÷ thompson at the 99th percentile", at_p99, 1.45),
        ]
    )


if __name__ == "__main__":
    main()
