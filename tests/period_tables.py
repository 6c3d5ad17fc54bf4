"""Sums written out by hand, for tests of the report and the analysis."""

from dataclasses import astuple

import numpy as np

from polyarm.stats.cells import Cells
from polyarm.stats.contribution import Contribution
from polyarm.stats.sums import no_sums


def settled(reward, probability=0.5, count=1):
    """Decisions that all have this reward. With no probability, they were not drawn."""
    weight = 1 / probability if probability else 0
    return Contribution(0.0, reward=reward, credit=reward, draw_weight=weight, count=count)


def sums_of(*contributions):
    sums = no_sums()
    for contribution in contributions:
        sums.add(contribution, +1, default=0)
    return sums


def clicks(decisions, rate, probability=0.5, pending=0):
    """An arm's period, in which a share `rate` of the counted decisions paid 1."""
    sums = sums_of(settled(1, probability, decisions * rate), settled(0, probability, decisions * (1 - rate)))
    sums.selections, sums.pending, sums.rewards = decisions + pending, pending, decisions
    sums.awaited = pending
    return sums


def rewards(values, probability=0.5):
    return sums_of(*(settled(float(value), probability) for value in values))


def table(*periods):
    """Join periods, each a list with the sums of every arm. The arms that have any make up its offer."""
    cells = [
        (
            number,
            1 + sum(2**arm for arm, sums in enumerate(period) if sums.selections),
            1,
            arm,
            *astuple(sums),
        )
        for number, period in enumerate(periods)
        for arm, sums in enumerate(period)
    ]
    columns = np.array(cells, dtype=float).T
    times = np.arange(len(periods)) * 1.0
    return Cells(*columns[:4].astype(np.int64), columns[4:], len(periods[0]), times, times)
