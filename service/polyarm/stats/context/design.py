"""The sampled decisions, as the regression sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from polyarm.stats.arm_stats import Rules
from polyarm.stats.arrays import Array, Flags, Index, ratio
from polyarm.stats.context.features import Encoder
from polyarm.stats.context.regression import Sums
from polyarm.stats.context.table import Table
from polyarm.stats.position_bias import attention

FEWEST_ROWS = 20
LEAST_WEIGHT = 1e-6
CELLS_AT_ONCE = 150_000  # lines times rows, which fit in a processor's cache
TYPICAL_ROWS = 4096
# The level may step after these shares of the rows. They are closer at the end, where a sale has just begun.
STEPS = np.r_[np.arange(1, 12) / 12, 1 - 1 / np.array([24, 48, 96, 192])]
MOST_OFFSETS, ROWS_PER_OFFSET = 28, 10


@dataclass
class Rows:
    """An entry for each sampled decision that was drawn among at least two arms."""

    number: Index
    arm: Index  # arm numbers
    reward: Array  # credited and capped; the default while pending
    weight: Array  # the sampling multiplier, times the pending weight, times the half-life's decay
    probability: Array
    offer: Index  # an id of the set of arms that it was drawn from
    position: Index  # 1, unless it was ranked lower
    contexts: Sequence[str | None]  # JSON, or None if none was sent
    bound: float = np.inf  # the second of the sample's `Cutoffs.bound`, to tell how common each visitor is


@dataclass(frozen=True)
class Design:
    """Rows in the order of their arms, which count from 0, and rewards with mean 0 and variance 1.

    Levels are what all arms share and no visitor is served by: steps in time, and an offset for each common
    offer. Without them an arm would be credited for the season or the audience that it happened to meet.
    """

    table: Table
    arms: int
    arm: Index
    reward: Array
    weight: Array
    mean: float
    deviation: float
    steps: Flags  # the axes (level, row)
    offsets: Flags
    typical: Table  # visitors as they come, without the sample's leanings
    busiest: int  # the arm that was drawn most of late

    @classmethod
    def of(cls, rows: Rows, table: Table, arms: Sequence[int], rules: Rules, levels: int) -> Self | None:
        """`arms` are sorted. There is no design while the rows are few or their rewards all the same."""
        if not (np.isfinite(rows.reward).all() and np.isfinite(rows.weight).all()):
            raise FloatingPointError("a reward or its weight is not finite")
        used = np.flatnonzero((rows.weight > LEAST_WEIGHT) & np.isin(rows.arm, arms))
        used = used[np.lexsort((rows.number[used], rows.arm[used]))]
        if len(used) < FEWEST_ROWS or not np.ptp(rows.reward[used]):
            return None
        arm, table, position = np.searchsorted(arms, rows.arm[used]), table.take(used), rows.position[used]
        reward, weight = rows.reward[used], rows.weight[used]
        kinds = [rows.offer[used], table.blank.astype(np.int64)]
        if rules.default is None:
            kinds.append(position)
        elif position.max() > 1:
            reward, weight = _as_if_first(arm, position, reward, weight, rules.default)

        mean = float(np.average(reward, weights=weight))
        deviation = float(np.sqrt(np.average((reward - mean) ** 2, weights=weight)))
        if not deviation:
            return None
        number, visitors = rows.number[used], weight * np.maximum(rows.probability[used], min(rows.bound, 1))
        steps = _steps(number, arm, STEPS[:: 1 if levels >= 2 * len(STEPS) else 2])
        offsets = _offsets(kinds, min(levels - len(steps), MOST_OFFSETS))
        busiest = int(np.bincount(arm, visitors * (number >= np.quantile(number, 0.9))).argmax())
        typical = table.take(_resample(np.flatnonzero(~table.blank), visitors))
        standard = (reward - mean) / deviation
        weight = weight / _sampling_noise(arm, weight, standard)[arm]
        return cls(table, len(arms), arm, standard, weight, mean, deviation, steps, offsets, typical, busiest)

    def blocks(self, lines: int) -> Iterator[tuple[slice, Table, list[tuple[int, slice]]]]:
        """Some rows at a time, with each arm that they hold and its part of them."""
        size = max(CELLS_AT_ONCE // lines, 200)
        for start in range(0, len(self.arm), size):
            rows = slice(start, start + size)
            arm = self.arm[rows]
            edges = [0, *(np.flatnonzero(arm[1:] != arm[:-1]) + 1).tolist(), len(arm)]
            yield rows, self.table.take(rows), [(int(arm[a]), slice(a, b)) for a, b in pairwise(edges)]

    def lines(self, encoder: Encoder) -> Iterator[tuple[slice, Array, list[tuple[int, slice]]]]:
        """The blocks, as the encoder's lines followed by the levels."""
        levels = np.vstack([self.steps, self.offsets])
        usual = (levels.sum(axis=1) / len(self.arm))[:, None]
        for rows, table, parts in self.blocks(1 + len(encoder.terms) + len(levels)):
            yield rows, np.vstack([encoder.encode_table(table), levels[:, rows] - usual]), parts

    def sums(self, encoder: Encoder) -> Sums:
        size = 1 + len(encoder.terms) + len(self.steps) + len(self.offsets)
        xx, (xy, xxyy) = np.zeros((self.arms, size, size)), np.zeros((2, self.arms, size))
        for rows, lines, parts in self.lines(encoder):
            root, reward = np.sqrt(self.weight[rows]), self.reward[rows]
            lines *= root
            for arm, part in parts:
                x, y = lines[:, part], reward[part]
                xx[arm] += x @ x.T
                xy[arm] += x @ (root[part] * y)
                xxyy[arm] += (x * x) @ (y * y)
        return Sums(xx, xy, np.bincount(self.arm, self.weight * self.reward**2, self.arms) * 1.0, xxyy)


def _as_if_first(
    arm: Index, position: Index, reward: Array, weight: Array, default: float
) -> tuple[Array, Array]:
    """A lower position counts as part of a view, with a reward that is so much the larger."""
    gain, shape = reward - default, (position.max(), arm.max() + 1)
    unit = (weight @ gain**2) / (weight @ gain) if weight @ gain else np.inf
    cell = np.ravel_multi_index((position - 1, arm), shape)
    count, total = (
        np.bincount(cell, w, np.prod(shape)).reshape(shape) * 1.0 for w in (weight, weight * gain)
    )
    seen = np.maximum(attention(count, total / unit), LEAST_WEIGHT)[position - 1]
    return default + gain / seen, weight * seen


def _sampling_noise(arm: Index, weight: Array, reward: Array) -> Array:
    """For each arm, how many times noisier its sums are because some rows stand for several."""
    squares = weight * reward**2
    inflated = np.bincount(arm, squares * np.maximum(weight, 1)) * 1.0
    return np.maximum(ratio(inflated, np.bincount(arm, squares) * 1.0), 1)


def _steps(number: Index, arm: Index, shares: Array) -> Flags:
    """Which rows come after each step. Where an arm has joined, the nearest step is moved to that moment."""
    edges, firsts = np.quantile(number, shares), np.sort(number[np.diff(arm, prepend=-1) > 0])
    joined = firsts[firsts > edges[0] / 2 + firsts[0] / 2]
    edges[np.abs(edges - joined[:, None]).argmin(axis=1)] = joined
    after: Flags = number >= edges[:, None]
    return after


def _offsets(kinds: list[Index], most: int) -> Flags:
    """Which rows have each of the commonest values, leaving out those that all have."""
    found = []
    for which, kind in enumerate(kinds):
        values, counts = np.unique(kind, return_counts=True)
        common = (counts >= ROWS_PER_OFFSET) & (counts < len(kind))
        found += [(count, which, value) for value, count in zip(values[common], counts[common], strict=True)]
    chosen = [kinds[which] == value for _, which, value in sorted(found, reverse=True)[:most]]
    return np.array(chosen, bool).reshape(-1, len(kinds[0]))


def _resample(rows: Index, weight: Array) -> Index:
    """Some of the rows, each as often as its weight calls for."""
    size, ends = min(len(rows), TYPICAL_ROWS), weight[rows].cumsum()
    if not size:
        return rows
    points = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    chosen: Index = rows[ends.searchsorted(points * ends[-1])]
    return chosen
