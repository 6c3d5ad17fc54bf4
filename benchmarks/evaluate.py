"""Whether `evaluate` agrees with vw-estimators, and how often its interval ever misses the true value.

python -m benchmarks.evaluate [--runs 200]        (needs the `peers` extra)
"""

import argparse
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from estimators.bandits import snips

from benchmarks.simulated import at_most, finish, print_heading, print_row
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
    pending: int = 0  # how many of the newest decisions have had no time to succeed
    late_arm: int = 0  # when c is added
    out_of_stock: float = 0  # the share of decisions in which one arm, at random, is not eligible


WORLDS = {
    "even split": World(epsilon=1),
    "epsilon 0.3": World(epsilon=0.3),
    "epsilon 0.1": World(epsilon=0.1),
    "revenue, lognormal 1": World(epsilon=1, order=lambda random: random.lognormvariate(-0.5, 1)),
    "revenue, lognormal 2": World(epsilon=1, order=lambda random: random.lognormvariate(-2, 2)),
    "an arm out of stock in half": World(epsilon=0.3, out_of_stock=0.5),
    "c added at 3,000": World(epsilon=0.3, late_arm=3_000),
    "the last 3,000 pending": World(epsilon=0.3, pending=3_000),
}


def play(world: World, random: Random) -> Iterator[LogRow]:
    tried = {(device, arm): [1.0, 1] for device in RATES for arm in ARMS}
    for number in range(DECISIONS):
        device = random.choice(list(RATES))
        eligible = random.sample(ARMS, 2) if random.random() < world.out_of_stock else None
        offer = eligible or (ARMS if number >= world.late_arm else ARMS[:2])
        greedy = max(offer, key=lambda arm: tried[device, arm][0] / tried[device, arm][1])
        arm = random.choice(offer) if random.random() < world.epsilon else greedy
        probability = world.epsilon / len(offer) + (1 - world.epsilon) * (arm == greedy)
        row = LogRow(arm, probability, None, "pending", eligible, {"device": device})
        if number < DECISIONS - world.pending:
            row.reward = world.order(random) if random.random() < RATES[device][arm] else 0.0
            row.outcome = "rewarded" if row.reward else "defaulted"
            tried[device, arm][0] += row.reward
            tried[device, arm][1] += 1
        yield row


def looks_at(log: list[LogRow], choice: dict[str, str]) -> list[Evaluation]:
    replay, answers = Replay(lambda context: choice[context["device"]], default=0), []
    for number, row in enumerate(log, start=1):
        replay.add(row)
        if number % LOOK_EVERY == 0:
            with suppress(CannotTellError):
                answers.append(replay.evaluate())
    return answers


def difference_from_peer(log: list[LogRow], choice: dict[str, str]) -> float:
    peer, replay = snips.Estimator(), Replay(lambda context: choice[context["device"]], default=0)
    for row in log:
        peer.add_example(p_log=row.probability, r=row.reward, p_pred=row.arm == choice[row.context["device"]])
        replay.add(row)
    return abs(replay.evaluate().value - peer.get())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs, worst, differences = parser.parse_args().runs, 0.0, []
    print_heading("log", "ever misses, worst policy", "looks answered", "last interval's width")
    for name, world in WORLDS.items():
        misses, answered, widths = dict.fromkeys(POLICIES, 0), 0, []
        for run in range(runs):
            log = list(play(world, Random(f"{name} {run}")))
            for policy, choice in POLICIES.items():
                truth = sum(RATES[device][arm] for device, arm in choice.items()) / len(RATES)
                answers = looks_at(log, choice)
                misses[policy] += any(not each.low <= truth <= each.high for each in answers)
                answered += len(answers)
                widths += [each.high - each.low for each in answers[-1:]]
                if run < 10 and not (world.pending or world.late_arm or world.out_of_stock):
                    with suppress(CannotTellError):
                        differences.append(difference_from_peer(log, choice))
        worst = max(worst, missed := max(misses.values()) / runs)
        share = answered / (runs * len(POLICIES) * DECISIONS / LOOK_EVERY)
        print_row(name, f"{missed:.1%}", f"{share:.0%}", f"{math.fsum(widths) / max(len(widths), 1):.3f}")
    finish(
        [
            at_most("share of runs whose interval ever misses", worst, 0.05),
            at_most(f"largest difference from vw-estimators, of {len(differences)}", max(differences), 1e-8),
        ]
    )


if __name__ == "__main__":
    main()
