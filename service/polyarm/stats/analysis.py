"""The slow thinking about an experiment: what each average owes to its visitors, and which arms are beaten.

It reads the period sums alone, so its cost does not follow the length of the log.
"""

from dataclasses import replace

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, group_numbers, ratio, sum_by
from polyarm.stats.cells import GRID_CELLS, Cells, stretches
from polyarm.stats.drift import Correction, correct
from polyarm.stats.evidence import Analysis, Evidence
from polyarm.stats.position_bias import attention
from polyarm.stats.samples import Samples
from polyarm.stats.verdict import ENOUGH_REWARDS, judge

STRETCHES = 32
KINDS = 40
LARGEST_HISTORY = 1e9  # more would swamp the other rewards in rounding

# An analysis is due after a number of changes, which are decisions and rewards. It takes the first number to
# tell drift from luck. A pin, a new arm or an `eligible` list is allowed for from the second, in decisions.
FIRST_WHEN_STEADY, FEWEST_DECISIONS = 2_100, 200
LEAST_GAP = 20


def first_due(arms: int, *, seeks_verdict: bool) -> int:
    return max(LEAST_GAP, arms) if seeks_verdict else FIRST_WHEN_STEADY


def next_gap(changes: Array | int, arms: int, *, eventful: bool | Flags) -> Array:
    """How many changes the next analysis can wait for, when so many have come since the last edit."""
    gap: Array = np.maximum(changes // np.where(eventful, 20, 4), max(LEAST_GAP, arms))
    return gap


def is_eventful(analysis: Analysis) -> Flags:
    """Whether it found anything to correct."""
    found: Flags = (analysis.correction.level != 0).any(axis=-1)
    return found


def analyse(cells: Cells, plain: Evidence, history: Array, now: float, contending: Flags | None) -> Analysis:
    """`plain` is the evidence without an analysis, and `history` each arm's earlier count and mean.

    Only the `contending` arms can beat others. Without them, that is not looked into.
    """
    nothing = np.zeros(plain.estimate.shape)
    # A step size is a rule of its own for what to forget.
    if plain.rules.step_size or not len(cells.arm):
        correction = Correction(nothing, nothing, nothing, nothing)
    elif cells.depth.any() and plain.rules.default is not None:
        correction = _correction_for_positions(cells, plain, history)
    else:
        correction = _correction(cells, plain, history)
        _keep_in_range(correction, plain)
    beaten = nothing > 0
    if contending is not None:
        beaten = judge(Samples.of(cells, plain.rules), contending, plain.rules).beaten
    return Analysis(np.array(now), correction, beaten)


def _correction(cells: Cells, plain: Evidence, history: Array) -> Correction[Array]:
    rules, sums = plain.rules, cells.sums
    stretch = stretches(cells.count_by(cells.period, sums.selections), STRETCHES)[cells.period]
    kind = _kinds(cells, stretch)
    stratum = group_numbers(stretch, kind)
    kept = rules.decay(cells.ends[-1] - cells.ends[cells.period])
    count, total, pending = cells.grid(
        stratum, np.array([sums.credits, sums.credit_total, sums.pending]) * kept
    )

    overdue = _overdue(pending, plain)
    count, total = count + overdue, total + overdue * (rules.default or 0)
    # History comes before the first stretch, from visitors like the first.
    earlier = np.broadcast_to(np.minimum(history[0], LARGEST_HISTORY), count[..., :1, :].shape)
    count, total = np.concatenate([earlier, count], -2), np.concatenate([earlier * history[1], total], -2)
    first = np.unique(stratum, return_index=True)[1]
    stretch, kind = np.append(0, stretch[first] + 1), np.append(kind[first[0]], kind[first])

    # The sums know ages only by period, but the statistics know exactly how much weight is left.
    known = np.minimum(plain.count, 2 * LARGEST_HISTORY)
    scale = ratio(known, count.sum(axis=-2) + 1e-100)[..., None, :] if rules.half_life else 1.0
    variance = ratio((known * plain.variance).sum(axis=-1), known.sum(axis=-1))
    correction = correct(
        count * scale, total * scale, stretch, kind, variance, segmented=cells.has_several_sets_at_once
    )
    correction.known = plain.count
    return correction


def _correction_for_positions(cells: Cells, plain: Evidence, history: Array) -> Correction[Array]:
    """For one experiment's ranked lists. A lower position counts as only part of a showing."""
    rules, sums, default = plain.rules, cells.sums, plain.rules.default or 0.0
    kept = rules.decay(cells.ends[-1] - cells.ends[cells.period])
    overdue = _overdue(cells.grid(cells.period, sums.pending * kept), plain)
    overdue = (
        ratio(overdue, cells.grid(cells.period, sums.pending * kept))[..., cells.period, cells.arm]
        * sums.pending
    )
    shown, surplus = sums.credits + overdue, sums.credit_total - default * sums.credits
    unit = ratio(
        np.vecdot(plain.count, plain.variance + (plain.estimate - default) ** 2),
        np.vecdot(plain.count, abs(plain.estimate - default)),
    )
    seen = attention(*cells.grid(cells.depth, np.array([shown, ratio(surplus, unit[..., None])]))[:, 0])[
        cells.depth
    ]

    as_seen = replace(cells, choices=cells.offer, table=cells.table.copy())
    as_seen.sums.credits[:], as_seen.sums.pending[:] = shown * seen, 0
    as_seen.sums.credit_total[:] = surplus + default * shown * seen
    correction = _correction(as_seen, plain, history)

    # Each arm's mean attention: over all its rewards, history included, and lately.
    recency = 0.5 ** (cells.period.max() - cells.period) * sums.selections
    whole, part, lately, part_lately = sum_by(
        cells.arm, np.array([shown * kept, shown * kept * seen, recency, recency * seen]), cells.arms
    )
    past = np.where(whole > 0, ratio(part + history[0], whole + history[0]), 1)
    now = np.where(lately > 0, ratio(part_lately, lately), 1)
    worth = default + (plain.estimate - default) / past - correction.past_level
    correction.past_level = plain.estimate - worth
    correction.level = now * correction.level - (1 - now) * (worth - default)
    # The worth is the average divided by `past`, so its variance is divided by the square.
    correction.confounded = 1 - (1 - correction.confounded) * past**2
    _keep_in_range(correction, plain)
    return correction


def _overdue(pending: Array, plain: Evidence) -> Array:
    """The oldest of an arm's pending decisions are the overdue ones. The axes are (..., time, arm)."""
    overdue: Array = (plain.overdue[..., None, :] - pending.cumsum(axis=-2) + pending).clip(
        0, np.maximum(pending, 0)
    )
    return overdue


def _keep_in_range(correction: Correction[Array], plain: Evidence) -> None:
    """After a very poor season, the usual level leaves no room for the arms' differences. So move it."""
    worth, settled = plain.estimate - correction.past_level, plain.count >= ENOUGH_REWARDS
    below = np.maximum(plain.rules.low - worth, 0).max(axis=-1, keepdims=True, where=settled, initial=0)
    above = np.maximum(worth - plain.rules.max_credit, 0).max(
        axis=-1, keepdims=True, where=settled, initial=0
    )
    correction.past_level = correction.past_level + (above - below)
    correction.level = correction.level + (above - below)


def _kinds(cells: Cells, stretch: Index) -> Index:
    """Number the sets of choices. Those that have had least traffic lately go together."""
    kind = group_numbers(cells.choices)
    lately = cells.count_by(kind, cells.sums.selections * 0.75 ** (stretch.max() - stretch))
    rank = (-lately).argsort(kind="stable").argsort()
    most = min(KINDS, max(4 * GRID_CELLS // (cells.arms * STRETCHES), 2))
    return np.minimum(rank, most - 1)[kind]
