"""How often the interval of `evaluate` ever misses a policy's true value.

Run as `python -m benchmarks.evaluate`.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from benchmarks.simulated import print_heading, print_row, run_command
from polyarm import CannotTellError, Evaluation
from polyarm.evaluation.replay import Replay
from polyarm.files.log import LogRow

DECISIONS = 10_000
LOOK_EVERY = 250
ARMS = "abc"
RATES = {"ios": {"a": 0.03, "b": 0.09, "c": 0.05}, "android": {"a": 0.08, "b": 0.03, "c": 0.05}}
POLICIES = {
    "always c": {"ios": "c", "android": "c"},
    "the best for each": {"ios": "b", "android": "a"},
    "the worst for each": {"ios": "a", "android": "b"},
}


@dataclass(frozen=True)
class World:
    epsilon: float  # of the epsilon-greedy policy that makes the log, and learns for each device
    order: Callable[[Random], float] = lambda _: 1.0  # what a success pays, with a mean of 1
    late_arm: int = 0  # when c is added


WORLDS = {
    "an even split": World(epsilon=1),
    "the default policy": World(epsilon=0.1),
    "very uneven orders": World(epsilon=1, order=lambda random: random.lognormvariate(-2, 2)),
    "an arm added late": World(epsilon=0.3, late_arm=3_000),
}


def play(world: World, random: Random) -> Iterator[LogRow]:
    tried = {(device, arm): [1.0, 1] for device in RATES for arm in ARMS}  # the total reward, and the count
    for number in range(DECISIONS):
        device = random.choice(list(RATES))
        offer = ARMS if number >= world.late_arm else ARMS[:2]
        greedy = max(offer, key=lambda arm: tried[device, arm][0] / tried[device, arm][1])
        arm = random.choice(offer) if random.random() < world.epsilon else greedy
        probability = world.epsilon / len(offer) + (1 - world.epsilon) * (arm == greedy)
        reward = world.order(random) if random.random() < RATES[device][arm] else 0.0
        tried[device, arm][0] += reward
        tried[device, arm][1] += 1
        yield LogRow(
            arm, probability, reward, "rewarded" if reward else "defaulted", None, {"device": device}
        )


def looks_at(log: list[LogRow], choice: dict[str, str]) -> list[Evaluation]:
    replay, answers = Replay(lambda context: choice[context["device"]], default=0), []
    for number, row in enumerate(log, start=1):
        replay.add(row)
        if number % LOOK_EVERY == 0:
            with suppress(CannotTellError):
                answers.append(replay.evaluate())
    return answers


def evaluate(runs: int = 100) -> None:
    """The runs in which an interval ever missed, for the policy with the most, and the looks that had one."""
    print_heading("the log comes from", f"runs with a miss, of {runs}", "readings with an answer")
    for name, world in WORLDS.items():
        misses, answered = dict.fromkeys(POLICIES, 0), 0
        for run in range(runs):
            log = list(play(world, Random(run)))
            for policy, choice in POLICIES.items():
                truth = sum(RATES[device][arm] for device, arm in choice.items()) / len(RATES)
                answers = looks_at(log, choice)
                misses[policy] += any(not each.low <= truth <= each.high for each in answers)
                answered += len(answers)
        looks = runs * len(POLICIES) * DECISIONS // LOOK_EVERY
        print_row(name, max(misses.values()), f"{answered / looks:.0%}")


if __name__ == "__main__":
    run_command(evaluate)
