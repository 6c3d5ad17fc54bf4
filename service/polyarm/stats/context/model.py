"""A fitted context model: what it predicts for a visitor, and how it is stored as JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from polyarm.stats.arrays import Array
from polyarm.stats.context.features import Encoder, Term, terms_from_stored
from polyarm.stats.context.table import Context
from polyarm.stats.evidence import Evidence, Prediction


@dataclass
class WarmStart:
    """What one fit passes on to the next, so that the next starts close to its answer."""

    searched_at: int = 0  # the number of decisions at the last search for interactions
    interactions: list[Term] = field(default_factory=list)
    noise_variance: float = 1.0
    scales: dict[str, float] = field(default_factory=dict)  # keyed by kind of effect and group of features


@dataclass
class Model:
    """A fitted linear model of each arm's reward, given a visitor's context.

    An arm's coefficients are `arm_features @ shared + own`. For a visitor, its predicted reward is
    `features @ coefficients`, and the variance of that prediction is `features**2 @ variances`. Both are for
    the standardised reward, `(reward - reward_mean) / reward_deviation`.
    """

    matters: bool  # whether to serve with it: the context or the arm features may help, if only in a niche
    reward_mean: float
    reward_deviation: float
    context_encoder: Encoder  # gives a visitor's `features`
    arm_encoder: Encoder  # gives an arm's `arm_features`
    arms: list[int]  # the numbers of the arms that it was fitted on
    shared: Array  # the axes (arm feature, feature)
    own: Array  # the axes (arm, feature), with a row for each of `arms` and a last one for any new arm
    variances: Array  # shaped like `own`
    warm_start: WarmStart
    # For the report. See `describing.describe`.
    fields: list[tuple[str, float]] = field(default_factory=list)
    segments: list[tuple[str, float, int]] = field(default_factory=list)

    def for_arms(self, arms: dict[int, Context | None]) -> Predictor:
        """Make a predictor for the arms that exist now, which may have changed since the fit.

        `arms` maps each arm's number to its `features` object. Predictions list the arms in that order.
        """
        row_of_arm = {arm: row for row, arm in enumerate(self.arms)}
        rows = [row_of_arm.get(arm, -1) for arm in arms]
        arm_features = self.arm_encoder.encode(list(arms.values())).T
        coefficients = arm_features @ self.shared + self.own[rows]
        return Predictor(self, coefficients.T.copy(), self.variances[rows].T.copy())

    def to_json(self) -> str:
        """The model as it is stored. The keys are attribute names, so renaming one needs a migration."""
        stored = vars(self) | {
            "context_encoder": self.context_encoder.to_stored(),
            "arm_encoder": self.arm_encoder.to_stored(),
            "shared": _rounded(self.shared),
            "own": _rounded(self.own),
            "variances": _rounded(self.variances),
            "warm_start": vars(self.warm_start),
        }
        return json.dumps(stored, separators=(",", ":"), allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        warm_start = stored["warm_start"]
        warm_start["interactions"] = terms_from_stored(warm_start["interactions"])
        stored |= {
            "context_encoder": Encoder.from_stored(stored["context_encoder"]),
            "arm_encoder": Encoder.from_stored(stored["arm_encoder"]),
            "shared": np.array(stored["shared"]),
            "own": np.array(stored["own"]),
            "variances": np.array(stored["variances"]),
            "warm_start": WarmStart(**warm_start),
            "fields": [tuple(each) for each in stored["fields"]],
            "segments": [tuple(each) for each in stored["segments"]],
        }
        return cls(**stored)


@dataclass(frozen=True)
class Predictor:
    """A model with its coefficients worked out for one list of arms. Arrays have the axes (feature, arm)."""

    model: Model
    coefficients: Array
    variances: Array

    def evidence(self, contexts: Sequence[Context | None], plain: Evidence) -> Prediction:
        """Predict every arm's reward for each context, in the form that a policy reads.

        `plain` is the experiment's evidence without a context. It has one row, and supplies the counts.
        """
        model = self.model
        features = model.context_encoder.encode(contexts).T
        mean, variance = features.dot(self.coefficients), np.square(features).dot(self.variances)
        return Prediction(plain, mean, variance, self.variances[0], model.reward_mean, model.reward_deviation)


def _rounded(matrix: Array) -> list[list[float]]:
    """A matrix as lists, rounded to six significant digits to keep the JSON small."""
    return [[float(f"{value:.6g}") for value in row] for row in matrix.tolist()]
