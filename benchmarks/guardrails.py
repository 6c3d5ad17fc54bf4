"""How quickly a guardrail stops a harmful arm, and how often it stops one that is just at its limit.

Run as `python -m benchmarks.guardrails`.
"""

from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks.simulated import print_heading, print_row, run_command
from polyarm.counting.open_period import LONGEST_GUARDED_PERIOD as PERIOD
from polyarm.stats.arrays import Array, Flags, Index
from polyarm.stats.cells import Cells
from polyarm.stats.guardrails import standing_of
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import Sums

DECISIONS, LOOK_EVERY = 100_000, 20
RATE, AMOUNT = CountingRules(), CountingRules(high=np.inf)


class Guardrail(NamedTuple):
    rules: CountingRules
    limit: float
    is_max: bool
    draw: Callable[[Generator, int], Array | Flags]  # so many values, whose mean is exactly at the limit


def revenue(random: Generator, count: int) -> Array:
    return (random.random(count) < 0.05) * random.lognormal(-0.5, 1, count)


AT_THE_LIMIT = {
    "errors, max 2%": Guardrail(RATE, 0.02, True, lambda random, n: random.random(n) < 0.02),
    "errors, max 0.1%": Guardrail(RATE, 0.001, True, lambda random, n: random.random(n) < 0.001),
    "successes, min 98%": Guardrail(RATE, 0.98, False, lambda random, n: random.random(n) < 0.98),
    "sign-ups, min 5%": Guardrail(RATE, 0.05, False, lambda random, n: random.random(n) < 0.05),
    "latency, max": Guardrail(AMOUNT, 1, True, lambda random, n: random.lognormal(-0.5, 1, n)),
    "revenue, min": Guardrail(AMOUNT, 0.05, False, revenue),
}


def is_beyond(values: Array, rules: CountingRules, limit: float, is_max: bool) -> bool:
    """Whether a guardrail would stop an arm that has had these values."""
    period = np.arange(len(values)) // PERIOD
    index = np.arange(period[-1] + 1)
    table = np.zeros((len(Sums.__slots__), len(index)))
    sums = Sums(*table)
    sums.selections[:] = sums.credits[:] = np.bincount(period)
    sums.credit_total[:] = np.bincount(period, values)
    sums.credit_squares[:] = np.bincount(period, values**2)
    cells = Cells(index, 0 * index, 0 * index + 1, 0 * index, table, 1, index * 1.0, index * 1.0)
    return bool(standing_of(cells, rules, limit, is_max=is_max).is_beyond[0])


def worth_a_look(values: Array, limit: float, is_max: bool) -> Index:
    """The counts at which the values since some period's start are 3 standard errors beyond the limit.

    A stop takes over 4, so the other looks can be left out, which saves hours.
    """
    excess = np.append(0, (values - limit).cumsum()) * (1 if is_max else -1)
    ends = np.arange(LOOK_EVERY, len(values) + 1, LOOK_EVERY)[:, None]
    starts = np.arange(0, len(values), PERIOD)
    errors = (excess[ends] - excess[starts]) / (values.std() * np.sqrt(np.maximum(ends - starts, 1)))
    return ends[((errors > 3) & (ends > starts)).any(axis=1), 0]


def is_wrongly_stopped(guardrail: Guardrail, seed: int) -> bool:
    rules, limit, is_max, draw = guardrail
    values = draw(np.random.default_rng(seed), DECISIONS) * 1.0
    return any(is_beyond(values[:end], rules, limit, is_max) for end in worth_a_look(values, limit, is_max))


def decisions_until_stopped(seed: int, longest: int = 2_000) -> int:
    """How long an arm lasts under a limit of 2%, once its errors have gone from 1% to 20%."""
    random = np.random.default_rng(seed)
    healthy = DECISIONS + random.integers(PERIOD)
    values = (random.random(healthy + longest) < np.repeat([0.01, 0.2], [healthy, longest])) * 1.0
    waits = range(LOOK_EVERY, longest, LOOK_EVERY)
    return next(wait for wait in waits if is_beyond(values[: healthy + wait], RATE, 0.02, is_max=True))


def guardrails(runs: int = 400) -> None:
    """The decisions until a harmful arm is stopped, and the runs in which an arm at its limit is."""
    waits = [decisions_until_stopped(seed) for seed in range(runs)]
    print(f"From 1% to 20%: stopped after a median of {median(waits):.0f} decisions, at most {max(waits)}\n")
    print_heading("guardrail", *AT_THE_LIMIT)
    stops = [sum(is_wrongly_stopped(each, seed) for seed in range(runs)) for each in AT_THE_LIMIT.values()]
    print_row(f"stopped, of {runs} runs", *stops)


if __name__ == "__main__":
    run_command(guardrails)
