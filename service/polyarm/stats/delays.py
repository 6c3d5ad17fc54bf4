"""How long rewards take to arrive.

What is summed is the logarithm of each delay plus a second. So neither a few rewards that come weeks late nor
a few that come at once can sway the result.
"""

import math
from typing import NamedTuple

from polyarm.stats.arrays import Array, only_if

SHORTEST_DELAY = 1e-6  # seconds; it keeps a division by the mean delay finite
# The logarithm of an exponential delay has this variance, and lies this far below that of the mean delay.
EXPONENTIAL_VARIANCE, EULER = math.pi**2 / 6, 0.5772
LONGEST_IN_DEVIATIONS = 2.5
# Rewards that are loaded from one file all have the same delay. By then, the silence of the rest must count.
LONGEST_SHORTENED = 0.9

SLOW_FACTOR = 4  # an arm is slow if its mean delay is this many times that of the other arms
WAIT_IN_MEAN_DELAYS = 5  # by then, about 99% of exponential delays are over


class Delay[V: (float, Array)](NamedTuple):
    """How long rewards take to arrive, in seconds."""

    mean: V
    longest: V  # hardly any reward takes longer than this


def delay_of[V: (float, Array)](count: V, log_total: V, log_squares: V, window: float) -> Delay[V]:
    """Estimate from the sums of `count` logarithms. With none yet, assume a twelfth of the window."""
    has_none = count == 0
    log_mean = log_total / (count + has_none) + has_none * math.log1p(window / 12)
    variance = abs(log_squares / (count + has_none) - log_mean * log_mean * (1 - has_none))
    # The shape is 0 for constant delays and 1 for exponential ones, which makes the mean right for both.
    shape = variance / EXPONENTIAL_VARIANCE
    shape -= (shape - 1) * (shape > 1)  # at most 1, for a number and an array alike
    longest = LONGEST_SHORTENED * (math.e ** (log_mean + LONGEST_IN_DEVIATIONS * variance**0.5) - 1)
    mean = math.e ** (log_mean + EULER * shape) - 1
    return Delay(abs(mean) + SHORTEST_DELAY, longest + has_none * window)


def time_for_slow_arms(count: Array, log_total: Array, log_squares: Array, window: float) -> Array:
    """How long to wait for each arm whose rewards outlast the window and come long after the others'.

    For any other arm that is 0. Where all arms are equally slow, comparing them early wrongs none of them.
    """
    sums = count, log_total, log_squares
    other_count, other_total, other_squares = (each.sum(axis=-1, keepdims=True) - each for each in sums)
    own, others = delay_of(*sums, window), delay_of(other_count, other_total, other_squares, window)
    is_slow = (
        (count > 0) & (other_count > 0) & (own.mean > SLOW_FACTOR * others.mean) & (own.longest > window)
    )
    return only_if(is_slow, WAIT_IN_MEAN_DELAYS * own.mean)
