"""Realistic traffic, played to the real engine on a simulated clock.

Run as `python -m benchmarks.traffic loss` or `equal`.
"""

import asyncio
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.simulated import (
    POLICIES,
    SEED,
    for_each_seed,
    mean_and_margin,
    print_heading,
    print_row,
    run_command,
)
from polyarm.cli.parsing import parse_policy
from polyarm.engine import Engine
from polyarm.simulator.realistic import ID, play
from polyarm.simulator.scenarios import PIN, SALE, Scenario, with_story
from polyarm.simulator.stories import ArmHours, Story, arms_in, season
from polyarm.simulator.world import World
from polyarm.stats.arm_stats import new_stats
from polyarm.stats.arrays import Array, ratio
from polyarm.stats.delays import Delay
from polyarm.stats.evidence import evidence_from
from polyarm.stats.rules import CountingRules


def equal_arms(arms: int, story: Story, delay: float = 0) -> Scenario:
    return with_story("", [0.1] * arms, story, hours=60, each_hour=80, delay=delay)


WEEKS = {
    "5% and 4%; another at 4% joins": replace(SALE, story=Story(joins={2: 48})),
    "the 4% arm joins as a sale doubles all rates": SALE,
    "the best arm is pinned while all rates fall by 70%": PIN,
}
FIRST_ARM, SALE_DAY = (ArmHours(0, range(20, 36)),), season(2, 16, 40)
EQUAL = {
    "a pin, and visitors who return": equal_arms(2, Story(pins=FIRST_ARM, returning=0.5)),
    "an arm sold out, and repeat orders": equal_arms(
        2, Story(sold_out=FIRST_ARM, returning=0.5, orders=True)
    ),
    "those, a sale, logins, slow clicks and a new arm": equal_arms(
        3,
        Story(
            baseline=SALE_DAY,
            joins={2: 16},
            pins=FIRST_ARM,
            inactive=(ArmHours(1, range(44, 50)),),
            in_stock=0.8,
            returning=0.4,
            logins=0.02,
            orders=True,
        ),
        delay=7200,
    ),
}


def loss_of_engine(week: str, policy: str, run: int) -> float:
    async def do_nothing(engine: Engine, world: World) -> None:
        pass

    world = World(WEEKS[week], 1, [SEED, run])
    asyncio.run(play(world, world.scenario.define(parse_policy(policy)), do_nothing))
    _, _, losses = world.score.whole
    return float(losses[0])


def loss_on_plain_averages(week: str, policy: str, run: int) -> float:
    """The same policy on the same arms, where an arm's estimate is just its clicks divided by its views."""
    world = World(scenario := WEEKS[week], 1, [SEED, run])
    story, rules, lost = scenario.story, CountingRules(), 0.0
    chooser = scenario.define(parse_policy(policy)).policy
    views, clicks = np.zeros((2, scenario.arms))
    for hour, visitors in enumerate(scenario.batches()):
        joined = [arm for arm in range(scenario.arms) if story.joins.get(arm, 0) <= hour]
        arms = arms_in(story.pins, hour) or joined
        count, mean = views[arms], ratio(clicks[arms], views[arms])
        sums = {"weight": count, "mean": mean, "spread": count * mean * (1 - mean), "awaited": 0 * count}
        evidence = evidence_from(replace(new_stats(rules, 0.0), **sums), rules, 0.0, Delay(1.0, 1.0))
        shown = world.random.multinomial(visitors, chooser.probabilities(evidence))
        rates = story.baseline(hour) * world.values[arms, 0]
        views[arms] += shown
        clicks[arms] += world.random.binomial(shown, rates)
        lost += shown @ (rates.max() - rates)
    return lost


def loss(runs: int = 20) -> None:
    """The clicks lost in a week, by Polyarm and by the same policy on plain averages."""
    names = ["default", "med"]
    print_heading("the week", *(heading for name in names for heading in (name, "on plain averages")))
    for week in WEEKS:
        cells = []
        for name in names:
            # Plain averages are far quicker to play, so they get more runs.
            for one_run, count in (loss_of_engine, runs), (loss_on_plain_averages, 5 * runs):
                losses = for_each_seed(partial(one_run, week, POLICIES[name]), range(count))
                cells.append(mean_and_margin(losses))
        print_row(week, *cells)


def reports_of(story: str, policy: str, run: int) -> tuple[bool, Array]:
    """Whether a run ever named a winner, and its intervals, with the axes (reading, arm, value/low/high)."""
    world, winners, figures = World(EQUAL[story], 1, [SEED, run]), [], []

    async def read_report(engine: Engine, _: World) -> None:
        report = await engine.read_report(ID)
        winners.append(report.winner)
        yet_to_join = [(None, None, None)] * (world.scenario.arms - len(report.arms))
        figures.append([(arm.value, arm.low, arm.high) for arm in report.arms] + yet_to_join)

    asyncio.run(play(world, world.scenario.define(parse_policy(policy)), read_report))
    return any(winners), np.array(figures, dtype=float)


def equal(runs: int = 30) -> None:
    """How many runs on equal arms ever named a winner, and in how many an interval ever missed."""
    names = ["even split", "default", "med + prove"]
    print_heading("traffic", *names)
    for story in EQUAL:
        cells, truth = [], None
        for name in names:
            reports = for_each_seed(partial(reports_of, story, POLICIES[name]), range(runs))
            winners, figures = zip(*reports, strict=True)
            value, low, high = np.moveaxis(figures, -1, 0)
            if name == "even split":  # the true value at each reading is the mean over its runs and arms
                truth = np.ma.masked_invalid(value).mean(axis=(0, 2)).filled(np.nan)[:, None]
            missed = ((truth < low) | (truth > high)).any(axis=(1, 2))
            cells.append(f"{sum(winners)} / {missed.sum()}")
        print_row(story, *cells)


if __name__ == "__main__":
    run_command(loss, equal)
