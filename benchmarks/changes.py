"""Arms that break, get worse and recover, and seasons in which none does, played to the real engine.

Run as `python -m benchmarks.changes PART`, with the `peers` extra installed. Each world is drawn from its
seed, and played at 300 or at 100,000 visitors an hour, in turns. Only clicks are reported, after a delay.
"""

import asyncio
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from river import bandit

from benchmarks.realistic import daily, fading
from benchmarks.simulated import at_most, print_heading, print_row
from benchmarks.unattended import PACES, POLICIES, run_parts
from polyarm.schemas.decisions import Visit
from polyarm.simulator.realistic import ID, play
from polyarm.simulator.scenarios import TrafficPattern, failure, with_rates
from polyarm.simulator.stories import Story, flat, season
from polyarm.simulator.world import World

BATCH = 200
DAY = 7_200  # decisions; at the faster pace, a "day" passes in four minutes
AFTER = 4 * DAY  # how long a world goes on after its change
SEASONS = {
    "flat": flat,
    "a daily cycle": daily,
    "a sale": season(2),
    "fading": fading,
    "a day with no rewards": season(0, 72, 96),
}
HALF_LIVES = [DAY // 2, 2 * DAY, 8 * DAY]  # in decisions


class Run(NamedTuple):
    regret: float
    regret_after: float
    servings_after: int  # of the arm that changed
    final_share: float  # its probability at the end
    changes: int  # how many the report lists


def world_of(kind, seed):
    """A world, and the step at which its best arm, the first, changes. `kind` names a change or a season."""
    random, (each_hour, delay) = np.random.default_rng(seed), PACES[seed % 2]
    rates = np.sort(random.uniform(0.03, 0.12) * random.lognormal(0, 0.3, random.integers(2, 7)))[::-1]
    start = BATCH * int(random.integers(DAY, 3 * DAY) // BATCH)
    steps, story, change = start + AFTER, Story(), None
    if kind == "8% and 4%":
        rates, change = [0.08, 0.04], failure(0, range(start, steps))
    elif kind == "a break":
        change = failure(0, range(start, steps))
    elif kind == "a halving":
        change = failure(0, range(start, steps), factor=random.uniform(0.4, 0.6))
    elif kind == "a recovery":
        rates[0] = max(rates[0], 1.5 * rates[1])  # a near tie could not get 80% in any case
        steps, change = start + 12_000, failure(0, range(start, start + 2_000))
    else:
        steps, story = 7 * DAY, Story(baseline=lambda hour: SEASONS[kind](hour * each_hour / 300))
    traffic = TrafficPattern(rate=each_hour / 3600, delay=delay, only_successes=True)
    settings = {"steps": steps, "refresh_every": BATCH, "traffic": traffic, "story": story, "change": change}
    return World(with_rates(kind, rates, **settings), 1, [seed]), start


def regret_so_far(world):
    return float(world.score.whole[2, 0])


def one_run(kind, policy, seed):
    (world, start), seen = world_of(kind, seed), {}

    async def watch(engine, _):
        if world.done in (start, world.scenario.steps - BATCH):
            timeline = await engine.read_timeline(ID)
            servings = sum(period.arms[0].selections for period in timeline.periods)
            share = (await engine.preview(ID, Visit())).arms[0].probability
            seen[world.done] = regret_so_far(world), servings, share, (await engine.read_report(ID)).changes

    if decisions := policy.get("half_life_seconds"):
        policy = policy | {"half_life_seconds": decisions / world.scenario.traffic.rate}
    asyncio.run(play(world, world.scenario.define(policy), watch))
    (regret_before, servings_before, *_), (regret, servings, share, changes) = seen.values()
    return Run(regret, regret - regret_before, servings - servings_before, share, len(changes))


def regret_of_river(kind, seed):
    """The regret after the change. River is told every outcome, with no delay."""
    world, start = world_of(kind, seed)
    policy, arms, before = bandit.ThompsonSampling(seed=seed), list(range(world.scenario.arms)), 0
    for size in world.scenario.batches():
        before = regret_so_far(world) if world.done == start else before
        chosen = [policy.pull(arms) for _ in range(size)]
        for arm, reward in zip(chosen, world.play(np.array(chosen)[:, None])[:, 0], strict=True):
            policy.update(arm, bool(reward))
    return regret_so_far(world) - before


def mean_of(runs, field):
    return np.mean([getattr(run, field) for run in runs])


def without_following(policy, **fields):
    return policy | {"follow_changes": False} | fields


def a_break(over_seeds):
    print_heading("servings of the broken arm, mean (most)", *POLICIES)
    runs, targets = [over_seeds(one_run, "8% and 4%", policy) for policy in POLICIES.values()], []
    first = over_seeds.seeds[0]
    for pace, (each_hour, delay) in enumerate(PACES):
        servings = [[run.servings_after for run in each[(pace - first) % 2 :: 2]] for each in runs]
        print_row(f"{each_hour:,} an hour", *(f"{np.mean(each):,.0f} ({max(each):,})" for each in servings))
        limit = 3000 + each_hour / 3600 * delay
        targets.append(at_most(f"servings at {each_hour:,} an hour", np.mean(servings, axis=1).max(), limit))
    return targets


def recovery(over_seeds):
    print_heading("", *POLICIES)
    shares = [mean_of(over_seeds(one_run, "a recovery", each), "final_share") for each in POLICIES.values()]
    print_row("the recovered arm's share", *(f"{share:.0%}" for share in shares))
    return [at_most("the other arms' share", 1 - min(shares), 0.2)]


def after_a_change(over_seeds):
    print_heading("regret after the change", *POLICIES, "River's Thompson")
    ours = theirs = 0
    for kind in "a break", "a halving":
        row = {
            name: mean_of(over_seeds(one_run, kind, each), "regret_after") for name, each in POLICIES.items()
        }
        river = np.mean(over_seeds(regret_of_river, kind))
        print_row(kind, *(f"{regret:,.0f}" for regret in (*row.values(), river)))
        ours, theirs = ours + row["med"], theirs + river
    return [at_most("med ÷ River", ours / theirs, 1 / 3)]


def seasons(over_seeds):
    print_heading("regret ÷ that without following changes; weeks with a false change", *POLICIES)
    ratios, false = [], []
    for kind in SEASONS:
        runs = [over_seeds(one_run, kind, policy) for policy in POLICIES.values()]
        plain = [over_seeds(one_run, kind, without_following(policy)) for policy in POLICIES.values()]
        ratios.append(
            [mean_of(new, "regret") / mean_of(old, "regret") for new, old in zip(runs, plain, strict=True)]
        )
        false.append([np.mean([run.changes > 0 for run in each]) for each in runs])
        print_row(
            kind, *(f"{ratio:.2f}; {share:.0%}" for ratio, share in zip(ratios[-1], false[-1], strict=True))
        )
    return [
        at_most("the ratio's geometric mean", max(map(geometric_mean, np.transpose(ratios))), 1.2),
        at_most("weeks with a false change", np.mean(false, axis=0).max(), 0.05),
    ]


def half_lives(over_seeds):
    """Half of the worlds have a change."""

    def regret_with(policy):
        kinds = "a break", "a halving", "flat", "a sale"
        return np.mean([mean_of(over_seeds(one_run, kind, policy), "regret") for kind in kinds])

    print_heading("whole-run regret", "following changes", *(f"half-life of {each:,}" for each in HALF_LIVES))
    targets = []
    for name, policy in POLICIES.items():
        forgetting = [regret_with(without_following(policy, half_life_seconds=each)) for each in HALF_LIVES]
        following = regret_with(policy)
        print_row(name, *(f"{regret:,.0f}" for regret in (following, *forgetting)))
        targets.append(at_most(f"{name} ÷ its best half-life", following / min(forgetting), 1))
    return targets


def main():
    parts = {
        "break": a_break,
        "recovery": recovery,
        "peer": after_a_change,
        "seasons": seasons,
        "half-lives": half_lives,
    }
    run_parts(parts, __doc__)


if __name__ == "__main__":
    main()
