"""Prepares the sampled decisions for the regression: their rewards, weights, bins and baselines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, ratio
from polyarm.stats.context.columns import Bins
from polyarm.stats.context.table import ContextTable
from polyarm.stats.context.terms import Encoder
from polyarm.stats.histories import Histories
from polyarm.stats.rules import CountingRules

MIN_ROWS = 20  # no model is fitted on fewer
MIN_WEIGHT = 1e-6  # a row with no more weight than this is left out
FURTHEST_HISTORY = 100  # in spans of the rewards; one further off would leave no precision for them
TYPICAL_VISITORS = 2_000
ROWS_PER_BLOCK = 2_000  # a block's features fit in a CPU's cache

# The baseline may step up or down after each of these shares of the rows. The steps are closer together at
# the end, to catch a sale that has just begun.
STEP_QUANTILES = np.r_[np.arange(1, 12) / 12, 1 - 1 / np.array([24, 48, 96, 192])]
STEP_POSITIONS = np.array([2, 3, 4, 6, 9, 15, 30, 60])  # and at each of these positions of a ranked list
MAX_OFFSETS = 28  # it also has an offset for each of the commonest offers
# The least prior scales of their coefficients, so that a change in the baseline is never given to an arm.
STEP_SCALE, OFFSET_SCALE = 0.1, 1.0


class Change(NamedTuple):
    """An arm's latest change point."""

    is_before: Flags  # for each row of any arm
    move: float  # of the arm's mean reward


@dataclass
class Rows:
    """The sampled decisions that a model is fitted on. Up to `contexts`, attributes have an entry for each.

    Only decisions that were drawn from at least two arms belong here.
    """

    number: Index  # the decision's number, which orders the log
    arm: Index  # the arm's number
    reward: Array  # credited and capped; the default while pending
    weight: Array  # the sampling multiplier, times the pending weight, times the half-life's decay
    probability: Array  # that the arm was drawn with
    offer: Index  # an id of the set of arms that it was drawn from
    position: Index  # in a ranked list, from 1; a select has 1
    visitor: Index  # an id that is the same for all of one visitor's decisions
    contexts: Sequence[str | None]  # JSON, or None if none was sent
    bound: float = np.inf  # a rewarded row was kept if uniform number times probability was below this
    changes: Mapping[int, Change] = field(default_factory=dict)  # by arm

    @property
    def traffic(self) -> Array:
        """Weights in proportion to the traffic. They undo the sample's favour for unlikely draws."""
        return self.weight * np.maximum(self.probability, min(self.bound, 1))


@dataclass(frozen=True)
class Design:
    """The data of the regression, with the rows sorted by arm and then by time.

    Besides the features of its context, each row has baselines: steps in time and position, and offsets for
    common offers. They move every arm's reward alike, and play no part in serving. Without them, an arm would
    be credited for the season or the audience that it happened to meet.
    """

    n_arms: int
    number: Index
    arm: Index  # the arm's index, from 0
    reward: Array  # as a share of the way from `low` to `high`
    weight: Array
    low: float
    high: float
    histories: Histories  # with their means on the same scale
    bins: Bins
    is_blank: Flags  # whether the row has no context
    baselines: Flags  # the axes (baseline, row)
    baseline_centres: Array  # their values in serving: an average time and offer, and the first position
    baseline_scales: Array
    typical: Bins  # contexts resampled to be as frequent as in the traffic, without the sample's bias

    @classmethod
    def of(
        cls,
        rows: Rows,
        table: ContextTable,
        arms: Sequence[int],
        histories: Histories,
        rules: CountingRules,
        since: int,
        max_offsets: int,
    ) -> Self | None:
        """Build the design, or return None if the rows are too few or their rewards are all the same.

        `table` holds the rows' contexts, and `arms` the numbers of the arms to fit, in ascending order.
        Rows before the number `since`, like those of other arms, tell only of the visitors.
        """
        if not (np.isfinite(rows.reward).all() and np.isfinite(rows.weight).all()):
            raise FloatingPointError("a reward or its weight is not finite")
        weighty = np.flatnonzero(rows.weight > MIN_WEIGHT)
        weighty = weighty[np.lexsort((rows.number[weighty], rows.arm[weighty]))]
        used = weighty[np.isin(rows.arm[weighty], arms) & (rows.number[weighty] >= since)]
        if len(used) < MIN_ROWS or not np.ptp(rows.reward[used]):
            return None
        # The visitors of removed arms teach nothing about the others, but they are visitors all the same.
        typical = _resample(weighty[~table.is_blank[weighty]], rows.traffic)

        arm, number, weight = np.searchsorted(arms, rows.arm[used]), rows.number[used], rows.weight[used]
        low, high = _reward_range(rows.reward[used], histories.mean[histories.weight > 0], rules)
        reward = (rows.reward[used] - low) / (high - low)

        steps = _time_steps(number, arm)
        offsets = _offsets([table.is_blank[used] * 1, rows.offer[used]], min(max_offsets, MAX_OFFSETS))
        positions = rows.position[used] >= STEP_POSITIONS[rows.position.max() >= STEP_POSITIONS, None]
        baselines = np.vstack([steps, offsets, positions])
        centres = baselines.mean(axis=1)
        centres[len(steps) + len(offsets) :] = 0
        return cls(
            n_arms=len(histories.weight),
            number=number,
            arm=arm,
            reward=reward,
            weight=weight / _design_effect(arm, weight, reward)[arm],
            low=low,
            high=high,
            histories=Histories(histories.weight, ((histories.mean - low) / (high - low)).clip(0, 1)),
            bins=table.bins.take(used, axis=1),
            is_blank=table.is_blank[used],
            baselines=baselines,
            baseline_centres=centres,
            baseline_scales=np.where(np.arange(len(baselines)) < len(steps), STEP_SCALE, OFFSET_SCALE),
            typical=table.bins.take(typical, axis=1),
        )

    def blocks(self, encoder: Encoder) -> Iterator[tuple[int, slice, Array]]:
        """Yields runs of one arm's rows: the arm, the rows, and their features and then baselines."""
        for start, end in pairwise(self._block_edges):
            rows = slice(start, end)
            baselines = self.baselines[:, rows] - self.baseline_centres[:, None]
            yield int(self.arm[start]), rows, np.vstack([encoder.encode(self.bins[:, rows]), baselines])

    def predict(self, encoder: Encoder, coefficients: Array) -> Array:
        """Each row's features times its arm's coefficients, which may leave out the baselines."""
        used = slice(coefficients.shape[1])
        return np.concatenate(
            [coefficients[arm] @ features[used] for arm, _, features in self.blocks(encoder)]
        )

    @cached_property
    def mean_baselines(self) -> Array:
        """The mean of each baseline over each arm's rows, with the axes (arm, baseline)."""
        sums = np.transpose([np.bincount(self.arm, baseline, self.n_arms) for baseline in self.baselines])
        counts = np.bincount(self.arm, minlength=self.n_arms)[:, None] * 1.0
        return ratio(sums - counts * self.baseline_centres, counts)

    @cached_property
    def _block_edges(self) -> list[int]:
        changes_of_arm = np.flatnonzero(np.diff(self.arm)) + 1
        return sorted({*range(0, len(self.arm), ROWS_PER_BLOCK), *changes_of_arm.tolist(), len(self.arm)})


def _reward_range(rewards: Array, histories: Array, rules: CountingRules) -> tuple[float, float]:
    """The experiment's range, narrowed to a standard deviation beyond the rewards that have been seen."""
    reach = FURTHEST_HISTORY * np.ptp(rewards)
    rewards = np.r_[rewards, histories.clip(rewards.min() - reach, rewards.max() + reach)]
    margin = rewards.std()
    return float(max(rewards.min() - margin, rules.low)), float(min(rewards.max() + margin, rules.max_credit))


def _design_effect(arm: Index, weight: Array, reward: Array) -> Array:
    """For each arm, the factor by which sampling has raised the variance of its sums (Kish, 1965).

    A row with a weight above 1 represents several decisions, but holds the information of only one.
    """
    squares = weight * (reward - np.average(reward, weights=weight)) ** 2
    inflated = np.bincount(arm, squares * np.maximum(weight, 1)) * 1.0
    return np.maximum(ratio(inflated, np.bincount(arm, squares) * 1.0), 1)


def _time_steps(number: Index, arm: Index) -> Flags:
    """Whether each row comes after each step.

    Where an arm joined late, the nearest step is moved to its first decision. A sale that began at that
    moment is then not credited to the arm.
    """
    edges = np.quantile(number, STEP_QUANTILES)
    is_first_of_arm = np.diff(arm, prepend=-1) > 0
    first_decisions = np.sort(number[is_first_of_arm])
    halfway_to_first_step = edges[0] / 2 + first_decisions[0] / 2
    late_joins = first_decisions[first_decisions > halfway_to_first_step]
    nearest_steps = np.abs(edges - late_joins[:, None]).argmin(axis=1)
    edges[nearest_steps] = late_joins
    after: Flags = number >= edges[:, None]
    return after


def _offsets(categories: list[Index], limit: int) -> Flags:
    """Whether each row has each of the commonest values of these variables, unless every row has it."""
    found = []
    for which, category in enumerate(categories):
        values, counts = np.unique(category, return_counts=True)
        common = (counts >= MIN_ROWS // 2) & (counts < len(category))
        found += [(count, which, value) for value, count in zip(values[common], counts[common], strict=True)]
    chosen = [categories[which] == value for _, which, value in sorted(found, reverse=True)[:limit]]
    return np.array(chosen, bool).reshape(-1, len(categories[0]))


def _resample(rows: Index, weight: Array) -> Index:
    """Draw up to `TYPICAL_VISITORS` of the rows in proportion to their weights, by stratified resampling."""
    size, cumulative_weight = min(len(rows), TYPICAL_VISITORS), weight[rows].cumsum()
    if not size:
        return rows
    points = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    chosen: Index = rows[cumulative_weight.searchsorted(points * cumulative_weight[-1])]
    return chosen
