"""Arms that break or get worse, and seasons in which none does, played to the real engine.

Run as `python -m benchmarks.changes broken`, `river` or `seasons`, with River installed. Each world is drawn
from its seed. Only clicks are reported, after a delay.
"""

import asyncio
import math
from functools import partial
from statistics import mean
from typing import NamedTuple

import numpy as np
lazy from river import bandit

from benchmarks.simulated import POLICIES, for_each_seed, print_heading, print_row, run_command
from polyarm.cli.parsing import parse_policy
from polyarm.engine import Engine
from polyarm.simulator.realistic import ID, play
from polyarm.simulator.scenarios import TrafficPattern, failure, with_rates
from polyarm.simulator.stories import Story, flat, season
from polyarm.simulator.world import World

COLUMNS = ["default", "med", "med + prove"]
PACES = [(300, 300), (100_000, 20)]  # visitors an hour, and a click's mean delay in seconds; seeds take turns
BATCH = 200
DAY = 7_200  # decisions; at the faster pace, a "day" passes in four minutes


def daily(hour: float) -> float:
    """Interest that swings by half over each day."""
    return 1 + math.sin(2 * math.pi * hour / 24) / 2


def fading(hour: float) -> float:
    """Interest that halves each day, as in a piece of news."""
    return 0.25 + 1.75 * math.exp2(-hour / 24)


SEASONS = {
    "steady": flat,
    "±50% over each day": daily,
    "a sale that doubles all rates": season(2),
    "fading interest": fading,
}


class Run(NamedTuple):
    loss: float
    loss_after_change: float
    servings_after_change: int  # of the arm that changed
    reported_a_change: bool


def world_of(kind: str, seed: int) -> tuple[World, int]:
    """A world, and the step at which its best arm, the first, changes. `kind` names a change or a season."""
    random, (each_hour, delay) = np.random.default_rng(seed), PACES[seed % 2]
    rates = np.sort(random.uniform(0.03, 0.12) * random.lognormal(0, 0.3, random.integers(2, 7)))[::-1]
    start = BATCH * int(random.integers(DAY, 3 * DAY) // BATCH)
    steps, story, change = start + 4 * DAY, Story(), None
    match kind:
        case "8% and 4%":
            rates, change = [0.08, 0.04], failure(0, range(start, steps))
        case "falls to 0":
            change = failure(0, range(start, steps))
        case "about halves":
            change = failure(0, range(start, steps), factor=random.uniform(0.4, 0.6))
        case _:
            steps, story = 7 * DAY, Story(baseline=lambda hour: SEASONS[kind](hour * each_hour / 300))
    traffic = TrafficPattern(rate=each_hour / 3600, delay=delay, only_successes=True)
    scenario = with_rates(
        kind, rates, steps=steps, refresh_every=BATCH, traffic=traffic, story=story, change=change
    )
    return World(scenario, 1, [seed]), start


def loss_so_far(world: World) -> float:
    _, _, losses = world.score.whole
    return float(losses[0])


def one_run(kind: str, policy: str, seed: int, *, follow_changes: bool = True) -> Run:
    (world, start), readings = world_of(kind, seed), []

    async def read(engine: Engine, _: World) -> None:
        if world.done in (start, world.scenario.steps - BATCH):
            timeline, report = await engine.read_timeline(ID), await engine.read_report(ID)
            servings = sum(period.arms[0].selections for period in timeline.periods)
            readings.append((loss_so_far(world), servings, bool(report.changes)))

    definition = world.scenario.define(parse_policy(policy) | {"follow_changes": follow_changes})
    asyncio.run(play(world, definition, read))
    (loss_before, servings_before, _), (loss, servings, reported) = readings
    return Run(loss, loss - loss_before, servings - servings_before, reported)


def loss_of_river(kind: str, seed: int) -> float:
    """The loss of River's Thompson sampling after the change. It is told every outcome, with no delay."""
    world, start = world_of(kind, seed)
    policy, arms, before = bandit.ThompsonSampling(seed=seed), list(range(world.scenario.arms)), 0.0
    for size in world.scenario.batches():
        if world.done == start:
            before = loss_so_far(world)
        chosen = [policy.pull(arms) for _ in range(size)]
        for arm, reward in zip(chosen, world.play(np.array(chosen)[:, None])[:, 0], strict=True):
            policy.update(arm, bool(reward))
    return loss_so_far(world) - before


def broken(runs: int = 30) -> None:
    """How many more times the best arm is shown after its rate falls from 8% to 0."""
    print_heading("visitors an hour", *COLUMNS)
    for pace, (each_hour, _) in enumerate(PACES):
        seeds, cells = range(1000 + pace, 1000 + runs, len(PACES)), []
        for name in COLUMNS:
            played = for_each_seed(partial(one_run, "8% and 4%", POLICIES[name]), seeds)
            cells.append(f"{mean(run.servings_after_change for run in played):,.0f}")
        print_row(f"{each_hour:,}", *cells)


def river(runs: int = 16) -> None:
    """The clicks lost after the best arm gets worse, beside those that River loses."""
    seeds = range(2000, 2000 + runs)
    print_heading("the best arm's rate", *COLUMNS, "River Thompson")
    for kind in "falls to 0", "about halves":
        played = [for_each_seed(partial(one_run, kind, POLICIES[name]), seeds) for name in COLUMNS]
        losses = [mean(run.loss_after_change for run in each) for each in played]
        losses.append(mean(for_each_seed(partial(loss_of_river, kind), seeds)))
        print_row(kind, *(f"{loss:,.0f}" for loss in losses))


def seasons(runs: int = 8) -> None:
    """What watching for changes adds to the loss when no arm changes, and how many runs report a change."""
    seeds = range(2000, 2000 + runs)
    print_heading("traffic", *COLUMNS)
    for kind in SEASONS:
        cells = []
        for name in COLUMNS:
            watching = for_each_seed(partial(one_run, kind, POLICIES[name]), seeds)
            ignoring = for_each_seed(partial(one_run, kind, POLICIES[name], follow_changes=False), seeds)
            extra = mean(run.loss for run in watching) / mean(run.loss for run in ignoring) - 1
            cells.append(f"{extra:+.0%} ({sum(run.reported_a_change for run in watching)})")
        print_row(kind, *cells)


if __name__ == "__main__":
    run_command(broken, river, seasons)
