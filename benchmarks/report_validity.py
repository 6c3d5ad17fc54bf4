"""How often the report is wrong among equal arms, and how soon it names a real winner.

Run as `python -m benchmarks.report_validity`. It exits with 1 if a target is missed. It reads the report
of every run in the offline simulator after each batch of decisions.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.simulated import Growing, at_most, finish, print_heading, print_row
from polyarm.cli.parsing import parse_policy
from polyarm.simulator.offline import Experiments, WaitingExperiments
from polyarm.simulator.scenarios import Scenario, TrafficPattern, with_rates
from polyarm.simulator.world import World
from polyarm.stats.arrays import Array, ratio
from polyarm.stats.samples import Samples
from polyarm.stats.verdict import Verdict, judge

DECISIONS = 20_000
DRIFT_CYCLE = 5_000
POLICIES = {
    "epsilon 1": "epsilon_greedy:epsilon=1",
    "epsilon 0.1": "epsilon_greedy",
    "ucb1": "ucb1",
    "thompson": "thompson",
    "med": "med",
    "ucb1, floor 0.05": "ucb1:min_probability=0.05",
    "med, floor 0.05": "med:min_probability=0.05",
    "med, prove": "med:prove=true",
    "race": "race",
}


def season(decisions):
    return 1 + math.sin(2 * math.pi * decisions / DRIFT_CYCLE) / 2


def drifting(rate, arms):
    def swing(values, done, steps, random):
        values[:] = rate * season(done)

    return with_rates("", [rate] * arms, change=swing)


def skewed(*prices, sigma=0.0):
    """Two arms that earn 1 a decision, from purchases at these prices."""

    @dataclass
    class Shop:
        mean: Array  # each arm's is a hair from 1, which tells them apart
        seed: np.random.Generator

        def draw(self):
            price = np.where(self.mean > 1, *prices)
            size = self.seed.lognormal(-(sigma**2) / 2, sigma, price.shape)
            return (self.seed.random(price.shape) < 1 / price) * price * size

    return with_rates("", [1 + 1e-12, 1], arm=Shop, reward_range=(0, None))


class FastAndSlow(WaitingExperiments):
    """The first arm's clicks arrive at once, and the other's after four fifths of the window."""

    def delays(self, cells, rewards):
        return np.where(rewards > 0, (cells >= self.world.runs) * 0.8 * self.rules.window, np.inf)


EQUAL_ARMS = {
    "2 at 50%": with_rates("", [0.5] * 2),
    "5 at 50%": with_rates("", [0.5] * 5),
    "2 at 1%": with_rates("", [0.01] * 2),
    "5 at 1%": with_rates("", [0.01] * 5),
    "2 at 50%, drifting": drifting(0.5, 2),
    "5 at 1%, drifting": drifting(0.01, 5),
    "2 at 50%, fast and slow clicks": with_rates(
        "", [0.5] * 2, traffic=TrafficPattern(window=500, only_successes=True)
    ),
    "10% buy 10; 0.5% buy 200": skewed(10, 200),
    "always 1; 2% buy 50": skewed(1, 50),
    "2% buy, lognormal prices": skewed(50, 50, sigma=2),
    "2% buy 50; 0.1% buy 1,000": skewed(50, 1000),
}
TOO_RARE_TO_KNOW = "2% buy 50; 0.1% buy 1,000"

UNEQUAL_ARMS = {
    "0.3, 0.5, 0.9": with_rates("", [0.3, 0.5, 0.9], steps=20_000),
    "0.10, 0.05": with_rates("", [0.10, 0.05], steps=100_000),
    "0.05, 0.04, 0.03, 0.03, 0.02": with_rates("", [0.05, 0.04, 0.03, 0.03, 0.02], steps=200_000),
    "0.5 and nine at 0.4": with_rates("", [0.5] + [0.4] * 9, steps=100_000),
}
# The regret, and the decisions until 90% of runs have named the winner, that each row may take 1.3 times.
GOALS = {
    "med, prove": [(24, 399), (25, 6_075), (188, 124_941), (388, 13_081)],
    "race": [(39, 180), (36, 2_345), (277, 52_990), (494, 9_829)],
}


def looks(scenario: Scenario, policy: str, options) -> Iterator[tuple[Experiments, Verdict, Array]]:
    """After each batch: the runs, their reports, and the mean reward that the compared visitors had."""
    scenario = Growing(**vars(scenario), growth=options.gap)
    world = World(scenario, options.runs, [options.seed])
    kind = FastAndSlow if scenario.traffic.waits else Experiments
    runs, expected = kind(scenario.define(parse_policy(POLICIES[policy])), world), 0.0
    for decisions in scenario.batches():
        expected += world.values[0, 0] * decisions
        runs.step(decisions)
        samples = Samples.of(runs.aggregates.cells(runs.period_ends), runs.rules)
        yield runs, judge(samples, np.full(scenario.arms, True), runs.rules), ratio(expected, world.done)


def errors(scenario: Scenario, policy: str, options) -> Array:
    """The shares of runs that ever had a winner, an interval that missed, and any interval."""
    ever = np.zeros((3, options.runs), bool)
    for _, found, truth in looks(replace(scenario, steps=DECISIONS), policy, options):
        missed = (truth < found.low) | (truth > found.high)
        ever |= [found.decided, missed.any(axis=-1), np.isfinite(found.low).any(axis=-1)]
    return ever.mean(axis=-1)


def cost_of_a_verdict(scenario: Scenario, policy: str, options) -> tuple[float, float]:
    """The mean regret, and the decisions until 90% of runs have named the best arm."""
    named, needed = np.zeros(options.runs, bool), math.inf
    for runs, found, _ in looks(scenario, policy, options):
        named |= found.decided & (found.leader == runs.world.values[:, 0].argmax())
        if named.mean() >= 0.9:
            needed = min(needed, runs.world.done)
    return runs.world.score.whole[2].mean(), needed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--gap", type=float, default=0.02, help="growth between looks; 0 is every decision")
    parser.add_argument("--policy", action="append", choices=POLICIES, help="only this policy")
    parser.add_argument("--arms", action="append", choices=EQUAL_ARMS | UNEQUAL_ARMS, help="only these arms")
    options = parser.parse_args()
    policies, chosen = options.policy or POLICIES, options.arms or EQUAL_ARMS | UNEQUAL_ARMS
    targets = []

    print_heading("regret / decisions until 90% have named the winner", *policies)
    for row, (arms, scenario) in enumerate(UNEQUAL_ARMS.items()):
        if arms in chosen:
            costs = {policy: cost_of_a_verdict(scenario, policy, options) for policy in policies}
            print_row(
                arms,
                *(f"{regret:,.0f} / {needed:,}".replace("inf", "never") for regret, needed in costs.values()),
            )
            for policy in GOALS.keys() & costs.keys():
                worst = max(np.divide(costs[policy], GOALS[policy][row]))
                targets.append(at_most(f"{policy} on {arms}, against its goal", worst, 1.3))

    print()
    print_heading("% with a false winner / a miss / intervals", *policies)
    for arms, scenario in EQUAL_ARMS.items():
        if arms in chosen:
            shares = np.array([errors(scenario, policy, options) for policy in policies])
            print_row(arms, *(" / ".join(f"{100 * share:.3g}" for share in cell) for cell in shares))
            if arms != TOO_RARE_TO_KNOW:
                most_winners = 0.05 if scenario.reward_range == (0, 1) else 0.06
                targets.append(at_most(f"false winners on {arms}", shares[:, 0].max(), most_winners))
                targets.append(at_most(f"misses on {arms}", shares[:, 1].max(), 0.065))
    finish(targets)


if __name__ == "__main__":
    main()
