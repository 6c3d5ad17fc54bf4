"""Period sums written out by hand, for tests of the report."""

from dataclasses import astuple

import numpy as np

from polyarm.bandits.periods import PeriodSums


def clicks(decisions, rate, probability=0.5, pending=0):
    """An arm's period, in which a share `rate` of the counted decisions paid 1. No probability: not drawn."""
    sums = PeriodSums(selections=decisions + pending, pending=pending)
    for reward, share in ((1, rate), (0, 1 - rate)):
        sums.add_reward(reward, 1 / probability if probability else 0, decisions * share)
    return sums


def rewards(values, probability=0.5):
    sums = PeriodSums(selections=len(values))
    for value in values:
        sums.add_reward(float(value), 1 / probability)
    return sums


def table(*periods):
    """Join periods, each a list with the sums of every arm."""
    cells = np.array([[astuple(arm) for arm in period] for period in periods], dtype=float)
    return PeriodSums(*np.moveaxis(cells, -1, 0))
