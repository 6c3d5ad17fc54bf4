"""The loss of `med` beside River's and MABWiser's policies, on the problems of `benchmarks.policies`.

Run as `python -m benchmarks.libraries UPWORTHY.csv`, with both libraries installed.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from river import bandit

from benchmarks.policies import problems
from benchmarks.simulated import mean_and_margin, print_heading, print_row, run_command, simulate
from polyarm.schemas.experiments import Definition
from polyarm.simulator import SlotArm
from polyarm.simulator.offline import Experiments
from polyarm.simulator.world import World


class River:
    def __init__(self, make: Callable[..., Any], arms: list[int], seed: int) -> None:
        self._policy, self._arms = make(seed=seed), arms

    def choose(self, decisions: int) -> list[int]:
        return [self._policy.pull(self._arms) for _ in range(decisions)]

    def learn(self, arms: list[int], rewards: list[float]) -> None:
        for arm, reward in zip(arms, rewards, strict=True):
            self._policy.update(arm, reward)


class MabWiser:
    def __init__(self, policy: Any, arms: list[int], seed: int) -> None:
        self._bandit, self._untried = MAB(arms, policy, seed=seed), list(arms)
        self._bandit.fit([], [])

    def choose(self, decisions: int) -> list[int]:
        # It expects to be fitted on earlier data, so each arm is first tried once.
        if self._untried:
            return [self._untried.pop() if self._untried else 0 for _ in range(decisions)]
        return np.atleast_1d(self._bandit.predict(np.zeros((decisions, 1)))).tolist()

    def learn(self, arms: list[int], rewards: list[float]) -> None:
        self._bandit.partial_fit(arms, rewards)


PEERS = {
    "River epsilon": partial(River, partial(bandit.EpsilonGreedy, epsilon=0.1)),
    "River Thompson": partial(River, bandit.ThompsonSampling),
    "MABWiser epsilon": partial(MabWiser, LearningPolicy.EpsilonGreedy(epsilon=0.1)),
    "MABWiser Thompson": partial(MabWiser, LearningPolicy.ThompsonSampling()),
}


def played_by(peer: Callable[[list[int], int], River | MabWiser]) -> type[Experiments]:
    """Experiments for the offline simulator in which another library makes the decisions."""

    class PeerExperiments(Experiments):
        def __init__(self, _: Definition, world: World) -> None:
            self.world = world
            # Arms are offered in a different order in each run, as some policies favour the first.
            orders = [world.random.permutation(world.scenario.arms).tolist() for _ in range(world.runs)]
            self._peers = [peer(order, int(world.random.integers(2**31))) for order in orders]

        def step(self, decisions: int) -> None:
            arms = [each.choose(decisions) for each in self._peers]
            rewards = self.world.play(self.world.slots(np.array(arms).T)).T.tolist()
            for each, its_arms, its_rewards in zip(self._peers, arms, rewards, strict=True):
                each.learn(its_arms, its_rewards)

    return PeerExperiments


def libraries(upworthy: Path, runs: int = 50) -> None:
    """The mean loss of med and of each library's policies."""
    print_heading("arms", "med", *PEERS)
    for problem in problems(upworthy, runs):
        cells = [mean_and_margin(simulate(problem, "med").regret)]
        for name, peer in PEERS.items():
            # Their Thompson sampling is made for rewards of 0 and 1 only.
            applies = problem.arm is SlotArm or "Thompson" not in name
            cells.append(mean_and_margin(simulate(problem, "med", played_by(peer)).regret) if applies else "")
        print_row(problem.name, *cells)


if __name__ == "__main__":
    run_command(libraries)
