"""The truth behind a group of runs: it pays the rewards and keeps the score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from polyarm.simulator.scenarios import Scenario
from polyarm.stats.arrays import Array, Index

CURVE_POINTS = 1000


@dataclass
class Score:
    """Sums of reward, optimal choices and regret, in that order along each array's first axis."""

    steps: int
    whole: Array  # by run
    final: Array  # by run, over the last tenth of the steps
    curve: Array  # by point, over all runs
    curve_steps: Array  # how many steps each point covers

    @property
    def final_steps(self) -> int:
        return max(self.steps // 10, 1)

    def add(self, done: int, steps: int, sums: Array) -> None:
        """Count the `steps` steps that follow `done` earlier ones."""
        self.whole += sums
        if (in_final := done + steps - (self.steps - self.final_steps)) > 0:
            self.final += sums * min(in_final / steps, 1)
        point = done * CURVE_POINTS // self.steps
        self.curve[:, point] += sums.sum(axis=1)
        self.curve_steps[point] += steps


class World:
    def __init__(self, scenario: Scenario, runs: int, seed: Sequence[int]) -> None:
        self.scenario, self.runs, self.done = scenario, runs, 0
        # What a policy draws from `random` does not disturb the arms.
        self._truth, self.random = np.random.default_rng(seed).spawn(2)
        self.values = scenario.values(self._truth, (scenario.arms, runs))
        self._best = self.values.max(axis=0)
        self._run = np.arange(runs)
        self.score = Score(
            scenario.steps,
            whole=np.zeros((3, runs)),
            final=np.zeros((3, runs)),
            curve=np.zeros((3, CURVE_POINTS)),
            curve_steps=np.zeros(CURVE_POINTS),
        )

    def cells(self, arms: Index) -> Index:
        """Where an arm of each run is found in a flattened array with the axes (arm, run)."""
        return arms * self.runs + self._run

    def play(self, cells: Index) -> Array:
        """The rewards for one batch of choices, which has the axes (step, run)."""
        values = self.values.take(cells)
        rewards = np.asarray(self.scenario.arm(values, seed=self._truth).draw())
        self.record(rewards, self._best - values)
        return rewards

    def record(self, rewards: Array, regrets: Array) -> None:
        """Score a batch, and let time pass."""
        steps = len(rewards)
        self.score.add(self.done, steps, np.array([rewards, regrets == 0, regrets]).sum(axis=1))
        self.done += steps
        if self.scenario.change:
            self.scenario.change(self.values, self.done, steps, self._truth)
            self._best = self.values.max(axis=0)


def worlds(scenario: Scenario, most_runs: int, seed: int) -> Iterator[World]:
    """A scenario's runs, in groups. With one seed, every policy meets the same arms and the same luck."""
    for first in range(0, scenario.runs, most_runs):
        yield World(scenario, min(most_runs, scenario.runs - first), [seed, first])
