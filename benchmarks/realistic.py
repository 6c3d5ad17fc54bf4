"""Realistic traffic, played to the real engine on a simulated clock.

Run as `python -m benchmarks.realistic regret`, `fairness` or `small-site`. It exits with 1 if a target is
missed. A run takes a second or two, and all cores are used.
"""

import argparse
import asyncio
import math
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

import numpy as np

from benchmarks.simulated import SEED, at_most, finish, print_heading, print_row, regret_of
from polyarm.cli.parsing import parse_policy
from polyarm.simulator.realistic import ID, play
from polyarm.simulator.results import SimulationResult
from polyarm.simulator.scenarios import PIN, SALE, with_story
from polyarm.simulator.stories import ArmHours, Story, season
from polyarm.simulator.world import World


def daily(hour):
    return 1 + math.sin(2 * math.pi * hour / 24) / 2


def fading(hour):
    """Interest that halves each day, as in a piece of news."""
    return 0.25 + 1.75 * math.exp2(-hour / 24)


def varied(arms, story):
    """Arms whose rates are drawn afresh for each run."""
    return replace(
        with_story("", [0] * arms, story),
        values=lambda random, shape: 0.05 * random.lognormal(0, 0.25, shape),
    )


ONE_A_DAY = {3 + day: 24 * (day + 1) for day in range(6)}
# Each with the clicks that epsilon 0.1 and med lose on plain averages, as version 0.1.0 has them.
FLAT = {
    "four arms, flat": (varied(4, Story()), 118, 57),
    "5% and 4%; a 4% arm joins at hour 48": (replace(SALE, story=Story(joins={2: 48})), 58, 45),
    "three arms, and one more each day": (varied(9, Story(joins=ONE_A_DAY)), 169, 92),
}
MILD = {
    "four arms, ±50% over each day": (varied(4, Story(baseline=daily)), 142, 75),
    "four arms, fading": (varied(4, Story(baseline=fading)), 102, 88),
}
MISLEADING = {
    "the 4% arm joins as a sale doubles all rates": (SALE, 470, 518),
    "the same with ten times the traffic": (
        with_story("", [0.05, 0.04, 0.04], SALE.story, each_hour=3000),
        4926,
        5059,
    ),
    "5% and 4%; a 7% arm joins, fading": (
        with_story("", [0.05, 0.04, 0.07], Story(fading, joins={2: 48})),
        297,
        278,
    ),
    "one more each day, with the sale": (varied(9, Story(baseline=season(2), joins=ONE_A_DAY)), 463, 456),
    "5, 4, 3%; the best is pinned while rates fall by 70%": (PIN, 231, 237),
}


def equal(arms, story, delay=0):
    return with_story("", [0.1] * arms, story, hours=60, each_hour=80, delay=delay)


PINNED, SALE_DAY = (ArmHours(0, range(20, 36)),), season(2, 16, 40)
EQUAL = {
    "a pin, and visitors who return": equal(2, Story(pins=PINNED, returning=0.5)),
    "an arm sold out, and repeat orders": equal(2, Story(sold_out=PINNED, returning=0.5, orders=True)),
    "logins, orders and a day's cycle": equal(2, Story(daily, returning=0.4, logins=0.03, orders=True), 1800),
    "an arm for members, fading": equal(3, Story(baseline=lambda hour: fading(hour) / 2, members=0.3)),
    "a pin in a sale, slow clicks, stock lists": equal(3, Story(SALE_DAY, pins=PINNED, in_stock=0.8), 7200),
    "all of them, and an arm that joins": equal(
        3,
        Story(
            SALE_DAY,
            {2: 16},
            PINNED,
            (ArmHours(1, range(44, 50)),),
            in_stock=0.8,
            returning=0.4,
            logins=0.02,
            orders=True,
        ),
        7200,
    ),
}
SITES = {
    "300 visitors a day": with_story("", [0.1, 0.2], Story(), hours=600, each_hour=12),
    # As many in each batch, but a batch each second, and a window to match.
    "12 visitors a second": replace(
        (slow := with_story("", [0.1, 0.2], Story(), hours=600, each_hour=12)),
        traffic=slow.traffic.model_copy(update={"rate": 12.0, "window": 1.0}),
    ),
}
REGRET = FLAT | MILD | MISLEADING
SCENARIOS = {name: row[0] for name, row in REGRET.items()} | EQUAL | SITES
EVEN = "epsilon_greedy:epsilon=1"


class DecidedError(Exception):
    """Ends a run that has told all that is wanted of it."""


def one_run(name, policy, run):
    """Its score, and the winner and each arm's value, low and high at every reading of the report."""
    scenario, winners, figures = SCENARIOS[name], [], []
    world = World(scenario, 1, [SEED, run])

    async def read_report(engine, _):
        if name not in REGRET:
            report = await engine.read_report(ID)
            winners.append(report.winner)
            arms = [(arm.value, arm.low, arm.high) for arm in report.arms]
            figures.append(arms + [(None,) * 3] * (scenario.arms - len(arms)))
            if report.winner == "1" and name in SITES:
                raise DecidedError

    with suppress(DecidedError):
        asyncio.run(play(world, scenario.define(parse_policy(policy)), read_report))
    return world.score, winners, np.array(figures, dtype=float)


def regret(runs_of):
    policies, ratios, targets = ["epsilon_greedy", "med"], {}, []
    print_heading(
        "clicks lost in a week", *(f"{policy}: {kind}" for policy in policies for kind in ("plain", "now"))
    )
    for name, (scenario, *plain) in REGRET.items():
        share = 0.25 if scenario.steps > 100_000 else 1
        results = [
            SimulationResult.of([score for score, _, _ in runs_of(name, policy, share)])
            for policy in policies
        ]
        print_row(
            name,
            *(cell for old, new in zip(plain, results, strict=True) for cell in (f"{old:,}", regret_of(new))),
        )
        ratios[name] = [new.regret.mean() / old for old, new in zip(plain, results, strict=True)]
    for column, policy in enumerate(policies):
        flat, misleading = ([ratios[name][column] for name in rows] for rows in (FLAT, MISLEADING))
        targets += [
            at_most(f"{policy} where averages mislead", geometric_mean(misleading), 0.3),
            at_most(f"{policy} on flat traffic", geometric_mean(flat), 1.1),
            at_most(f"{policy} on the worst flat row", max(flat), 1.3),
        ]
    return targets


def fairness(runs_of):
    """The true value at each reading is taken to be its mean over all arms and runs of the even split."""
    policies, shares = [EVEN, "epsilon_greedy", "med:prove=true"], []
    print_heading("% with a false winner / a miss / intervals", *policies)
    for name in EQUAL:
        runs = {policy: runs_of(name, policy) for policy in policies}
        truth = (
            np.ma.masked_invalid([figures[..., 0] for _, _, figures in runs[EVEN]])
            .mean(axis=(0, 2))
            .filled(np.nan)
        )
        row = [
            np.mean([_errors(winners, figures, truth) for _, winners, figures in runs[policy]], axis=0)
            for policy in policies
        ]
        print_row(name, *(" / ".join(f"{100 * share:.3g}" for share in cell) for cell in row))
        shares.append(row)
    overall = np.mean(shares, axis=0)
    print_row("all stories", *(" / ".join(f"{100 * share:.3g}" for share in cell) for cell in overall))
    return [
        at_most("false winners", overall[:, 0].max(), 0.05),
        at_most("misses", overall[:, 1].max(), 0.065),
    ]


def _errors(winners, figures, truth):
    _, low, high = np.moveaxis(figures, -1, 0)
    return any(winners), ((truth[:, None] < low) | (truth[:, None] > high)).any(), np.isfinite(low).any()


def small_site(runs_of):
    policies, needed = [EVEN, "epsilon_greedy"], []
    print_heading("median decisions until 20% beats 10%", *policies)
    for name, scenario in SITES.items():
        readings = [[len(winners) for _, winners, _ in runs_of(name, policy)] for policy in policies]
        needed.append(np.median(readings, axis=1) * scenario.refresh_every)
        print_row(name, *(f"{decisions:,.0f}" for decisions in needed[-1]))
    return [at_most("the small site ÷ the busy one", max(needed[0] / needed[1]), 1.5)]


def main():
    parts = {"regret": regret, "fairness": fairness, "small-site": small_site}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=60)
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:

        def runs_of(name, policy, share=1):
            return list(pool.map(partial(one_run, name, policy), range(max(int(options.runs * share), 2))))

        finish(parts[options.part](runs_of))


if __name__ == "__main__":
    main()
