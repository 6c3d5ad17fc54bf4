"""How soon a policy finds a new best arm: of 0.3, 0.5 and 0.7, the worst jumps to 0.9 halfway.

Run as `python -m benchmarks.half_life [--plot FILE]`. One decision is made each second.
"""

import argparse
from pathlib import Path

from numpy.random import Generator

from benchmarks.simulated import finish, print_heading, print_row, regret_of, simulate
from polyarm.simulator.plots import plot
from polyarm.simulator.scenarios import with_rates
from polyarm.stats.arrays import Array

STEPS = 10_000
HALF_LIFE = 500


def jump_halfway(values: Array, done: int, steps: int, random: Generator) -> None:
    if done >= STEPS / 2:
        values[0] = 0.9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path)
    path = parser.parse_args().plot
    scenario = with_rates(
        "jump", [0.3, 0.5, 0.7], runs=400, steps=STEPS, refresh_every=10, change=jump_halfway
    )
    print_heading("final optimal share, and regret", "by default", "ignoring changes", "with a half-life")
    results, targets = {}, []
    for policy in "epsilon_greedy", "thompson", "med", "ucb1":
        variants = policy, f"{policy}:follow_changes=false", f"{policy}:half_life_seconds={HALF_LIFE}"
        row = {text: simulate(scenario, text) for text in variants}
        shares = [result.final_optimal_share.mean() for result in row.values()]
        print_row(
            policy,
            *(f"{share:.0%}, {regret_of(each)}" for share, each in zip(shares, row.values(), strict=True)),
        )
        if policy != "ucb1":  # it keeps returning to every arm, with or without a half-life
            targets.append((f"{policy} finds it with a half-life", shares[-1] > 0.9))
        if policy in ("epsilon_greedy", "med"):
            results |= row
    if path:
        plot(results, "The worst of three arms becomes the best at step 5,000", path)
    finish(targets)


if __name__ == "__main__":
    main()
