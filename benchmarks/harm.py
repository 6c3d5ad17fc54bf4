"""How quickly and how wrongly guardrails act, and whether metrics, breakdowns and forecasts tell the truth.

Run as `python -m benchmarks.harm PART`.
"""

import asyncio
import sys
from statistics import median

import numpy as np

from benchmarks.simulated import print_heading, print_row
from polyarm.clock import SECOND
from polyarm.counting.open_period import LONGEST_GUARDED_PERIOD as PERIOD
from polyarm.results.breakdown import Question
from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.schemas.experiments import ExperimentChange, NewExperiment
from polyarm.simulator.realistic import START, private_engine
from polyarm.stats.cells import Cells
from polyarm.stats.guardrails import standing_of
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import Sums

DECISIONS, LOOK_EVERY = 100_000, 20
RATE, AMOUNT = CountingRules(), CountingRules(high=np.inf)
# Each kind of value: its rules, its limit, whether that is a max, and values whose mean is at the limit.
AT_THE_LIMIT = {
    "errors, max 2%": (RATE, 0.02, True, lambda random, n: random.random(n) < 0.02),
    "errors, max 0.1%": (RATE, 0.001, True, lambda random, n: random.random(n) < 0.001),
    "successes, min 98%": (RATE, 0.98, False, lambda random, n: random.random(n) < 0.98),
    "signups, min 5%": (RATE, 0.05, False, lambda random, n: random.random(n) < 0.05),
    "latency, max": (AMOUNT, 1, True, lambda random, n: random.lognormal(-0.5, 1, n)),
    "revenue, min": (
        AMOUNT,
        0.05,
        False,
        lambda random, n: (random.random(n) < 0.05) * random.lognormal(-0.5, 1, n),
    ),
}


def is_beyond(values, rules, limit, is_max):
    """Whether a guardrail would stop an arm that has had these values."""
    period = np.arange(len(values)) // PERIOD
    count, total, squares = (np.bincount(period, each) for each in (np.ones(len(values)), values, values**2))
    table = np.zeros((len(Sums.__slots__), len(count)))
    sums = Sums(*table)
    sums.selections[:], sums.credits[:], sums.credit_total[:], sums.credit_squares[:] = (
        count,
        count,
        total,
        squares,
    )
    index = np.arange(len(count))
    cells = Cells(index, 0 * index, 0 * index + 1, 0 * index, table, 1, index * 1.0, index * 1.0)
    return standing_of(cells, rules, limit, is_max=is_max).is_beyond[0]


def worth_a_look(values, limit, is_max):
    """The counts at which the values since some period's start are 3 standard errors beyond the limit.

    A stop takes over 4, so the other looks can be left out, which saves hours.
    """
    excess = np.append(0, (values - limit).cumsum()) * (1 if is_max else -1)
    ends, starts = (
        np.arange(LOOK_EVERY, len(values) + 1, LOOK_EVERY)[:, None],
        np.arange(0, len(values), PERIOD),
    )
    errors = (excess[ends] - excess[starts]) / (values.std() * np.sqrt(np.maximum(ends - starts, 1)))
    return ends[((errors > 3) & (ends > starts)).any(axis=1), 0]


def guardrails(runs=400):
    print_heading("an arm at the limit", f"stopped within {DECISIONS:,} decisions")
    for name, (rules, limit, is_max, draw) in AT_THE_LIMIT.items():
        stops = 0
        for seed in range(runs):
            values = draw(np.random.default_rng(seed), DECISIONS) * 1.0
            stops += any(
                is_beyond(values[:end], rules, limit, is_max) for end in worth_a_look(values, limit, is_max)
            )
        print_row(name, f"{stops} of {runs}")

    waits = []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        good = DECISIONS + random.integers(PERIOD)
        values = (random.random(good + 2000) < np.where(np.arange(good + 2000) < good, 0.01, 0.2)) * 1.0
        looks = range(LOOK_EVERY, 2000, LOOK_EVERY)
        waits.append(next(wait for wait in looks if is_beyond(values[: good + wait], RATE, 0.02, True)))
    print(f"\nFrom 1% to 20%: stopped after {median(waits):.0f} decisions, at most {max(waits)}")


class World:
    """Experiments on one real engine, whose clock moves a minute with each batch."""

    def __init__(self):
        self.minutes, self.random = 0, np.random.default_rng(0)

    def clock(self):
        return START + self.minutes * 60 * SECOND

    async def create(self, engine, id, arms, **settings):
        self.engine, self.id = engine, id
        await engine.create_experiment(
            NewExperiment(id=id, arms=list(range(arms)), reward={"window_seconds": 30}, **settings)
        )

    async def serve(self, visits, rates_by_metric):
        """Each metric's rates have the axes (visitor, arm). None is the reward. Only successes are sent."""
        decisions = await self.engine.writer.serve_many(
            [(self.id, SelectRequest(**visit)) for visit in visits]
        )
        shown = np.arange(len(visits)), [int(decision.arm) for decision in decisions]
        sent = [
            (self.id, RewardRequest(reward=1, decision_id=decisions[at].decision_id, metric=metric))
            for metric, rates in rates_by_metric.items()
            for at in np.flatnonzero(self.random.random(len(visits)) < rates[shown])
        ]
        await self.engine.writer.serve_many(sent)
        self.minutes += 1
        await self.engine.scheduler.catch_up(["close_windows", "analyse", "purge"])


async def intervals(runs=30, batches=25, size=200):
    """The arms differ in their reward and not in the metric, which a sale and a stock list both raise.

    The values are for the visitors of the busiest arm: all of them, or for arm 0 those with the full list.
    """
    world, missed = World(), 0
    async with private_engine(world.clock, 0) as engine:
        for run in range(runs):
            await world.create(engine, str(run), 3, policy={"name": "med", "prove": True}, metrics={"m": {}})
            sale, pin, compared, has_missed = *world.random.integers(2, batches - 5, 2), [], False
            for batch in range(batches):
                if batch in (pin, pin + 3):
                    await engine.change_experiment(
                        world.id, ExperimentChange(pinned_arm="2" if batch == pin else None)
                    )
                is_short = world.random.random(size) < 0.3
                rate = (0.15 + 0.15 * is_short) * (2 if sale <= batch < sale + 4 else 1)
                visits = [{"eligible": ["1", "2"] if each else None} for each in is_short]
                await world.serve(
                    visits, {None: np.tile([0.3, 0.25, 0.2], (size, 1)), "m": np.tile(rate[:, None], 3)}
                )
                if not pin <= batch < pin + 3:
                    compared.append([rate.mean(), rate[~is_short].mean()])
                arms = (await engine.read_report(world.id)).metrics["m"].arms
                known = [arm for arm in arms if arm.low is not None]
                truths = np.mean(compared, axis=0)
                has_missed |= not any(all(arm.low <= truth <= arm.high for arm in known) for truth in truths)
            missed += has_missed
            await engine.delete_experiment(world.id)
    print(f"A metric's intervals ever missed in {missed} of {runs} runs")


async def breakdowns(runs=100, batches=5, size=1000):
    world, false = World(), 0
    async with private_engine(world.clock, 0) as engine:
        for run in range(runs):
            arms, has_winner = 2 + run % 2, False
            await world.create(engine, str(run), arms, policy={"name": "epsilon_greedy", "epsilon": 0.5})
            rate_of_group = world.random.uniform(0.1, 0.5, 10)
            for _ in range(batches):
                groups = world.random.integers(10, size=size)
                visits = [{"context": {"group": f"g{group}"}} for group in groups]
                await world.serve(visits, {None: np.tile(rate_of_group[groups, None], arms)})
                found = await engine.read_breakdown(world.id, Question("group", None, None, None))
                has_winner |= any(group.winner for group in found.groups)
            false += has_winner
            await engine.delete_experiment(world.id)
    print(f"A breakdown of equal arms into 10 groups ever had a winner in {false} of {runs} runs")


async def forecasts(runs=21, longest=100_000):
    """A forecast is the decisions so far and `decisions_needed`, at a tenth of the median run."""
    print_heading(
        "policy", "rates", "median decisions", "median forecast", "runs with one", "of those, within 2x"
    )
    policies = {
        "epsilon_greedy": {},
        "race": {},
        "med": {"prove": True},
        "thompson": {"min_probability": 0.05},
    }
    world = World()
    async with private_engine(world.clock, 0) as engine:
        for rates in [0.3, 0.24], [0.3, 0.23, 0.15]:
            for name, fields in policies.items():
                histories = []
                for _ in range(runs):
                    await world.create(engine, "one", len(rates), policy={"name": name} | fields)
                    histories.append(await _until_verdict(world, rates, longest))
                    await engine.delete_experiment(world.id)
                truth = median(history[-1][0] for history in histories)
                at_a_tenth = [
                    next((each for each in history if each[0] >= truth / 10), (0, None))
                    for history in histories
                ]
                told = [made + needed for made, needed in at_a_tenth if needed is not None]
                close = sum(truth / 2 <= forecast <= 2 * truth for forecast in told)
                print_row(
                    name,
                    str(rates),
                    f"{truth:,}",
                    f"{median(told or [0]):,.0f}",
                    f"{len(told)} of {runs}",
                    str(close),
                )


async def _until_verdict(world, rates, longest):
    """The decisions so far and those still needed, after each batch."""
    history, made = [], 0
    while made < longest:
        size = max(100, made // 8)
        await world.serve([{}] * size, {None: np.tile(rates, (size, 1))})
        report = await world.engine.read_report(world.id)
        history.append((made := made + size, report.decisions_needed))
        if report.winner:
            break
    return history


PARTS = {"guardrails": guardrails, "intervals": intervals, "breakdowns": breakdowns, "forecasts": forecasts}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        if waiting := PARTS[name]():
            asyncio.run(waiting)
