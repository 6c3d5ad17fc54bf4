"""How often the gain's interval ever misses, through the real engine: `python -m benchmarks.gain_validity`.

The true gain is what the drawn arms are worth to their visitors, less what the alternative is. Half of the
runs use epsilon 0.1, and half `med` with a floor. It exits with 1 if a target is missed.
"""

import argparse
import asyncio
from dataclasses import dataclass

import numpy as np

from benchmarks.simulated import at_most, finish, print_heading, print_row
from polyarm.clock import SECOND
from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.schemas.experiments import NewExperiment
from polyarm.simulator.realistic import START, private_engine

ROUNDS, ROUND_SECONDS = 20, 600
POLICIES = {"name": "epsilon_greedy"}, {"name": "med", "min_probability": 0.05}
RATES = np.array([0.08, 0.12, 0.16])


@dataclass(frozen=True)
class Story:
    each_round: int = 250
    experiments: int = 1
    delay: float = 0
    in_stock: float = 1
    swing: float = 0
    price: float = 0
    has_context: bool = False


STORIES = {
    "steady": Story(),
    "clicks 20 minutes late": Story(delay=1200),
    "stock lists": Story(in_stock=0.7),
    "rates that swing by half": Story(swing=0.5),
    "revenue": Story(price=50),
    "a context that reverses the arms": Story(has_context=True),
    "all of them": Story(delay=1200, in_stock=0.7, swing=0.5, price=50, has_context=True),
    "the sum of 200 experiments of 100 decisions": Story(each_round=5, experiments=200),
}


class Run:
    def __init__(self, story, number):
        self.story, self.name, self.random = story, f"run{number}-", np.random.default_rng(number)
        self.ids = [f"{self.name}{each}" for each in range(story.experiments)]
        self.policy, self.unsent = POLICIES[number % 2], []
        self.truth = {None: 0.0, "0": 0.0}
        self.missed, self.shown = dict.fromkeys(self.truth, False), dict.fromkeys(self.truth, False)

    async def create(self, engine):
        reward = {"max": None, "default": 0} if self.story.price else {}
        for id in self.ids:
            await engine.create_experiment(
                NewExperiment(id=id, arms=[0, 1, 2], policy=self.policy, reward=reward)
            )

    async def serve(self, engine, now):
        story, random, ids = self.story, self.random, self.ids * self.story.each_round
        mobile = story.has_context & (random.random(len(ids)) < 0.4)
        rates = np.where(mobile[:, None], RATES[::-1], RATES) * (1 + story.swing * np.sin(now / 2000))
        stocked = random.random(rates.shape) < story.in_stock
        stocked[~stocked.any(axis=1)] = True
        requests = [
            SelectRequest(
                eligible=None if offer.all() else np.flatnonzero(offer).tolist(),
                context={"mobile": is_mobile} if story.has_context else None,
            )
            for offer, is_mobile in zip(stocked, mobile.tolist(), strict=True)
        ]
        decisions = await engine.writer.serve_many(list(zip(ids, requests, strict=True)))
        drawn = rates[np.arange(len(ids)), [int(decision.arm) for decision in decisions]]
        self.truth[None] += (story.price or 1) * (drawn - rates.mean(axis=1, where=stocked)).sum()
        self.truth["0"] += (story.price or 1) * (drawn - rates[:, 0]).sum(where=stocked[:, 0])
        for at in np.flatnonzero(random.random(len(ids)) < drawn):
            value = story.price * random.lognormal(-0.5, 1) if story.price else 1
            request = RewardRequest(reward=value, decision_id=decisions[at].decision_id)
            self.unsent.append((now + random.exponential(story.delay), (ids[at], request)))
        if due := [item for when, item in self.unsent if when < now + ROUND_SECONDS]:
            await engine.writer.serve_many(due)
        self.unsent = [(when, item) for when, item in self.unsent if when >= now + ROUND_SECONDS]

    async def read(self, engine):
        for versus, truth in self.truth.items():
            gain = await engine.add_up_gains(self.name, versus)
            if gain.total is not None:
                self.shown[versus] = True
                self.missed[versus] |= not gain.low <= truth <= gain.high


async def play(story, count):
    now, runs = 0, [Run(story, number) for number in range(count)]
    async with private_engine(lambda: START + now * SECOND, 1) as engine:
        for run in runs:
            await run.create(engine)
            for _ in range(ROUNDS):
                await run.serve(engine, now)
                now += ROUND_SECONDS
                await engine.scheduler.catch_up()
                await run.read(engine)
            for id in run.ids:
                await engine.delete_experiment(id)
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--runs-of-sums", type=int, default=20)
    options, targets = parser.parse_args(), []
    print_heading("traffic", "runs", "against an even split", "against the worst arm")
    for name, story in STORIES.items():
        runs = asyncio.run(play(story, options.runs if story.experiments == 1 else options.runs_of_sums))
        cells = []
        for versus in None, "0":
            missed, shown = (
                100 * np.mean([getattr(run, each)[versus] for run in runs]) for each in ("missed", "shown")
            )
            cells.append(f"{missed:.0f} / {shown:.0f}")
            targets.append(at_most(f"{name}, against {versus or 'an even split'}, % missed", missed, 6))
        print_row(name, len(runs), *cells)
    finish(targets)


if __name__ == "__main__":
    main()
