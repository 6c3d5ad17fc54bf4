"""Notices when what a model has learned about contexts stops being true, as when two labels swap meanings.

While each visitor gets only the arm that was best for them, such a shift looks like a poor season: all
rewards fall. So a fall raises a doubt, which has the other arms tried until their rewards tell which it was.
Both tests are CUSUM tests (Page, 1954), which try each row as the first of the new time.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polyarm.stats.arrays import Array, ratio, sigmoid
from polyarm.stats.changes import PRIOR_LOG_ODDS, TO_CONFIRM, TO_SUSPECT
from polyarm.stats.context.design import Design
from polyarm.stats.context.learner import Round
from polyarm.stats.context.terms import Encoder
from polyarm.stats.moves import SMALLEST_MOVE, shared_weight

REVERSAL = 1.5  # how much of its effects a shift takes away: 1 if they vanish, and 2 if they turn around
# Evidence is a log-likelihood ratio, as for a change in one arm. It takes more where there is no fall.
TO_CONFIRM_UNSUSPECTED = 10.0


class Shift(NamedTuple):
    since: int | None = None  # the number of the first decision after it, if one is confirmed
    doubt: float = 0.0  # otherwise, the chance that there has been one


def find_shift(fitted: Round, fit_to: Callable[[Design], Round]) -> Shift:
    """`fit_to` makes a fit like `fitted`, to other data."""
    design = fitted.residuals.design
    newest_first = np.argsort(-design.number)
    numbers, precision = design.number[newest_first], fitted.residuals.precision[newest_first]
    score = fitted.residuals.score[newest_first]

    # From here on, arrays have the newest row first. So `cumsum()[i]` covers row i and all later decisions.
    fall, evidence_of_fall = _falls(
        precision, score + precision * (fitted.baselines @ design.baselines)[newest_first]
    )
    moment = int(evidence_of_fall.argmax())
    has_fallen = evidence_of_fall[moment] > TO_SUSPECT and fall[moment] > SMALLEST_MOVE
    before, is_earlier = fitted, design.number < numbers[moment]
    if has_fallen and np.ptp(design.reward[is_earlier]):
        # The rows since the fall would soon wear the model's effects down, and so hide a reversal.
        before = fit_to(replace(design, weight=design.weight * is_earlier))
        worn_down = _predict(fitted, fitted.coefficients) - _predict(before, before.coefficients)
        score = score + precision * worn_down[newest_first]

    effect = _predict(before, _context_effects(before))[newest_first]
    mean_effect = ratio((precision * effect).cumsum(), precision.cumsum())
    evidence = _evidence_of_reversal(effect, mean_effect, precision, score)
    is_suspected = has_fallen and fall[moment] > mean_effect[moment] / 2 > 0
    if is_suspected and evidence[moment] > TO_CONFIRM:
        return Shift(since=int(numbers[moment]))
    if evidence.max() > TO_CONFIRM_UNSUSPECTED:
        return Shift(since=int(numbers[evidence.argmax()]))
    return Shift(doubt=float(sigmoid(PRIOR_LOG_ODDS + evidence[moment])) if is_suspected else 0.0)


def _context_effects(fitted: Round) -> Array:
    """Coefficients that say how much more a context does for each arm than for the average arm."""
    tried = np.unique(fitted.residuals.design.arm)
    effects: Array = fitted.coefficients - fitted.coefficients[tried].mean(axis=0)
    effects[:, 0] = 0
    return effects


def _predict(fitted: Round, coefficients: Array) -> Array:
    used = np.union1d([0], np.flatnonzero(coefficients.any(axis=0)))
    encoder = Encoder([fitted.terms[index] for index in used])
    return fitted.residuals.design.predict(encoder, coefficients[:, used])


def _evidence_of_reversal(effect: Array, mean_effect: Array, precision: Array, score: Array) -> Array:
    """Whether the residuals run against the effects. A season moves all rows alike, so those are centred."""
    slope_score = (score * effect).cumsum() - mean_effect * score.cumsum()
    expected, observed = (
        (weight * effect**2).cumsum()
        - mean_effect * (2 * (weight * effect).cumsum() - mean_effect * weight.cumsum())
        for weight in (precision, score**2)
    )
    # A few large rewards must not decide, so it is discounted where the scores vary more than expected.
    evidence: Array = (
        -REVERSAL * (slope_score + REVERSAL * expected / 2) * np.minimum(ratio(expected, observed), 1)
    )
    return evidence


def _falls(precision: Array, level_score: Array) -> tuple[Array, Array]:
    """How far the level of all rewards has fallen, in log-odds, and the evidence that it has."""
    after, score_after = precision.cumsum(), level_score.cumsum()
    before, score_before = after[-1] - after, score_after[-1] - score_after
    fall = np.maximum(ratio(score_before, before) - ratio(score_after, after), 0)
    return fall, fall**2 * shared_weight(before, after) / 2
