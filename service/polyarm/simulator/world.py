"""The simulated environment, which knows the arms' true values, pays the rewards and keeps the score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from polyarm.simulator.scenarios import Scenario
from polyarm.stats.arrays import Array, Index

CURVE_POINTS = 1000  # steps are summed into this many points, so memory does not grow with a run's length


@dataclass
class Score:
    """The running totals of a group of runs.

    The first axis of `whole`, `final` and `curve` holds three sums: reward, optimal choices and regret.
    """

    steps: int  # in a whole run
    whole: Array  # by run, over all steps
    final: Array  # by run, over the last tenth of the steps
    curve: Array  # by point, over all runs
    curve_steps: Array  # how many steps each point covers

    @property
    def final_steps(self) -> int:
        return max(self.steps // 10, 1)

    def add(self, done: int, steps: int, sums: Array) -> None:
        """Add the sums of a batch of `steps` steps, which follows `done` earlier steps."""
        self.whole += sums
        if (in_final := done + steps - (self.steps - self.final_steps)) > 0:
            self.final += sums * min(in_final / steps, 1)
        point = done * CURVE_POINTS // self.steps
        self.curve[:, point] += sums.sum(axis=1)
        self.curve_steps[point] += steps


class World:
    """The environment of a group of runs, which all advance together."""

    def __init__(self, scenario: Scenario, runs: int, seed: Sequence[int]) -> None:
        self.scenario, self.runs = scenario, runs
        self.done = 0  # the steps played so far
        # The arms have a generator of their own, so they behave the same whatever is drawn from `random`.
        self._truth, self.random = np.random.default_rng(seed).spawn(2)
        self.values = scenario.values(self._truth, (scenario.arms, runs))  # the true mean rewards
        self._best = self.values.max(axis=0)
        self._run = np.arange(runs)
        self.score = Score(
            scenario.steps,
            whole=np.zeros((3, runs)),
            final=np.zeros((3, runs)),
            curve=np.zeros((3, CURVE_POINTS)),
            curve_steps=np.zeros(CURVE_POINTS),
        )

    def slots(self, arms: Index) -> Index:
        """Convert each run's chosen arms to slots: indices into a flat array with the axes (arm, run)."""
        return arms * self.runs + self._run

    def play(self, slots: Index) -> Array:
        """Draw the rewards for a batch of chosen slots with the axes (step, run), and score the batch."""
        values = self.values.take(slots)
        rewards = np.asarray(self.scenario.arm(values, seed=self._truth).draw())
        self.record(rewards, self._best - values)
        return rewards

    def record(self, rewards: Array, regrets: Array) -> None:
        """Add a batch to the score, and then let the true values move if the scenario has them change."""
        steps = len(rewards)
        self.score.add(self.done, steps, np.array([rewards, regrets == 0, regrets]).sum(axis=1))
        self.done += steps
        if self.scenario.change:
            self.scenario.change(self.values, self.done, steps, self._truth)
            self._best = self.values.max(axis=0)


def worlds(scenario: Scenario, most_runs: int, seed: int) -> Iterator[World]:
    """Split a scenario's runs into groups. With one seed, all policies meet the same arms and noise."""
    for first in range(0, scenario.runs, most_runs):
        yield World(scenario, min(most_runs, scenario.runs - first), [seed, first])
