"""Whether an arm's recent values prove that its mean has crossed a limit. See docs/methods.md.

This is the test of moves.py, with the limit in place of the arm's earlier mean: the start of every stretch is
tried as the moment from which the arm has been beyond the limit, or within it.
"""

import math
from typing import NamedTuple

import numpy as np

from polyarm.stats.arrays import Array, Flags, Index, only_if, ratio
from polyarm.stats.cells import Cells
from polyarm.stats.moves import Rewards, evidence_of, from_each_on, stretches_back, variance_of_both
from polyarm.stats.rules import CountingRules
from polyarm.stats.verdict import ENOUGH_PURCHASES, ENOUGH_REWARDS

# Evidence is a log-likelihood ratio. What is asked for grows as the logarithm of an arm's decisions, since
# each is another chance of a false proof.
LEAST_EVIDENCE, EVIDENCE_BEYOND_LOG = 10.0, 1.5
NO_PROOF = -1
# An arm stays suspect while it has this share of a proof's evidence, so that an incident does not flicker.
SUSPICION = 0.5
# After a fault, an arm seems well again once it has been within the limit for at least this long.
CALM_SECONDS, CALM_DECISIONS = 60, 100


class Standing(NamedTuple):
    """How each arm stands to a limit."""

    is_beyond: Flags
    mean: Array  # for an arm that is beyond, over the decisions that prove it
    looks_beyond: Flags  # whether, too thinly tried for a proof, it has lately done about as badly as those
    seems_well: Flags  # whether it is proved to be within the limit, or has shown no fault for a while
    is_suspect: Flags  # whether its values prove that it is beyond, or come near to it
    is_spared: Flags  # whether it was already being tried when the latest fault began, and shows none of it


class _Proof(NamedTuple):
    since: Index  # the period from which each arm's values prove it, or NO_PROOF
    mean: Array
    strength: Array  # the most evidence from any period on, as a share of what a proof needs


def standing_of(cells: Cells, rules: CountingRules, limit: float, *, is_max: bool) -> Standing:
    direction = 1 if is_max else -1
    beyond, within = (
        _latest_proof(cells, rules, limit, direction),
        _latest_proof(cells, rules, limit, -direction),
    )
    is_within = within.since > beyond.since
    # A later proof clears an arm, unless it may rest on defaults. A refund can come long after its window.
    defaults_look_well = rules.default is not None and direction * (rules.default - limit) <= 0
    is_beyond = (beyond.since != NO_PROOF) & (defaults_look_well | ~is_within)
    is_suspect = beyond.strength >= SUSPICION
    if not is_beyond.any():
        nobody = np.zeros_like(is_beyond)
        return Standing(nobody, beyond.mean, nobody, is_within, is_suspect, nobody)

    by_period = _by_period(cells, rules.low if is_max else rules.max_credit)
    latest_arm = int(np.where(is_beyond, beyond.since, NO_PROOF).argmax())
    latest_proof = beyond.since[latest_arm]
    was_tried, means = _means_under_traffic_of(latest_arm, *by_period[:, latest_proof:])
    excess = direction * (means - limit)
    fault = excess[is_beyond].max()
    looks_beyond = was_tried & (fault > 0) & (excess >= fault / 2)
    is_spared = by_period[0, : latest_proof + 1].any(axis=0) & was_tried & ~(looks_beyond | is_suspect)

    start, latest_mean = _latest_stretch(cells, by_period)
    is_after_fault = start > np.where(is_beyond, beyond.since, latest_proof)
    is_calm = is_after_fault & (direction * (latest_mean - limit) <= 0)
    return Standing(is_beyond, beyond.mean, looks_beyond, is_within | is_calm, is_suspect, is_spared)


def _by_period(cells: Cells, pending_as: float) -> Array:
    """Each arm's count and total in each period. An infinite `pending_as` leaves pending values out."""
    sums = cells.sums
    pending, value = (sums.pending, pending_as) if math.isfinite(pending_as) else (0, 0)
    by_cell = np.array([sums.credits + pending, sums.credit_total + pending * value])
    return cells.grid(cells.period, by_cell)


def _latest_stretch(cells: Cells, by_period: Array) -> tuple[Index, Array]:
    """The latest period from which each arm has been tried long enough to seem well, and its mean since."""
    count, total = from_each_on(by_period)
    periods = np.arange(len(count))[:, None]
    is_long_enough = (count >= CALM_DECISIONS) & (cells.starts[periods] <= cells.ends[-1] - CALM_SECONDS)
    start = np.where(is_long_enough, periods, NO_PROOF).max(axis=0)
    return start, ratio(total, count)[start, np.arange(cells.arms)]


def _means_under_traffic_of(arm: int, count: Array, total: Array) -> tuple[Flags, Array]:
    """Whether each arm was tried in the same periods as this one, and its mean under the same traffic.

    In a plain mean, an arm that has since gained traffic would seem to have escaped a fault that all shared.
    """
    weight = count[:, [arm]] * (count > 0)
    return weight.any(axis=0), ratio((weight * ratio(total, count)).sum(axis=0), weight.sum(axis=0))


def _latest_proof(cells: Cells, rules: CountingRules, limit: float, direction: int) -> _Proof:
    """The latest proof that the mean is above the limit, or with a `direction` of -1 below it.

    A value that may still arrive could undo a proof. So either all periods are taken, with each such value at
    the end of the range that speaks against the proof, or only those before the first that has any.
    """
    first_open = cells.period[cells.sums.pending > 0].min(initial=len(cells.ends))
    settled = _scan(cells.where(cells.period < first_open), rules, limit, direction, pending_as=0)
    against = rules.low if direction > 0 else rules.max_credit
    if math.isinf(against):
        return settled
    whole = _scan(cells, rules, limit, direction, pending_as=against)
    return _Proof(
        np.maximum(whole.since, settled.since),
        np.where(whole.since >= settled.since, whole.mean, settled.mean),
        np.maximum(whole.strength, settled.strength),
    )


def _scan(cells: Cells, rules: CountingRules, limit: float, direction: int, pending_as: float) -> _Proof:
    if not len(cells.arm):
        return _Proof(np.full(cells.arms, NO_PROOF), np.zeros(cells.arms), np.zeros(cells.arms))
    sums = cells.sums
    stretch_of_period = stretches_back(cells.total_by(cells.period, sums.selections))
    by_cell = Rewards(
        weight=sums.credits + sums.pending,
        total=sums.credit_total + sums.pending * pending_as,
        squares=sums.credit_squares + sums.pending * pending_as**2,
        predicted=sums.predicted_total,
    )
    since = Rewards(*from_each_on(cells.grid(stretch_of_period[cells.period], np.array(by_cell)))).means()

    variance = _variance_at(limit, Rewards(*np.sum(by_cell, axis=-1)).means(), rules)
    at_limit = Rewards(*np.array([math.inf, limit, limit**2 + variance, 0]))
    excess = direction * (since.total - limit)
    evidence = evidence_of(excess, since.weight, variance_of_both(since, at_limit))
    needed = np.maximum(np.log1p(since.weight[0]) + EVIDENCE_BEYOND_LOG, LEAST_EVIDENCE)
    strength = only_if((excess > 0) & (since.weight >= ENOUGH_REWARDS), evidence / needed)
    is_proof = strength >= 1

    latest = len(is_proof) - 1 - is_proof[::-1].argmax(axis=0)
    period = np.where(is_proof.any(axis=0), stretch_of_period.searchsorted(latest), NO_PROOF)
    return _Proof(period, since.total[latest, np.arange(cells.arms)], strength.max(axis=0))


def _variance_at(limit: float, pooled: Rewards, rules: CountingRules) -> float:
    """The variance that one value would have if the mean were at the limit.

    A run of zeros has none of its own, so it is scaled from that of all values, by how much room the range
    leaves around each mean (Wedderburn's quasi-likelihood, 1974). Until enough values lie away from the ends
    of the range, it is the most that the range allows.
    """

    def room_around(mean: float) -> float:
        return math.prod(gap for gap in (mean - rules.low, rules.max_credit - mean) if gap < math.inf)

    mean, variance = float(pooled.total), float(pooled.variance)
    distance = min(mean - rules.low, rules.max_credit - mean)
    if distance > 0 and pooled.weight >= ENOUGH_PURCHASES * (1 + variance / distance**2):
        return room_around(limit) * ratio(variance, room_around(mean))
    return room_around(limit) if rules.max_credit - rules.low < math.inf else math.inf
