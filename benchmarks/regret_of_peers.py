"""River's and MABWiser's policies against `med`, on the same runs of the regret suite.

Run as `python -m benchmarks.regret_of_peers UPWORTHY.csv`, with the `peers` extra installed. They work on
one run at a time, so there are fewer runs, and the million-step row is left out. Their Thompson sampling
is used only on rewards of 0 and 1, which it is made for.
"""

from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from river import bandit

from benchmarks.regret import suite_from_arguments
from benchmarks.simulated import print_heading, print_row, regret_of, simulate
from polyarm.schemas.experiments import Definition
from polyarm.simulator import SlotArm
from polyarm.simulator.offline import Experiments
from polyarm.simulator.world import World

MOST_STEPS = 20_000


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
        # It expects to be fitted on earlier data, and its UCB1 would never try an arm that has none.
        if self._untried:
            return [self._untried.pop() if self._untried else 0 for _ in range(decisions)]
        return np.atleast_1d(self._bandit.predict(np.zeros((decisions, 1)))).tolist()

    def learn(self, arms: list[int], rewards: list[float]) -> None:
        self._bandit.partial_fit(arms, rewards)


PEERS = {
    "River epsilon 0.1": partial(River, partial(bandit.EpsilonGreedy, epsilon=0.1)),
    "River UCB": partial(River, partial(bandit.UCB, delta=1)),
    "River Thompson": partial(River, bandit.ThompsonSampling),
    "MABWiser epsilon 0.1": partial(MabWiser, LearningPolicy.EpsilonGreedy(epsilon=0.1)),
    "MABWiser UCB1": partial(MabWiser, LearningPolicy.UCB1()),
    "MABWiser Thompson": partial(MabWiser, LearningPolicy.ThompsonSampling()),
}


def played_by(peer: Callable[[list[int], int], River | MabWiser]) -> type[Experiments]:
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


def main() -> None:
    rows = [row for row in suite_from_arguments(__doc__, runs=50) if row.steps <= MOST_STEPS]
    print_heading("arms", "med", *PEERS)
    ratios: dict[str, list[float]] = {name: [] for name in PEERS}
    for row in rows:
        med, cells = simulate(row, "med"), []
        for name, peer in PEERS.items():
            if "Thompson" in name and row.arm is not SlotArm:
                cells.append("")
                continue
            result = simulate(row, "med", played_by(peer))
            ratios[name].append(med.regret.mean() / result.regret.mean())
            cells.append(regret_of(result))
        print_row(row.name, regret_of(med), *cells)
    print_row(
        "med ÷ peer, geometric mean", "", *(f"{geometric_mean(column):.2f}" for column in ratios.values())
    )


if __name__ == "__main__":
    main()
