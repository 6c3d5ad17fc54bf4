"""Prepares the sampled decisions for the regression: their rewards, weights and baseline features."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, ratio
from polyarm.stats.context.features import Encoder
from polyarm.stats.context.regression import CrossProducts
from polyarm.stats.context.table import ContextTable
from polyarm.stats.position_bias import attention
from polyarm.stats.rules import CountingRules

MIN_ROWS = 20  # no model is fitted on fewer
MIN_WEIGHT = 1e-6  # a row with no more weight than this is left out
MIN_ATTENTION = 1e-6  # rewards are divided by their position's attention, so it must not be 0
TYPICAL_ROWS = 4096  # the most rows in `Design.typical`
RECENT_QUANTILE = 0.9  # the busiest arm is judged on the rows after this share of the sample

# Rows are encoded in blocks of about this many values (features times rows), which fit in a CPU's cache.
VALUES_PER_BLOCK = 150_000
MIN_ROWS_PER_BLOCK = 200

# The baseline may step up or down after each of these shares of the rows. The steps are closer together at
# the end, to catch a sale that has just begun.
STEP_QUANTILES = np.r_[np.arange(1, 12) / 12, 1 - 1 / np.array([24, 48, 96, 192])]
# The baseline has an offset for each of the commonest offers, if it has enough rows.
MAX_OFFSETS = 28
MIN_ROWS_PER_OFFSET = 10

# Each arm that has rows in a block, and which of the block's rows they are.
type ArmSlices = list[tuple[int, slice]]


@dataclass
class Rows:
    """The sampled decisions that a model is fitted on. Each attribute but `bound` has an entry for each.

    Only decisions that were drawn from at least two arms belong here.
    """

    number: Index  # the decision's number, which orders the log
    arm: Index  # the arm's number
    reward: Array  # credited and capped; the default while pending
    weight: Array  # the sampling multiplier, times the pending weight, times the half-life's decay
    probability: Array  # that the arm was drawn with
    offer: Index  # an id of the set of arms that it was drawn from
    position: Index  # in a ranked list, from 1; a select has 1
    contexts: Sequence[str | None]  # JSON, or None if none was sent
    bound: float = np.inf  # the second value of `Cutoffs.bound`, which tells how likely a row was to be kept


@dataclass(frozen=True)
class Design:
    """The data of the regression, with the rows sorted by arm and then by time.

    Besides the features of its context, each row has baseline features: steps in time, and offsets for
    common offers and the like. They move every arm's reward alike, and play no part in serving. Without
    them, an arm would be credited for the season or the audience that it happened to meet.
    """

    table: ContextTable
    n_arms: int
    arm: Index  # the arm's index, from 0
    reward: Array  # standardised to mean 0 and variance 1
    weight: Array
    reward_mean: float  # before standardising
    reward_deviation: float
    steps: Flags  # whether a row comes after a step, with the axes (step, row)
    offsets: Flags  # whether an offset applies to a row, with the axes (offset, row)
    typical: ContextTable  # contexts resampled to be as frequent as in the traffic, without the sample's bias
    busiest_arm: int  # the arm that was drawn most in the newest rows

    @classmethod
    def of(
        cls, rows: Rows, table: ContextTable, arms: Sequence[int], rules: CountingRules, max_baselines: int
    ) -> Self | None:
        """Build the design, or return None if the rows are too few or their rewards are all the same.

        `table` holds the rows' contexts, and `arms` the numbers of the arms to fit, in ascending order.
        """
        if not (np.isfinite(rows.reward).all() and np.isfinite(rows.weight).all()):
            raise FloatingPointError("a reward or its weight is not finite")
        weighty = np.flatnonzero(rows.weight > MIN_WEIGHT)
        weighty = weighty[np.lexsort((rows.number[weighty], rows.arm[weighty]))]
        used = weighty[np.isin(rows.arm[weighty], arms)]
        if len(used) < MIN_ROWS or not np.ptp(rows.reward[used]):
            return None
        # The sample favours unlikely draws. This weight undoes that, so it is in proportion to the traffic.
        traffic_weight = rows.weight * np.maximum(rows.probability, min(rows.bound, 1))
        # The visitors of removed arms teach nothing about the others, but they are visitors all the same.
        typical = table.take(_resample(weighty[~table.blank[weighty]], traffic_weight))

        table, arm = table.take(used), np.searchsorted(arms, rows.arm[used])
        number, position = rows.number[used], rows.position[used]
        reward, weight = rows.reward[used], rows.weight[used]

        categories = [rows.offer[used], table.blank.astype(np.int64)]
        if rules.default is None:  # there is no default to scale rewards from, so positions get offsets
            categories.append(position)
        elif position.max() > 1:
            reward, weight = _correct_position_bias(arm, position, reward, weight, rules.default)

        mean = float(np.average(reward, weights=weight))
        deviation = float(np.sqrt(np.average((reward - mean) ** 2, weights=weight)))
        if not deviation:
            return None
        standardised = (reward - mean) / deviation

        has_room_for_all_steps = max_baselines >= 2 * len(STEP_QUANTILES)
        steps = _time_steps(number, arm, STEP_QUANTILES if has_room_for_all_steps else STEP_QUANTILES[::2])
        offsets = _offsets(categories, min(max_baselines - len(steps), MAX_OFFSETS))

        is_recent = number >= np.quantile(number, RECENT_QUANTILE)
        return cls(
            table=table,
            n_arms=len(arms),
            arm=arm,
            reward=standardised,
            weight=weight / _design_effect(arm, weight, standardised)[arm],
            reward_mean=mean,
            reward_deviation=deviation,
            steps=steps,
            offsets=offsets,
            typical=typical,
            busiest_arm=int(np.bincount(arm, traffic_weight[used] * is_recent).argmax()),
        )

    def blocks(self, values_per_row: int) -> Iterator[tuple[slice, ContextTable, ArmSlices]]:
        """Split the rows into blocks. Yields each block's rows, their contexts, and each arm's part."""
        size = max(VALUES_PER_BLOCK // values_per_row, MIN_ROWS_PER_BLOCK)
        for first in range(0, len(self.arm), size):
            rows = slice(first, first + size)
            arm = self.arm[rows]
            changes_of_arm = np.flatnonzero(arm[1:] != arm[:-1]) + 1
            edges = [0, *changes_of_arm.tolist(), len(arm)]
            arm_slices = [(int(arm[start]), slice(start, end)) for start, end in pairwise(edges)]
            yield rows, self.table.take(rows), arm_slices

    def feature_blocks(self, encoder: Encoder) -> Iterator[tuple[slice, Array, ArmSlices]]:
        """Like `blocks`, but with features in place of contexts: the encoder's, and then the baselines."""
        baselines = np.vstack([self.steps, self.offsets])
        centres = (baselines.sum(axis=1) / len(self.arm))[:, None]
        for rows, table, arm_slices in self.blocks(1 + len(encoder.terms) + len(baselines)):
            yield rows, np.vstack([encoder.encode_table(table), baselines[:, rows] - centres]), arm_slices

    def cross_products(self, encoder: Encoder) -> CrossProducts:
        """Sum up the rows by arm. The regression needs nothing else of them."""
        n_features = 1 + len(encoder.terms) + len(self.steps) + len(self.offsets)
        xx = np.zeros((self.n_arms, n_features, n_features))
        xy, xxyy = np.zeros((2, self.n_arms, n_features))
        for rows, features, arm_slices in self.feature_blocks(encoder):
            root_weight, reward = np.sqrt(self.weight[rows]), self.reward[rows]
            features *= root_weight
            for arm, part in arm_slices:
                x, y = features[:, part], reward[part]
                xx[arm] += x @ x.T
                xy[arm] += x @ (root_weight[part] * y)
                xxyy[arm] += (x * x) @ (y * y)
        return CrossProducts(xx, xy, sum_by_index(self.arm, self.weight * self.reward**2, self.n_arms), xxyy)


def sum_by_index(index: Index, values: Array, length: int = 0) -> Array:
    """Add up the values that have each index. This is `np.bincount`, typed as giving floats."""
    return np.bincount(index, values, length) * 1.0


def _correct_position_bias(
    arm: Index, position: Index, reward: Array, weight: Array, default: float
) -> tuple[Array, Array]:
    """Convert the rewards and weights of ranked decisions to what they would be in the first position.

    A position that gets half the attention counts as half a view, with twice the gain over the default.
    """
    gain = reward - default
    total_gain = weight @ gain
    typical_gain = (weight @ gain**2) / total_gain if total_gain else np.inf  # 1 for clicks
    shape = (int(position.max()), int(arm.max()) + 1)
    position_and_arm = np.ravel_multi_index((position - 1, arm), shape)
    views = sum_by_index(position_and_arm, weight, math.prod(shape)).reshape(shape)
    gains = sum_by_index(position_and_arm, weight * gain, math.prod(shape)).reshape(shape)
    seen = np.maximum(attention(views, gains / typical_gain), MIN_ATTENTION)[position - 1]
    return default + gain / seen, weight * seen


def _design_effect(arm: Index, weight: Array, reward: Array) -> Array:
    """For each arm, the factor by which sampling has raised the variance of its sums (Kish, 1965).

    A row with a weight above 1 represents several decisions, but holds the information of only one.
    """
    squares = weight * reward**2
    inflated = sum_by_index(arm, squares * np.maximum(weight, 1))
    return np.maximum(ratio(inflated, sum_by_index(arm, squares)), 1)


def _time_steps(number: Index, arm: Index, quantiles: Array) -> Flags:
    """Baseline features for time: whether each row comes after each step.

    Where an arm joined late, the nearest step is moved to its first decision. A sale that began at that
    moment is then not credited to the arm.
    """
    edges = np.quantile(number, quantiles)
    is_first_of_arm = np.diff(arm, prepend=-1) > 0
    first_decisions = np.sort(number[is_first_of_arm])
    halfway_to_first_step = edges[0] / 2 + first_decisions[0] / 2
    late_joins = first_decisions[first_decisions > halfway_to_first_step]
    nearest_steps = np.abs(edges - late_joins[:, None]).argmin(axis=1)
    edges[nearest_steps] = late_joins
    after: Flags = number >= edges[:, None]
    return after


def _offsets(categories: list[Index], limit: int) -> Flags:
    """Baseline features for categorical variables: whether each row has each of their commonest values.

    A value that every row has is left out, since the intercept covers it.
    """
    found = []
    for which, category in enumerate(categories):
        values, counts = np.unique(category, return_counts=True)
        common = (counts >= MIN_ROWS_PER_OFFSET) & (counts < len(category))
        found += [(count, which, value) for value, count in zip(values[common], counts[common], strict=True)]
    chosen = [categories[which] == value for _, which, value in sorted(found, reverse=True)[:limit]]
    return np.array(chosen, bool).reshape(-1, len(categories[0]))


def _resample(rows: Index, weight: Array) -> Index:
    """Draw up to `TYPICAL_ROWS` of the rows in proportion to their weights, by stratified resampling."""
    size, cumulative_weight = min(len(rows), TYPICAL_ROWS), weight[rows].cumsum()
    if not size:
        return rows
    points = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    chosen: Index = rows[cumulative_weight.searchsorted(points * cumulative_weight[-1])]
    return chosen
