"""Position bias: how much attention each position of a ranked list gets, as a share of the first's."""

import numpy as np

from polyarm.stats.arrays import Array, ratio

# The weight, in rewards, of the prior belief that attention falls as 1 over the root of the position.
PRIOR_REWARDS = 5


def attention(count: Array, total: Array) -> Array:
    """Estimate each position's attention from counts and totals of rewards, with the axes (position, arm).

    A total is measured from the default reward, in units of one typical reward. Better arms are shown higher,
    so neighbouring positions are compared within each arm, by the Mantel-Haenszel ratio.
    """
    both = count[1:] + count[:-1]
    lower = ratio(total[1:] * count[:-1], both).sum(axis=-1).clip(min=0)
    upper = ratio(total[:-1] * count[1:], both).sum(axis=-1).clip(min=0)
    position = np.arange(2, len(count) + 1)
    prior_step = np.sqrt((position - 1) / position)
    steps = (lower + PRIOR_REWARDS * prior_step) / (upper + PRIOR_REWARDS)
    return np.append(1.0, steps.clip(max=1).cumprod())
