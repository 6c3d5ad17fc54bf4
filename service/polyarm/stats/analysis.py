"""The analysis of an experiment: what each arm's average owes to its visitors, and which arms are beaten.

It reads the sums alone, so its cost does not follow the length of the log.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, group_numbers, only_if, ratio, sum_by
from polyarm.stats.cells import GRID_CELLS, Cells
from polyarm.stats.drift import DriftAdjustment, adjust
from polyarm.stats.evidence import Analysis, Evidence
from polyarm.stats.periods import stretches
from polyarm.stats.position_bias import attention
from polyarm.stats.samples import Samples
from polyarm.stats.verdict import ENOUGH_REWARDS, judge

MOST_STRETCHES = 32
MOST_KINDS = 40  # of visitor
MATURE = 0.9  # the share of its rewards that a period must have had time for, to tell of its baseline
LARGEST_HISTORY = 1e9  # more would swamp the other rewards in rounding

# An analysis is due after a number of changes, which are decisions and their outcomes.
FIRST_WHEN_STEADY = 2_100  # it takes about this many to tell drift from luck
FEWEST_DECISIONS = 200  # before a pin, a new arm or an `eligible` list is allowed for
LEAST_GAP = 20


class Histories(NamedTuple):
    """Each arm's results from before the experiment."""

    n: Array
    mean: Array


def first_due(arms: int, *, seeks_verdict: bool) -> int:
    """After how many changes a new experiment is first analysed."""
    return max(LEAST_GAP, arms) if seeks_verdict else FIRST_WHEN_STEADY


def next_gap(changes: int, arms: int, *, in_use: bool) -> int:
    """How many changes the next analysis can wait for, given how many have come since the last edit.

    That is 5% more while an analysis is in use, and 25% more while the plain averages will do.
    """
    return max(changes // (20 if in_use else 4), LEAST_GAP, arms)


def adjusts_anything(analysis: Analysis) -> Flags:
    found: Flags = (analysis.adjustment.current_baseline != 0).any(axis=-1)
    return found


def analyse(
    cells: Cells, plain: Evidence, histories: Histories, now: float, contending: Flags | None
) -> Analysis:
    """Analyse the sums. `plain` is the evidence without any analysis.

    Only the `contending` arms can beat others. With None, no arm is marked as beaten.
    """
    nothing = np.zeros(plain.estimate.shape)
    if plain.rules.step_size or not len(cells.arm):  # a step size is a rule of its own for what to forget
        adjustment = DriftAdjustment(nothing, nothing, nothing, nothing)
    else:
        has_position_bias = cells.has_ranked_lists and plain.rules.default is not None
        method = _adjust_for_positions if has_position_bias else _adjust
        adjustment = method(cells, plain, histories, _too_young(cells, plain))
        _keep_in_range(adjustment, plain)
    beaten = nothing > 0
    if contending is not None:
        beaten = judge(Samples.of(cells, plain.rules), contending, plain.rules).beaten
    return Analysis(np.array(now), adjustment, beaten)


def _adjust(cells: Cells, plain: Evidence, histories: Histories, too_young: Flags) -> DriftAdjustment[Array]:
    """Lay the cells out in strata, each a stretch of time and a kind of visitor, and fit their baselines."""
    rules, sums = plain.rules, cells.sums
    stretch = stretches(cells.total_by(cells.period, sums.selections), MOST_STRETCHES)[cells.period]
    kind = _commonest_kinds(cells, stretch)
    stratum = group_numbers(stretch, kind)
    overdue, decay = _overdue(cells, plain), _decay(cells, plain)
    figures = np.array([sums.credits + overdue, sums.credit_total + overdue * (rules.default or 0)]) * decay
    count, total = cells.grid(stratum, only_if(~too_young, figures))
    young = cells.grid(stratum, only_if(too_young, figures[0])).sum(axis=-2)

    # The histories make a stratum of their own, before the first stretch and with its kind of visitor.
    earlier = np.broadcast_to(np.minimum(histories.n, LARGEST_HISTORY), count[..., :1, :].shape)
    count = np.concatenate([earlier, count], axis=-2)
    total = np.concatenate([earlier * histories.mean, total], axis=-2)
    first_cell = np.unique(stratum, return_index=True)[1]
    stretch = np.append(0, stretch[first_cell] + 1)
    kind = np.append(kind[first_cell[0]], kind[first_cell])

    weight = np.minimum(plain.count, 2 * LARGEST_HISTORY)
    if rules.half_life:  # the sums know ages only by period, but the arms know just how much weight is left
        scale = ratio(weight, count.sum(axis=-2) + young + 1e-100)
        count, total, young = count * scale[..., None, :], total * scale[..., None, :], young * scale
    variance = ratio((weight * plain.variance).sum(axis=-1), weight.sum(axis=-1))
    adjustment = adjust(count, total, stretch, kind, variance, segmented=cells.has_several_offers_at_once)
    adjustment.analysed_weight = np.maximum(plain.count - young, 0)
    return adjustment


def _adjust_for_positions(
    cells: Cells, plain: Evidence, histories: Histories, too_young: Flags
) -> DriftAdjustment[Array]:
    """Adjust one experiment's ranked lists, where a lower position counts as only a part of a showing."""
    sums, default, decay = cells.sums, plain.rules.default or 0.0, _decay(cells, plain)
    shown = sums.credits + _overdue(cells, plain)
    above_default = sums.credit_total - default * sums.credits
    seen = _attention(cells, plain, shown, above_default)

    # Fit the baselines as if each showing had been in the first position, with the part that was seen.
    as_seen = replace(cells, position=np.ones_like(cells.position), table=cells.table.copy())
    as_seen.sums.credits[:], as_seen.sums.awaited[:] = shown * seen, 0
    as_seen.sums.credit_total[:] = above_default + default * shown * seen
    adjustment = _adjust(as_seen, plain, histories, too_young)

    def mean_attention(weights: Array, in_full: Array | float) -> Array:
        """Each arm's attention over its cells with these weights, and over some showings that had it all."""
        whole, part = sum_by(cells.arm, np.array([weights, weights * seen]), cells.arms)
        mean: Array = np.where(whole > 0, ratio(part + in_full, whole + in_full), 1)
        return mean

    past_attention = mean_attention(shown * decay, histories.n)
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


def _attention(cells: Cells, plain: Evidence, shown: Array, above_default: Array) -> Array:
    """The attention that each cell's position gets, in one experiment."""
    distance = plain.estimate - (plain.rules.default or 0.0)
    mean_square = np.vecdot(plain.count, plain.variance + distance**2)
    typical_reward = ratio(mean_square, np.vecdot(plain.count, abs(distance)))
    in_rewards = ratio(above_default, typical_reward[..., None])
    count, total = cells.grid(cells.position - 1, np.array([shown, in_rewards]))[:, 0]
    return attention(count, total)[cells.position - 1]


def _decay(cells: Cells, plain: Evidence) -> Array | float:
    """The share of each cell's weight that the half-life has left."""
    return plain.rules.decay(cells.ends[-1] - cells.ends[cells.period])


def _arrived(cells: Cells, plain: Evidence) -> Array:
    """For each cell, the chance that a reward for one of its decisions would have arrived by now.

    Delays are taken to be exponential, and a period's decisions to be spread evenly over its time.
    """
    now, delay = plain.snapshot.now, plain.snapshot.mean_delay
    length = np.maximum((cells.ends - cells.starts) / delay, 1e-9)
    not_due: Array = np.exp(np.minimum(cells.ends - now, 0) / delay) * -np.expm1(-length) / length
    return 1 - not_due[..., cells.period]


def _overdue(cells: Cells, plain: Evidence) -> Array:
    """How many of each cell's awaited decisions count as the default for now."""
    return only_if(plain.rules.default is not None, cells.sums.awaited * _arrived(cells, plain))


def _too_young(cells: Cells, plain: Evidence) -> Flags:
    """The cells of periods that have pending decisions, and have had no time for most rewards to arrive.

    How many are still to come is then mostly a guess, and a wrong guess would pass for a change of baseline.
    """
    pending = sum_by(cells.period, cells.sums.pending, len(cells.ends))[..., cells.period]
    too_young: Flags = (pending > 0) & (_arrived(cells, plain) < MATURE) & (plain.rules.default is not None)
    return too_young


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
    room = 4 * GRID_CELLS // (cells.arms * MOST_STRETCHES)
    return np.minimum(rank, min(MOST_KINDS, max(room, 2)) - 1)[kind]
