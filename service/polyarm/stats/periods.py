"""How long periods are, and how they are joined into longer stretches."""

import numpy as np

from polyarm.stats.arrays import Array, Index, group_numbers


def period_length(active_arms: int, earlier_decisions: int) -> int:
    """How many decisions a period holds. Periods lengthen, so their number grows as a logarithm."""
    return max(10 * active_arms, earlier_decisions // 10)


def length_after_alarm(active_arms: int, decisions_since: int) -> int:
    """After an alarm, periods start short again, so that the time before and after it can be told apart."""
    return max(10 * active_arms, 50, decisions_since // 4)


def stretches(sizes: Array, most: int) -> Index:
    """Join neighbouring periods of these sizes into at most `most` stretches, and return each period's.

    Stretches are short at the start, when traffic moves quickly between the arms, and at the end, which says
    how things stand now.
    """
    if len(sizes) <= most:
        return np.arange(len(sizes))
    before = sizes.cumsum() - sizes
    after = sizes.sum() - before
    shortest = np.median(sizes) * most / 8 + 1
    log_odds = np.log((shortest + before) / (shortest + after))
    evenly_spaced = np.interp(log_odds, log_odds[[0, -1]], [0, most - 1])
    return group_numbers(evenly_spaced.round().astype(np.int64))
