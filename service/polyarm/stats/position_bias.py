"""How much attention each position of a ranked list gets, as a share of the first's."""

import numpy as np

from polyarm.stats.arrays import Array, ratio

PRIOR_REWARDS = 5  # in favour of attention that falls as 1 over the root of the position


def attention(count: Array, total: Array) -> Array:
    """From the rewards by (position, arm), with each total measured from the default in units of one reward.

    Neighbouring positions are compared within each arm, as the better arms are shown higher.
    """
    both = count[1:] + count[:-1]
    lower = ratio(total[1:] * count[:-1], both).sum(axis=-1).clip(min=0)
    upper = ratio(total[:-1] * count[1:], both).sum(axis=-1).clip(min=0)
    position = np.arange(2, len(count) + 1)
    steps = (lower + PRIOR_REWARDS * np.sqrt((position - 1) / position)) / (upper + PRIOR_REWARDS)
    return np.append(1.0, steps.clip(max=1).cumprod())
