"""A fitted context model, and what it predicts for a visitor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from polyarm.stats.arrays import Array
from polyarm.stats.context.columns import Column, Context, read_bins
from polyarm.stats.context.logistic import LONGEST_STEP
from polyarm.stats.context.stored import StoredArray
from polyarm.stats.context.terms import Encoder, Term
from polyarm.stats.evidence import Evidence, Prediction


class Tally(NamedTuple):
    """The weight of each arm's rewards so far, and their total, with overdue decisions as the default."""

    weight: Array
    total: Array

    @classmethod
    def of(cls, plain: Evidence) -> Tally:
        stats, overdue = plain.snapshot.stats, plain.snapshot.overdue
        weight = stats.weight + overdue
        return cls(weight[0], (weight * stats.average(plain.rules, overdue))[0])


class Model(BaseModel):
    """A logistic model of each arm's reward, given a visitor's context.

    A visitor's log-odds are `coefficients @ features`, with a variance of `variances @ features**2`. They
    give a probability, which is the predicted reward's share of the way from `low` to `high`.

    It is stored as JSON, so renaming an attribute here or in one of its parts needs a migration.
    """

    low: float
    high: float
    least_log_odds: float
    dispersion: float
    # The chance that it is out of date, and so the share of visitors who get a random arm; see `shifts`.
    doubt: float
    columns: list[Column]
    terms: list[Term]

    # A new arm's coefficients are `arm_features @ shared`.
    arm_columns: list[Column]
    arm_terms: list[Term]
    shared: StoredArray

    arms: list[int]  # the numbers of the arms that it was fitted on
    # These have a row for each of `arms`, and a last one for any new arm.
    coefficients: StoredArray
    variances: StoredArray
    to_average: StoredArray  # added to the log-odds where there is no context, to give the visitors' mean
    expected: StoredArray  # the probability to expect among the visitors that the arm will get

    tallies: dict[int, tuple[float, float]] = {}  # each arm's `Tally` at the time of the fit, if it is known

    def for_arms(self, arms: Sequence[int], features: Mapping[int, Context]) -> Predictor:
        """Make a predictor for the arms that exist now. `features` need only have those that are new."""
        row_of_arm = {arm: row for row, arm in enumerate(self.arms)}
        rows = np.array([row_of_arm.get(arm, -1) for arm in arms])
        coefficients = self.coefficients[rows]
        if new := [features.get(arm) for arm in arms if arm not in row_of_arm]:
            arm_features = Encoder(self.arm_terms).encode(read_bins(self.arm_columns, new))
            coefficients[rows < 0] = arm_features.T @ self.shared
        return Predictor(
            model=self,
            encoder=Encoder(self.terms),
            coefficients=coefficients.T.astype(float, "C"),
            variances=self.variances[rows].T.astype(float, "C"),
            to_average=self.to_average[rows],
            expected=self.expected[rows].astype(float),
            at_fit=Tally(*np.transpose([self.tallies.get(arm, (0, 0)) for arm in arms]))
            if self.tallies
            else None,
        )


@dataclass(frozen=True)
class Predictor:
    """A model, laid out for one list of arms. Matrices have the axes (term, arm)."""

    model: Model
    encoder: Encoder
    coefficients: Array
    variances: Array
    to_average: Array
    expected: Array
    at_fit: Tally | None

    def evidence(self, contexts: Sequence[Context | None], plain: Evidence) -> Prediction:
        """Predict every arm's reward for each context, in the form that a policy reads.

        `plain` is the experiment's evidence without a context. It has one row, and supplies the counts.
        """
        model = self.model
        features = self.encoder.encode(read_bins(model.columns, contexts)).T
        log_odds, variance = features.dot(self.coefficients), np.square(features).dot(self.variances)
        if not all(contexts):
            log_odds += np.outer([not context for context in contexts], self.to_average)
        if self.at_fit:
            log_odds += self._correction(self.at_fit, Tally.of(plain))
        log_odds = np.maximum(log_odds, model.least_log_odds)
        return Prediction(plain, log_odds, variance, self.variances[0], model.low, model.high, model.doubt)

    def _correction(self, before: Tally, now: Tally) -> Array:
        """How far the rewards since the fit move each arm's intercept: one step of a Kalman filter."""
        model, added = self.model, now.weight - before.weight
        earned = (now.total - before.total - model.low * added) / (model.high - model.low)
        precision = np.maximum(added, 0) * self.expected * (1 - self.expected)
        step = (earned - added * self.expected) / (precision + model.dispersion / self.variances[0])
        correction: Array = step.clip(-LONGEST_STEP, LONGEST_STEP)
        return correction
