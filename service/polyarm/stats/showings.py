"""What each cell's decisions count for so far: pending ones and those low in a list count only in part."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polyarm.stats.arrays import Array, Flags, ratio, sum_by
from polyarm.stats.cells import Cells
from polyarm.stats.evidence import Evidence
from polyarm.stats.position_bias import attention

MATURE = 0.9  # the share of its rewards that a period must have had time for, to tell of its baseline


@dataclass(slots=True)
class Showings:
    """The axes are (..., cell)."""

    shown: Array  # the credited decisions, and the awaited ones as far as they are overdue
    attention: Array | float  # the share of a showing that the cell's position gets
    # The sums of the rewards and of their squares, over `count` showings that had full attention.
    total: Array
    squares: Array
    # Whether the period has pending decisions, and has had no time for most rewards to arrive. How many are
    # still to come is then mostly a guess, and a wrong guess would pass for a fall or a rise.
    too_young: Flags
    may_grow: Flags  # likewise, but also if its windows have closed, or a file of rewards is a little late

    @property
    def count(self) -> Array:
        return self.shown * self.attention

    @classmethod
    def of(cls, cells: Cells, plain: Evidence) -> Self:
        sums, default = cells.sums, plain.rules.default
        if default is None:
            never = np.full(sums.credits.shape, False)
            return cls(sums.credits, 1.0, sums.credit_total, sums.credit_squares, never, never)
        now, delay = plain.snapshot.now, plain.snapshot.delay
        exponential = _arrived(cells, now, delay.mean)
        arrived = np.where(now - cells.ends[cells.period] < delay.longest, exponential, 1)
        shown = sums.credits + sums.awaited * arrived
        above_default = sums.credit_total - default * sums.credits
        seen = _attention(cells, plain, shown, above_default) if cells.has_ranked_lists else 1.0
        defaults = shown * seen - sums.credits
        pending = sum_by(cells.period, sums.pending, len(cells.ends))[..., cells.period]
        return cls(
            shown=shown,
            attention=seen,
            total=sums.credit_total + default * defaults,
            squares=sums.credit_squares + default**2 * defaults,
            too_young=(pending > 0) & (arrived < MATURE),
            may_grow=exponential < MATURE,
        )


def _arrived(cells: Cells, now: Array | float, mean_delay: Array) -> Array:
    """For each cell, the chance that a reward for one of its decisions would have arrived by now.

    Delays are taken to be exponential, and a period's decisions to be spread evenly over its time.
    """
    length = np.maximum((cells.ends - cells.starts) / mean_delay, 1e-9)
    not_due: Array = np.exp(np.minimum(cells.ends - now, 0) / mean_delay) * -np.expm1(-length) / length
    return 1 - not_due[..., cells.period]


def _attention(cells: Cells, plain: Evidence, shown: Array, above_default: Array) -> Array:
    """The attention that each cell's position gets, in one experiment."""
    distance = plain.estimate - (plain.rules.default or 0.0)
    mean_square = np.vecdot(plain.count, plain.variance + distance**2)
    typical_reward = ratio(mean_square, np.vecdot(plain.count, abs(distance)))
    in_rewards = ratio(above_default, typical_reward[..., None])
    count, total = cells.grid(cells.position - 1, np.array([shown, in_rewards]))[:, 0]
    return attention(count, total)[cells.position - 1]
