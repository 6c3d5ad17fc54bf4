"""How often the interval of the report's gain ever misses the true gain.

Run as `python -m benchmarks.gain`. It plays the real engine, on a simulated clock. The true gain is what the
drawn arms are worth to their visitors, less what an even split would be.
"""

import asyncio
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.simulated import POLICIES, for_each_seed, print_heading, print_row, run_command
from polyarm.cli.parsing import parse_policy
from polyarm.clock import SECOND
from polyarm.engine import Engine
from polyarm.schemas.decisions import RewardRequest, SelectRequest
from polyarm.schemas.experiments import NewExperiment
from polyarm.simulator.realistic import ID, START, private_engine, send

ROUNDS, ROUND_SECONDS, EACH_ROUND = 20, 600, 250
RATES = np.array([0.08, 0.12, 0.16])


@dataclass(frozen=True)
class Traffic:
    delay: float = 0  # a reward's mean delay, in seconds
    in_stock: float = 1  # the chance that an arm is eligible for a visit
    swing: float = 0  # how far all rates move over time, as a share of themselves
    price: float | None = None  # an order's mean value; without one, a reward is a click
    has_context: bool = False  # if so, the arms' order is reversed for visitors on a phone


TRAFFIC = {
    "steady clicks": Traffic(),
    "clicks 20 minutes late": Traffic(delay=1200),
    "late orders, stock lists, swinging rates and a context": Traffic(
        delay=1200, in_stock=0.7, swing=0.5, price=50, has_context=True
    ),
}


class Run:
    """One experiment, with the gain that it has truly made."""

    def __init__(self, traffic: Traffic, seed: int) -> None:
        self._traffic, self._seed, self._random = traffic, seed, np.random.default_rng(seed)
        self._unsent: list[tuple[float, RewardRequest]] = []  # each with the time when it is due
        self._seconds, self._true_gain = 0, 0.0

    async def play(self, policy: str) -> list[bool]:
        """For each reading that had a gain, whether its interval held the true one."""
        reward, held = {"max": None, "default": 0} if self._traffic.price else {}, []
        async with private_engine(lambda: START + self._seconds * SECOND, self._seed) as engine:
            await engine.create_experiment(
                NewExperiment(id=ID, arms=[0, 1, 2], policy=parse_policy(policy), reward=reward)
            )
            for _ in range(ROUNDS):
                await self._serve_round(engine)
                self._seconds += ROUND_SECONDS
                await engine.scheduler.catch_up()
                gain = await engine.add_up_gains(ID, None)
                if gain.total is not None:
                    held.append(gain.low <= self._true_gain <= gain.high)
        return held

    async def _serve_round(self, engine: Engine) -> None:
        traffic, random, now = self._traffic, self._random, self._seconds
        mobile = traffic.has_context & (random.random(EACH_ROUND) < 0.4)
        rates = np.where(mobile[:, None], RATES[::-1], RATES) * (1 + traffic.swing * np.sin(now / 2000))
        stocked = random.random(rates.shape) < traffic.in_stock
        stocked[~stocked.any(axis=1)] = True
        selects = [
            SelectRequest(
                eligible=None if offer.all() else np.flatnonzero(offer).tolist(),
                context={"mobile": is_mobile} if traffic.has_context else None,
            )
            for offer, is_mobile in zip(stocked, mobile.tolist(), strict=True)
        ]
        decisions = await send(engine, selects)
        drawn = rates[np.arange(EACH_ROUND), [int(decision.arm) for decision in decisions]]
        self._true_gain += (traffic.price or 1) * (drawn - rates.mean(axis=1, where=stocked)).sum()

        for at in np.flatnonzero(random.random(EACH_ROUND) < drawn):
            value = traffic.price * random.lognormal(-0.5, 1) if traffic.price else 1
            request = RewardRequest(reward=value, decision_id=decisions[at].decision_id)
            self._unsent.append((now + random.exponential(traffic.delay), request))
        await send(engine, [request for due, request in self._unsent if due < now + ROUND_SECONDS])
        self._unsent = [(due, request) for due, request in self._unsent if due >= now + ROUND_SECONDS]


def one_run(traffic: Traffic, policy: str, seed: int) -> list[bool]:
    return asyncio.run(Run(traffic, seed).play(policy))


def gain(runs: int = 30) -> None:
    """In how many runs the interval ever missed, out of those that had one."""
    names = ["default", "med + prove"]
    print_heading("traffic", *names)
    for row, traffic in TRAFFIC.items():
        cells = []
        for name in names:
            played = for_each_seed(partial(one_run, traffic, POLICIES[name]), range(runs))
            missed = [not all(held) for held in played if held]
            cells.append(f"{sum(missed)} of {len(missed)}")
        print_row(row, *cells)


if __name__ == "__main__":
    run_command(gain)
