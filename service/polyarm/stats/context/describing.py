"""Describes a model for the report: which fields matter, and which arm is best for whom."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from polyarm.stats.arrays import Array, sigmoid
from polyarm.stats.context.columns import Bins
from polyarm.stats.context.known import KnownValues
from polyarm.stats.context.model import Model
from polyarm.stats.context.segments import find_segments
from polyarm.stats.context.terms import Encoder

# Nothing is claimed unless, for this share of the visitors, some arm leads the overall best by this many
# standard deviations.
CLEAR_SHARE, CLEAR_LEAD = 0.02, 2.5
MIN_GAIN_SHARE = 0.03  # a field or a segment must earn this share of all that the context earns
MAX_FIELDS_IN_SEGMENTS = 6


class Findings(BaseModel):
    """The fields and the segments have the largest first."""

    fields: list[tuple[str, float]] = []  # with the reward that a decision would lose without each
    segments: list[tuple[str, float, int]] = []  # who is in it, its share of the visitors, and its best arm
    unused: dict[str, str] = {}  # the fields that the model cannot use, and why
    known: list[KnownValues] = []


def describe(model: Model, arms: Sequence[int], visitors: Bins) -> Findings:
    """Find the fields and segments that matter to a choice among these arms, for typical visitors."""
    if not (visitors.size and arms):
        return Findings()
    rows = np.searchsorted(model.arms, arms)
    features, coefficients = Encoder(model.terms).encode(visitors).T, model.coefficients[rows].T
    log_odds = features @ coefficients  # the axes (visitor, arm)
    rewards = (model.high - model.low) * sigmoid(log_odds)
    overall_best = int(rewards.mean(axis=0).argmax())
    if not _is_clearly_beaten(overall_best, log_odds, features**2 @ model.variances[rows].T):
        return Findings()
    with_context = rewards.max(axis=1).mean()
    min_gain = MIN_GAIN_SHARE * (with_context - rewards[:, overall_best].mean())

    fields_of_term = [{model.columns[basis.column].field for basis in term.factors} for term in model.terms]
    losses = {}
    for field in dict.fromkeys(column.field for column in model.columns):
        uses_field = np.array([field in fields for fields in fields_of_term])
        chosen = (log_odds - features[:, uses_field] @ coefficients[uses_field]).argmax(axis=1)
        losses[field] = float(with_context - rewards[np.arange(len(rewards)), chosen].mean())
    ranked = sorted(losses, key=lambda field: -losses[field])
    named = [ranked[0], *(field for field in ranked[1:] if losses[field] > min_gain)]

    segments = find_segments(model.columns, named[:MAX_FIELDS_IN_SEGMENTS], visitors, rewards, min_gain)
    return Findings(
        fields=[(field, losses[field]) for field in named],
        segments=[(when, share, arms[best]) for when, share, best in segments],
    )


def _is_clearly_beaten(arm: int, log_odds: Array, variance: Array) -> bool:
    lead = (log_odds - log_odds[:, [arm]]) / np.sqrt(variance + variance[:, [arm]])
    return bool((lead.max(axis=1) > CLEAR_LEAD).mean() >= CLEAR_SHARE)
