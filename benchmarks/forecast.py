"""How close the report's `decisions_needed` comes to the decisions that a verdict really takes.

Run as `python -m benchmarks.forecast`. It plays the real engine, on a simulated clock.
"""

import asyncio
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.simulated import POLICIES, for_each_seed, print_heading, print_row, run_command
from polyarm.cli.parsing import parse_policy
from polyarm.clock import SECOND
from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.schemas.experiments import NewExperiment
from polyarm.simulator.realistic import ID, START, private_engine, send

RATES = np.array([0.3, 0.23, 0.15])
MOST_DECISIONS = 100_000


class Reading(NamedTuple):
    made: int  # the decisions so far
    needed: int | None  # how many more the report expects to need


async def until_a_verdict(policy: str, seed: int) -> list[Reading]:
    """Serve a batch each minute, and read the report after each, until it names a winner."""
    random, readings, made, now = np.random.default_rng(seed), [], 0, START
    async with private_engine(lambda: now, seed) as engine:
        arms, reward = list(range(len(RATES))), {"window_seconds": 30}
        await engine.create_experiment(
            NewExperiment(id=ID, arms=arms, policy=parse_policy(policy), reward=reward)
        )
        while made < MOST_DECISIONS:
            decisions = await send(engine, [SelectRequest()] * max(100, made // 8))
            clicked = [each for each in decisions if random.random() < RATES[int(each.arm)]]
            await send(engine, [RewardRequest(reward=1, decision_id=each.decision_id) for each in clicked])
            made += len(decisions)
            now += 60 * SECOND
            await engine.scheduler.catch_up(["close_windows", "analyse"])
            report = await engine.read_report(ID)
            readings.append(Reading(made, report.decisions_needed))
            if report.winner:
                break
    return readings


def one_run(policy: str, seed: int) -> list[Reading]:
    return asyncio.run(until_a_verdict(policy, seed))


def forecast(runs: int = 21) -> None:
    """The median decisions to a verdict, beside the forecasts made after a tenth of them."""
    print_heading("policy", "median decisions", "median forecast", "runs within a factor of 2")
    for name in "default", "med + prove", "race":
        played = for_each_seed(partial(one_run, POLICIES[name]), range(runs))
        truth = median(readings[-1].made for readings in played)
        early = [next((each for each in readings if each.made >= truth / 10), None) for readings in played]
        forecasts = [each.made + each.needed for each in early if each and each.needed is not None]
        close = sum(truth / 2 <= each <= 2 * truth for each in forecasts)
        typical = f"{median(forecasts):,.0f}" if forecasts else "none"
        print_row(name, f"{truth:,.0f}", typical, f"{close} of {runs}")


if __name__ == "__main__":
    run_command(forecast)
