"""The figures of Sutton and Barto's chapter 2, and of the three slot machines.

Run as `python -m benchmarks.textbook [--plot FILE]`. The plot is of the testbed over 20,000 steps.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.simulated import finish, print_heading, print_row, simulate
from polyarm.simulator.plots import plot
from polyarm.simulator.results import margin
from polyarm.simulator.scenarios import DRIFT, SLOTS, TESTBED

RUNS = {"slots": 10_000, "testbed": 10_000, "drift": 1_000}
ROUNDING = 0.005

# The mean reward, final reward and final optimal share of an independent simulation with as many runs.
EXPECTED = [
    (SLOTS, "epsilon_greedy:epsilon=0.1", (0.835, 0.867, 0.93)),
    (SLOTS, "ucb1", (0.816, 0.859, 0.91)),
    (TESTBED, "epsilon_greedy:epsilon=0", (1.04, 1.05, 0.37)),
    (TESTBED, "epsilon_greedy:epsilon=0.01", (1.20, 1.32, 0.60)),
    (TESTBED, "epsilon_greedy:epsilon=0.1", (1.31, 1.37, 0.80)),
    (TESTBED, "epsilon_greedy:epsilon=0,initial_value=5,step_size=0.1", (1.30, 1.51, 0.86)),
    (TESTBED, "ucb1:c=2", (1.39, 1.49, 0.85)),
    (DRIFT, "epsilon_greedy:epsilon=0.1", (0.71, 1.05, 0.47)),
    (DRIFT, "epsilon_greedy:epsilon=0.1,step_size=0.1", (0.87, 1.31, 0.75)),
]
LONG_RUN = [
    "epsilon_greedy:epsilon=0.1",
    "epsilon_greedy:epsilon=0.01",
    "epsilon_greedy:epsilon=1,halve_after=30",
]


def table() -> list[tuple[str, bool]]:
    print_heading("scenario", "policy", "mean reward", "final reward", "final optimal share")
    off = []
    for scenario, policy, expected in EXPECTED:
        result = simulate(replace(scenario, runs=RUNS[scenario.name]), policy)
        measured = result.mean_reward, result.final_reward, result.final_optimal_share
        print_row(
            scenario.name, policy, *(f"{by_run.mean():.3f} ±{margin(by_run):.3f}" for by_run in measured)
        )
        # Twice the margin is a little under three standard errors of a difference between two such means.
        if any(
            abs(got.mean() - want) > 2 * margin(got) + ROUNDING
            for got, want in zip(measured, expected, strict=True)
        ):
            off.append(f"{scenario.name} {policy}")
    return [(f"rows beyond sampling error: {', '.join(off) or 'none'}", not off)]


def long_run(path: Path | None) -> list[tuple[str, bool]]:
    scenario = replace(TESTBED, runs=2_000, steps=20_000)
    results = {policy: simulate(scenario, policy) for policy in LONG_RUN}
    if path:
        plot(results, "testbed: 2,000 runs of 20,000 steps", path)
    bold, careful, decaying = results.values()
    regrets = ", ".join(f"{result.regret.mean():,.0f}" for result in results.values())
    in_order = careful.clearly_beats(bold) and decaying.clearly_beats(careful)
    return [(f"over 20,000 steps, regret falls from epsilon 0.1 to 0.01 to decay: {regrets}", in_order)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path)
    plot_file = parser.parse_args().plot
    finish(table() + long_run(plot_file))
