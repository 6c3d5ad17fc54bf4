"""Period sums written out by hand, for tests of the report and the analysis."""

from dataclasses import astuple

import numpy as np

from polyarm.stats.cells import Cells
from polyarm.stats.sums import PeriodSums


def no_sums():
    return PeriodSums(0, 0, 0, 0.0, 0, 0.0, 0.0, 0.0, 0.0, 0.0)


def clicks(decisions, rate, probability=0.5, pending=0):
    """An arm's period, in which a share `rate` of the counted decisions paid 1. No probability: not drawn."""
    sums = no_sums()
    sums.selections, sums.pending, sums.n, sums.total = (
        decisions + pending,
        pending,
        decisions,
        decisions * rate,
    )
    for reward, share in ((1, rate), (0, 1 - rate)):
        sums.add_credit(reward, 1 / probability if probability else 0, decisions * share)
    return sums


def rewards(values, probability=0.5):
    sums = no_sums()
    sums.selections, sums.n, sums.total = len(values), len(values), sum(values)
    for value in values:
        sums.add_credit(float(value), 1 / probability)
    return sums


def table(*periods):
    """Join periods, each a list with the sums of every arm. The arms with any make up its set of choices."""
    cells = [
        (number, 1 + sum(2**arm for arm, sums in enumerate(period) if sums.selections), arm, *astuple(sums))
        for number, period in enumerate(periods)
        for arm, sums in enumerate(period)
    ]
    columns = np.array(cells, dtype=float).T
    return Cells(*columns[:3].astype(np.int64), columns[3:], len(periods[0]), np.arange(len(periods)) * 1.0)
