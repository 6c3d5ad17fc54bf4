"""What `med` loses on ranked lists, through the real engine. Run as `python -m benchmarks.ranking`.

A list's regret is the clicks that the best list would have had, less its own. Beside the engine, on the same
arms, run two plain simulations that count every outcome at once: one learns each position's attention, and
one ignores it. It exits with 1 if a target is missed.
"""

import argparse
import asyncio
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.simulated import at_most, finish, print_heading, print_row
from polyarm.clock import SECOND
from polyarm.schemas.decisions import RankRequest, RewardRequest
from polyarm.schemas.experiments import NewExperiment
from polyarm.simulator.realistic import ID, START, private_engine, send
from polyarm.simulator.results import margin
from polyarm.stats.arm_stats import new_stats
from polyarm.stats.arrays import ratio
from polyarm.stats.delays import Delay
from polyarm.stats.draw import draw
from polyarm.stats.evidence import evidence_from
from polyarm.stats.policies import Med
from polyarm.stats.position_bias import attention as learned_attention
from polyarm.stats.rules import CountingRules

LISTS = 20_000
# The arms, and each position's attention, or None for a reader who stops at the first click.
ROWS = {
    "3 of 10; attention 1, 0.6, 0.3": (10, [1, 0.6, 0.3]),
    "5 of 20; attention 1/j": (20, [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
    "3 of 10; the reader stops at the first click": (10, None),
}


def chances(rates, attention):
    """Of a click on each position, for lists of arms with these rates."""
    if attention:
        return rates * attention
    return rates * np.cumprod(1 - rates, axis=-1) / (1 - rates)


class Readers:
    def __init__(self, arms, attention, seed):
        self.random, self.attention, self.count = (
            np.random.default_rng(seed),
            attention,
            len(attention or range(3)),
        )
        self.rates = 0.05 * self.random.lognormal(0, 0.5, arms)
        self.best = chances(np.sort(self.rates)[::-1][: self.count], attention).sum()
        self.done, self.regret = 0, 0.0

    def batches(self):
        while self.done < LISTS:
            yield min(max(self.done // 40, 5), LISTS - self.done)

    def click(self, lists):
        """Whether each position of each list is clicked."""
        clicks = chances(self.rates[lists], self.attention)
        self.done, self.regret = self.done + len(lists), self.regret + self.best * len(lists) - clicks.sum()
        if self.attention:
            return self.random.random(clicks.shape) < clicks
        return np.diff(self.random.random((len(lists), 1)) < clicks.cumsum(axis=1), prepend=False)


async def through_the_engine(readers, seed):
    async with private_engine(lambda: START + readers.done * SECOND, seed) as engine:
        await engine.create_experiment(
            NewExperiment(id=ID, arms=list(range(len(readers.rates))), policy={"name": "med"})
        )
        for size in readers.batches():
            lists = [each.decisions for each in await send(engine, [RankRequest(count=readers.count)] * size)]
            clicked = readers.click(np.array([[int(decision.arm) for decision in each] for each in lists]))
            ids = [lists[row][place].decision_id for row, place in np.argwhere(clicked)]
            await send(engine, [RewardRequest(reward=1, decision_id=id) for id in ids])
            await engine.scheduler.catch_up()


def plainly(readers, *, learns):
    views, clicks = np.zeros((2, readers.count, len(readers.rates)))
    for size in readers.batches():
        count = learned_attention(views, clicks) @ views if learns else views.sum(axis=0)
        mean, none = ratio(clicks.sum(axis=0), count), np.zeros(len(count))
        spread = count * mean * np.maximum(1 - mean, 0)
        left, lists = np.tile(np.arange(len(count)), (size, 1)), []
        for _ in range(readers.count):
            known = {"weight": count, "mean": mean, "spread": spread, "awaited": none}
            stats = replace(
                new_stats(CountingRules(), 0.0), **{name: each[left] for name, each in known.items()}
            )
            evidence = evidence_from(stats, CountingRules(), 0.0, Delay(1.0, 1.0))
            drawn = left[np.arange(size), draw(Med().probabilities(evidence), readers.random.random(size))]
            left = left[left != drawn[:, None]].reshape(size, -1)
            lists.append(drawn)
        place = np.arange(readers.count), np.transpose(lists)
        np.add.at(views, place, 1)
        np.add.at(clicks, place, readers.click(place[1]))


def run(arms, attention, seed):
    ours, learning, ignoring = (Readers(arms, attention, seed) for _ in range(3))
    asyncio.run(through_the_engine(ours, seed))
    plainly(learning, learns=True)
    plainly(ignoring, learns=False)
    return ours.regret, learning.regret, ignoring.regret


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--workers", type=int)
    options, targets = parser.parse_args(), []
    print_heading("lists", "Polyarm", "learning the attention", "ignoring it")
    with ProcessPoolExecutor(options.workers) as pool:
        for name, row in ROWS.items():
            regrets = np.transpose(list(pool.map(partial(run, *row), range(options.runs))))
            print_row(name, *(f"{each.mean():.0f} ±{margin(each):.0f}" for each in regrets))
            targets.append(at_most(name, regrets[0].mean() / regrets[1].mean(), 1.3))
    finish(targets)


if __name__ == "__main__":
    main()
