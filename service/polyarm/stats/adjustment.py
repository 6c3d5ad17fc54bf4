"""From an experiment's cells to its drift adjustment. The regression itself is in drift.py."""

from dataclasses import replace

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, group_numbers, only_if, ratio, sum_by
from polyarm.stats.cells import GRID_ENTRIES, Cells
from polyarm.stats.drift import DriftAdjustment, adjust
from polyarm.stats.evidence import Evidence
from polyarm.stats.histories import Histories
from polyarm.stats.periods import stretches
from polyarm.stats.showings import Showings
from polyarm.stats.verdict import ENOUGH_REWARDS

MOST_STRETCHES = 32
MOST_KINDS = 40  # of visitor
LARGEST_HISTORY = 1e9  # more would swamp the other rewards in rounding


def adjustment_for(
    cells: Cells, showings: Showings, plain: Evidence, histories: Histories
) -> DriftAdjustment[Array]:
    has_position_bias = cells.has_ranked_lists and plain.rules.default is not None
    method = _adjust_for_positions if has_position_bias else _adjust
    adjustment = method(cells, showings, plain, histories)
    _keep_in_range(adjustment, plain)
    return adjustment


def _adjust(
    cells: Cells, showings: Showings, plain: Evidence, histories: Histories
) -> DriftAdjustment[Array]:
    """Lay the cells out in strata, each a stretch of time and a kind of visitor, and fit their baselines."""
    rules, sums, is_left_out = plain.rules, cells.sums, showings.too_young | _has_outlier(showings)
    stretch = stretches(cells.total_by(cells.period, sums.selections), MOST_STRETCHES)[cells.period]
    kind = _commonest_kinds(cells, stretch)
    stratum = group_numbers(stretch, kind)
    figures = np.array([showings.count, showings.total]) * _decay(cells, plain)
    count, total = cells.grid(stratum, only_if(~is_left_out, figures))
    left_out = cells.grid(stratum, only_if(is_left_out, figures[0])).sum(axis=-2)

    # The histories make a stratum of their own, before the first stretch and with its kind of visitor.
    earlier = np.broadcast_to(np.minimum(histories.weight, LARGEST_HISTORY), count[..., :1, :].shape)
    count = np.concatenate([earlier, count], axis=-2)
    total = np.concatenate([earlier * histories.mean, total], axis=-2)
    first_cell = np.unique(stratum, return_index=True)[1]
    stretch = np.append(0, stretch[first_cell] + 1)
    kind = np.append(kind[first_cell[0]], kind[first_cell])

    weight = np.minimum(plain.count, 2 * LARGEST_HISTORY)
    if rules.half_life:  # the sums know ages only by period, but the arms know just how much weight is left
        scale = ratio(weight, count.sum(axis=-2) + left_out + 1e-100)
        count, total, left_out = count * scale[..., None, :], total * scale[..., None, :], left_out * scale
    variance = ratio((weight * plain.variance).sum(axis=-1), weight.sum(axis=-1))
    adjustment = adjust(count, total, stretch, kind, variance, segmented=cells.has_several_offers_at_once)
    adjustment.analysed_weight = np.maximum(plain.count - left_out, 0)
    return adjustment


def _adjust_for_positions(
    cells: Cells, showings: Showings, plain: Evidence, histories: Histories
) -> DriftAdjustment[Array]:
    """Adjust one experiment's ranked lists, where a lower position counts as only a part of a showing."""
    sums, default, decay = cells.sums, plain.rules.default or 0.0, _decay(cells, plain)
    shown, seen = showings.shown, showings.attention

    # Fit the baselines as if each showing had been in the first position, with the part that was seen.
    adjustment = _adjust(replace(cells, position=np.ones_like(cells.position)), showings, plain, histories)

    def mean_attention(weights: Array, in_full: Array | float) -> Array:
        """Each arm's attention over its cells with these weights, and over some showings that had it all."""
        whole, part = sum_by(cells.arm, np.array([weights, weights * seen]), cells.arms)
        mean: Array = np.where(whole > 0, ratio(part + in_full, whole + in_full), 1)
        return mean

    past_attention = mean_attention(shown * decay, histories.weight)
    current_attention = mean_attention(0.5 ** (cells.period.max() - cells.period) * sums.selections, 0.0)
    effect = default + (plain.estimate - default) / past_attention - adjustment.past_baseline
    return DriftAdjustment(
        analysed_weight=adjustment.analysed_weight,
        past_baseline=plain.estimate - effect,
        current_baseline=current_attention * adjustment.current_baseline
        - (1 - current_attention) * (effect - default),
        # The effect is the average divided by the attention, so its variance is divided by the square.
        confounded=1 - (1 - adjustment.confounded) * past_attention**2,
    )


def _has_outlier(showings: Showings) -> Flags:
    """The cell, if any, in which one reward outweighs all others. It would pass for a good season."""
    is_one_reward = showings.total**2 < 2 * showings.squares
    has_outlier: Flags = is_one_reward & (2 * showings.squares > showings.squares.sum(axis=-1, keepdims=True))
    return has_outlier


def _decay(cells: Cells, plain: Evidence) -> Array | float:
    """The share of each cell's weight that the half-life has left."""
    return plain.rules.decay(cells.ends[-1] - cells.ends[cells.period])


def _keep_in_range(adjustment: DriftAdjustment[Array], plain: Evidence) -> None:
    """Shift all baselines alike, so that every well-tried arm's estimate lies in the range of a reward.

    After a very poor season, the average visitor's baseline leaves no room for the arms' differences.
    """
    rules, estimate = plain.rules, plain.estimate - adjustment.past_baseline

    def most(excess: Array) -> Array:
        is_tried = plain.count >= ENOUGH_REWARDS
        largest: Array = excess.max(axis=-1, keepdims=True, where=is_tried, initial=0)
        return largest

    shift = most(estimate - rules.max_credit) - most(rules.low - estimate)
    adjustment.past_baseline = adjustment.past_baseline + shift
    adjustment.current_baseline = adjustment.current_baseline + shift


def _commonest_kinds(cells: Cells, stretch: Index) -> Index:
    """Number the cells' kinds of visitor.

    Those that have had the least traffic lately share the last number.
    """
    kind = cells.visitor_kind
    recent = cells.total_by(kind, cells.sums.selections * 0.75 ** (stretch.max() - stretch))
    rank = (-recent).argsort(kind="stable").argsort()
    room = 4 * GRID_ENTRIES // (cells.arms * MOST_STRETCHES)
    return np.minimum(rank, min(MOST_KINDS, max(room, 2)) - 1)[kind]
