"""How often the report is wrong among equal arms, and how soon it names a real winner.

Run as `python -m benchmarks.report_validity`. It exits with 1 if a target is missed. The statistics,
policies, period sums and inference are the service's own, on arrays with a row for each run.
"""

import argparse
import heapq
import itertools
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TypeVar

import numpy as np

from benchmarks.simulated import print_heading, print_row
from polyarm.bandits.evidence import Array, weigh
from polyarm.bandits.inference import Findings, Samples, assess
from polyarm.bandits.periods import PeriodSums, period_length
from polyarm.bandits.policies import EpsilonGreedy, Med, Policy, Thompson, Ucb1
from polyarm.bandits.stats import ArmStats, Rules, ratio

T = TypeVar("T", ArmStats, PeriodSums)

DECISIONS = 20_000
MOST_FALSE_WINNERS = 0.06
MOST_MISSES = 0.065
DRIFT_CYCLE = 5_000
MOST_PERIODS = 100


@dataclass(frozen=True)
class World:
    """Arms that pay 1 or 0. One decision is made each second."""

    rates: tuple[float, ...]
    drift: float = 0.0  # every rate swings by this share of itself
    last_arm_joins: int = 0
    window: int = 0  # the first arm's clicks arrive at once, and the others' after four fifths of this

    def season(self, now: float) -> float:
        return 1 + self.drift * math.sin(2 * math.pi * now / DRIFT_CYCLE)

    def arms(self, now: int) -> int:
        return len(self.rates) - (now < self.last_arm_joins)


POLICIES: dict[str, Policy] = {
    "epsilon 1": EpsilonGreedy(epsilon=1),
    "epsilon 0.1": EpsilonGreedy(),
    "ucb1": Ucb1(),
    "thompson": Thompson(),
    "med": Med(),
    "ucb1, floor 0.05": Ucb1(min_probability=0.05),
    "thompson, floor 0.05": Thompson(min_probability=0.05),
    "med, floor 0.05": Med(min_probability=0.05),
}
EQUAL_ARMS = {
    "2 at 50%": World((0.5,) * 2),
    "5 at 50%": World((0.5,) * 5),
    "2 at 1%": World((0.01,) * 2),
    "5 at 1%": World((0.01,) * 5),
    "2 at 50%, drifting": World((0.5,) * 2, drift=0.5),
    "5 at 1%, drifting": World((0.01,) * 5, drift=0.5),
    "3 at 50%, drifting, one added later": World((0.5,) * 3, drift=0.5, last_arm_joins=3_000),
    "2 at 50%, fast and slow clicks": World((0.5,) * 2, window=500),
}
UNEQUAL_ARMS = {"0.3, 0.5, 0.9": World((0.3, 0.5, 0.9)), "0.10, 0.05": World((0.10, 0.05))}
# The most decisions that each of UNEQUAL_ARMS may take: 1.4 times what the method's prototype took.
DEADLINES = {
    "epsilon 1": (302, 3_190),
    "epsilon 0.1": (1_654, 16_191),
    "thompson, floor 0.05": (1_036, 14_700),
    "med, floor 0.05": (1_036, 14_700),
}


@dataclass
class Look:
    """One reading of the report in every run."""

    decisions: int
    sums: PeriodSums
    seasons: Array  # the mean of World.season in each period
    findings: Findings


def zeros(kind: type[T], *shape: int) -> T:
    # With the runs adjacent in memory, sums over a few arms are several times quicker.
    return kind(*(np.zeros(shape, order="F") for _ in fields(kind)))


def part(sums: PeriodSums, *index: int | slice) -> PeriodSums:
    """A view of some periods and arms, in every run."""
    return PeriodSums(*(getattr(sums, field.name)[:, *index] for field in fields(sums)))


def simulate(world: World, policy: Policy, runs: int, gap: float) -> Iterator[Look]:
    """Make decisions in batches of `gap` times their number so far, and read the report after each."""
    rng = np.random.default_rng(0)
    rules, width = Rules(window=world.window or 1), len(world.rates)
    stats, sums = zeros(ArmStats, runs, width), zeros(PeriodSums, runs, MOST_PERIODS, width)
    stats.delay += 1
    total_delay, rewards = np.zeros((runs, 1)), np.zeros((runs, 1))
    is_first = np.arange(width) == 0
    due: list[tuple] = []
    order = itertools.count()
    seasons: list[float] = []
    now = period_start = period_end = 0
    while now < DECISIONS:
        arms = world.arms(now)
        if now == period_end:
            period_start, period_end = now, min(now + period_length(arms, now), DECISIONS)
            if now < world.last_arm_joins:
                period_end = min(period_end, world.last_arm_joins)
            seasons.append(0.0)
        size = min(max(1, int(now * gap)), period_end - now)
        season, period = world.season(now + size / 2), part(sums, len(seasons) - 1)
        seasons[-1] += (season - seasons[-1]) * size / (now + size - period_start)

        mean_delay, chances = rules.mean_delay(total_delay, rewards), np.zeros((runs, width))
        chances[:, :arms] = policy.probabilities(
            weigh(stats, rules, now, mean_delay).among(list(range(arms)))
        )
        shown = np.asfortranarray(rng.multinomial(size, chances))
        clicked = np.asfortranarray(rng.binomial(shown, np.multiply(world.rates, season)))
        stats.add_pending(rules, now, mean_delay, shown)
        period.selections += shown
        period.pending += shown
        weight = ratio(shown > 0, chances)
        outcomes = [(0, 1.0, clicked * is_first), (0.8, 1.0, clicked * ~is_first), (1, 0.0, shown - clicked)]
        for wait, reward, count in outcomes:
            heapq.heappush(due, (now + wait * world.window, next(order), now, period, weight, reward, count))

        now += size
        while due and due[0][0] <= now:
            arrived_at, _, decided_at, period, weight, reward, count = heapq.heappop(due)
            stats.remove_pending(rules, decided_at, count)
            stats.add_reward(rules, decided_at, reward, count)
            period.pending -= count
            period.add_reward(reward, weight, count)
            reported = reward * count.sum(axis=-1, keepdims=True)
            rewards += reported
            total_delay += reported * (arrived_at - decided_at)

        so_far = part(sums, slice(len(seasons)), slice(arms))
        yield Look(now, so_far, np.array(seasons), assess(so_far, np.ones(arms, bool), 0, 1))


def true_value(world: World, look: Look) -> Array | float:
    """The rate that equal arms share. Under drift it is averaged over the reference arm's traffic."""
    if not world.drift:
        return world.rates[0]
    samples = Samples.of(look.sums)
    reference = samples.arm(samples.size.sum(axis=1).argmax(axis=1))
    weights = reference.foreseen()[0][..., 0]
    return world.rates[0] * ratio(weights @ look.seasons, weights.sum(axis=1))[:, None]


def errors(world: World, policy: Policy, runs: int, gap: float) -> Array:
    """The shares of runs that ever had a winner, an interval that missed, and any interval."""
    ever = np.zeros((3, runs), bool)
    for look in simulate(world, policy, runs, gap):
        found, truth = look.findings, true_value(world, look)
        missed = (truth < found.low) | (truth > found.high)
        ever |= [found.decided, missed.any(axis=-1), np.isfinite(found.low).any(axis=-1)]
    return ever.mean(axis=-1)


def decisions_to_win(world: World, policy: Policy, runs: int, gap: float) -> tuple[int, float]:
    """When 90% of runs have named the best arm, or else the end, and the share that has by then."""
    named = np.zeros(runs, bool)
    for look in simulate(world, policy, runs, gap):
        named |= look.findings.decided & (look.findings.leader == np.argmax(world.rates))
        if named.mean() >= 0.9:
            break
    return look.decisions, named.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2_000)
    parser.add_argument("--gap", type=float, default=0.01, help="growth between looks; 0 is every decision")
    parser.add_argument("--policy", action="append", choices=POLICIES, help="only this policy")
    parser.add_argument("--arms", action="append", choices=EQUAL_ARMS | UNEQUAL_ARMS, help="only these arms")
    options = parser.parse_args()
    policies, chosen = options.policy or POLICIES, options.arms or EQUAL_ARMS | UNEQUAL_ARMS
    met = []

    print_heading("arms", "policy", "decisions until 90% have named the winner", "target")
    for column, (arms, world) in enumerate(UNEQUAL_ARMS.items()):
        for name in policies if arms in chosen else []:
            decisions, share = decisions_to_win(world, POLICIES[name], options.runs, options.gap)
            deadline = DEADLINES[name][column] if name in DEADLINES else None
            met.append(deadline is None or decisions <= deadline)
            reached = f"{decisions:,}" if share >= 0.9 else f"only {share:.0%} by {decisions:,}"
            print_row(arms, name, reached, f"{deadline:,}" if deadline else "")

    print()
    print_heading("equal arms", "policy", "false winner", "an interval missed", "had intervals")
    for arms, world in EQUAL_ARMS.items():
        for name in policies if arms in chosen else []:
            shares = errors(world, POLICIES[name], options.runs, options.gap)
            met.append(shares[0] <= MOST_FALSE_WINNERS and shares[1] <= MOST_MISSES)
            print_row(arms, name, *(f"{share:.1%}" for share in shares))

    if not all(met):
        sys.exit(f"{met.count(False)} of {len(met)} rows missed their target")


if __name__ == "__main__":
    main()
