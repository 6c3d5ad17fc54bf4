"""The analysis of an experiment: what each arm's average owes to its visitors, and which arms have changed.

It reads the sums alone, so its cost does not follow the length of the log.
"""

from typing import NamedTuple

import numpy as np

from polyarm.stats.adjustment import adjustment_for
from polyarm.stats.arrays import Array, Flags, only_if, ratio
from polyarm.stats.cells import Cells
from polyarm.stats.changes import Changes, find_changes, recovery_floors
from polyarm.stats.drift import DriftAdjustment
from polyarm.stats.evidence import Analysis, Evidence
from polyarm.stats.gain import importance_sums
from polyarm.stats.histories import Histories
from polyarm.stats.moves import Rewards
from polyarm.stats.policies import Policy
from polyarm.stats.samples import Samples
from polyarm.stats.showings import Showings
from polyarm.stats.sums import Sums, credits_so_far
from polyarm.stats.verdict import judge

# An analysis is due after a number of updates, which are decisions and their outcomes.
UPDATES_BEFORE_FIRST_ANALYSIS = 2_100  # it takes about this many to tell drift from luck
FEWEST_DECISIONS = 200  # before a pin, a new arm or an `eligible` list is allowed for
LEAST_GAP = 20

CLEAR_DEVIATIONS = 2  # an arm clearly trails if it does with both estimates off by this many standard errors
ALERT_FOR_DELAYS = 5  # after an alarm, the newest periods are looked at for so many mean delays


class Background(NamedTuple):
    """What an analysis needs to know beside the sums. The last axis is the arm."""

    histories: Histories
    contending: Flags  # only these can beat others
    has_changed: Flags
    decisions_since_fall: Array  # infinite unless the arm's latest change was a fall
    alarm_at: float = -np.inf  # in seconds


def first_due(arms: int, *, seeks_verdict: bool) -> int:
    """After how many updates a new experiment is first analysed."""
    return max(LEAST_GAP, arms) if seeks_verdict else UPDATES_BEFORE_FIRST_ANALYSIS


def next_gap(updates: int, arms: int, *, in_use: bool) -> int:
    """How many updates the next analysis can wait for, given how many have come since the last shift.

    That is 5% more while an analysis is in use, and 25% more while the plain averages will do.
    """
    return max(updates // (20 if in_use else 4), LEAST_GAP, arms)


def is_of_use(analysis: Analysis) -> Flags:
    """Whether the policy would do anything else than with the plain averages."""
    differs: Flags = ((analysis.adjustment.current_baseline != 0) | (analysis.floor > 0)).any(axis=-1)
    return differs


def analyse(
    cells: Cells, plain: Evidence, background: Background, policy: Policy
) -> tuple[Analysis, Changes | None]:
    """Analyse the sums, and look for changes if the policy follows them. `plain` has no analysis in it."""
    rules, nothing, changes = plain.rules, np.zeros(plain.estimate.shape), None
    analysis = Analysis(
        as_of=np.array(plain.snapshot.now),
        adjustment=DriftAdjustment(nothing, nothing, nothing, nothing),
        beaten=nothing > 0,
        floor=nothing,
    )
    if not len(cells.arm):
        return analysis, None
    showings = Showings.of(cells, plain)
    if not rules.step_size:  # a step size is a rule of its own for what to forget
        analysis.adjustment = adjustment_for(cells, showings, plain, background.histories)
    if policy.seeks_verdict:
        samples = Samples.of(cells.until(plain.snapshot.comparable_until(background.contending)), rules)
        analysis.beaten = judge(samples, background.contending, rules).beaten
    if policy.follow_changes:
        rewards = _rewards(cells, showings, plain, background.alarm_at)
        estimate = plain.estimate - analysis.adjustment.past_baseline
        preference = _preference(cells, estimate, background.contending)
        # A model's predictions are for the visitors that each arm got, so those must not be reweighted.
        evened = rewards if _is_served_by_model(cells) else _evened_out(rewards, cells.sums, rules.default)
        changes = find_changes(cells, rewards, evened, preference, background.has_changed, rules)
        analysis.floor = np.maximum(changes.recheck, recovery_floors(background.decisions_since_fall))
        # A verdict waits for windows to close, and on a busy site a broken arm would be open for too long.
        has_fallen = np.isfinite(background.decisions_since_fall)
        analysis.beaten |= has_fallen & _clearly_trails(estimate, plain, background.contending)
    return analysis, changes


def _rewards(cells: Cells, showings: Showings, plain: Evidence, alarm_at: float) -> Rewards:
    sums, snapshot = cells.sums, plain.snapshot
    predicted = np.zeros(sums.predictions.shape)
    if _is_served_by_model(cells):  # what it did not predict is taken as it turned out
        unpredicted_share = 1 - ratio(sums.predictions, sums.selections)
        by_model = ratio(sums.predicted_total, sums.selections) * showings.count
        predicted = by_model + unpredicted_share * showings.total
    is_alert = snapshot.now - alarm_at < ALERT_FOR_DELAYS * snapshot.delay.mean
    figures = np.array([showings.count, showings.total, showings.squares, predicted])
    has_waited = snapshot.now - cells.ends[cells.period] >= snapshot.waits[..., cells.arm]
    is_known = (~showings.may_grow | is_alert) & has_waited
    return Rewards(*only_if(is_known, figures))


def _evened_out(rewards: Rewards, sums: Sums[Array], default: float | None) -> Rewards:
    """Each cell's rewards, as if its arm had had the same share of the traffic throughout the period.

    Otherwise, an arm that gains traffic while all rewards rise would seem to have pulled ahead.
    """
    count, total = credits_so_far(sums, default)
    weights, squared_weights, weighted_total = importance_sums(sums, default)
    size = rewards.weight * ratio(weights**2, count * squared_weights).clip(0, 1)
    correction = ratio(weighted_total, weights) * count - total
    plain = rewards.means()
    mean = plain.total + ratio(correction, rewards.weight)
    return Rewards(size, size * mean, size * (plain.variance + mean**2), size * plain.predicted)


def _preference(cells: Cells, estimate: Array, contending: Flags) -> Array:
    """A score for each arm that is highest for the one which the policy favours."""
    if _is_served_by_model(cells):  # each arm's mean is then over visitors of its own
        estimate = cells.grid(np.zeros_like(cells.arm), cells.sums.selections)[..., 0, :]
    lowest = estimate.min(axis=-1, keepdims=True)
    return np.where(contending, estimate, lowest - abs(lowest) - 1)


def _clearly_trails(estimate: Array, plain: Evidence, contending: Flags) -> Flags:
    largest_variance = plain.variance.max(axis=-1, keepdims=True)
    margin = CLEAR_DEVIATIONS * np.sqrt(largest_variance / (plain.count + 1))
    best_at_least = np.where(contending, estimate - margin, -np.inf).max(axis=-1, keepdims=True)
    trails: Flags = estimate + margin < best_at_least
    return trails


def _is_served_by_model(cells: Cells) -> bool:
    return bool(cells.sums.predictions[..., cells.period == cells.period.max()].any())
