"""Whether a policy finds a new best arm: of 30%, 50% and 70%, the worst jumps to 90% halfway.

Run as `python -m benchmarks.half_life`. With `--chart docs/images/half-life.png`, it redraws that chart.
"""

from pathlib import Path

from numpy.random import Generator

from benchmarks.simulated import POLICIES, print_heading, print_row, run_command, simulate
from polyarm.simulator.plots import plot
from polyarm.simulator.scenarios import with_rates
from polyarm.stats.arrays import Array

STEPS = 10_000  # one a second
HALF_LIFE = ":half_life_seconds=500"


def jump_halfway(values: Array, done: int, steps: int, random: Generator) -> None:
    if done >= STEPS / 2:
        values[0] = 0.9


def half_life(runs: int = 400, chart: Path | None = None) -> None:
    """The new best arm's share of the last tenth of the decisions."""
    scenario = with_rates("", [0.3, 0.5, 0.7], runs=runs, steps=STEPS, refresh_every=10, change=jump_halfway)
    names = ["default", "ucb1", "thompson", "med"]
    print_heading("the new best arm's final share", *names)
    for row, setting in {"without a half-life": "", "with one of 500 seconds": HALF_LIFE}.items():
        results = [simulate(scenario, POLICIES[name] + setting) for name in names]
        print_row(row, *(f"{result.final_optimal_share.mean():.0%}" for result in results))
    if chart:
        settings = "", ":follow_changes=false", HALF_LIFE
        policies = [name + setting for name in ("epsilon_greedy", "med") for setting in settings]
        curves = {policy: simulate(scenario, policy) for policy in policies}
        plot(curves, "The worst of three arms becomes the best at step 5,000", chart)


if __name__ == "__main__":
    run_command(half_life)
