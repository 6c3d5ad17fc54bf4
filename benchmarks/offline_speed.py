"""The offline testbed's speed against River's EpsilonGreedy in a loop, and its memory as it grows.

Run as `python -m benchmarks.offline_speed`, with the `peers` extra installed.
"""

import random
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from river import bandit

from benchmarks.simulated import at_most, finish, simulate
from polyarm.simulator.scenarios import TESTBED

POLICY = "epsilon_greedy:epsilon=0.1"
RIVER_RUNS = 50
ROUNDS = 9


def river_testbed() -> None:
    arms = list(range(TESTBED.arms))
    for _ in range(RIVER_RUNS):
        values, policy = [random.gauss() for _ in arms], bandit.EpsilonGreedy(epsilon=0.1)
        for _ in range(TESTBED.steps):
            arm = policy.pull(arms)
            policy.update(arm, random.gauss(values[arm]))


def steps_per_second(run: Callable[[], object], runs: int) -> float:
    began = time.process_time()
    run()
    return runs * TESTBED.steps / (time.process_time() - began)


def speed_up(runs: int) -> float:
    """The two take turns, so that a busy moment slows both."""
    scenario = replace(TESTBED, runs=runs)
    rounds = [
        (
            steps_per_second(lambda: simulate(scenario, POLICY), runs),
            steps_per_second(river_testbed, RIVER_RUNS),
        )
        for _ in range(ROUNDS)
    ]
    ours, rivers = map(median, zip(*rounds, strict=True))
    print(f"{runs:,} runs: {ours:,.0f} steps a second, against River's {rivers:,.0f}")
    return ours / rivers


def peak_megabytes(runs: int, steps: int) -> float:
    tracemalloc.start()
    simulate(replace(TESTBED, runs=runs, steps=steps), POLICY)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"{runs:,} runs of {steps:,} steps: {peak / 1e6:.1f} MB at the peak")
    return peak / 1e6


if __name__ == "__main__":
    times = {runs: speed_up(runs) for runs in (TESTBED.runs, 2000)}
    small, large = peak_megabytes(2000, 1000), peak_megabytes(4000, 10_000)
    finish(
        [
            *(
                (f"{runs:,} runs: {each:.1f} times River, at least 15", each >= 15)
                for runs, each in times.items()
            ),
            at_most("memory for 20 times the decisions ÷ before", large / small, 2),
        ]
    )
