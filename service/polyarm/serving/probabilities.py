"""The probabilities that an experiment's arms are drawn with in one batch, by the evidence before it."""

from typing import NamedTuple

import numpy as np

from polyarm.counting.state import ExperimentState
from polyarm.learning.evidence import evidence_on, probabilities_of
from polyarm.schemas.decisions import Visit
from polyarm.stats.arrays import Array
from polyarm.stats.context.model import Predictor
from polyarm.stats.draw import thresholds
from polyarm.stats.evidence import Evidence
from polyarm.stats.gain import divergence


class Distribution(NamedTuple):
    """What one draw needs. Lists are much quicker than arrays for one draw at a time."""

    probabilities: list[float]
    thresholds: list[float]
    divergence: float
    predicted: list[float] | None = None  # each arm's reward, if a context model has predicted it


def distributions_of(probabilities: Array, *predicted: Array) -> list[Distribution]:
    """A distribution for each row of probabilities."""
    columns = probabilities, thresholds(probabilities), divergence(probabilities), *predicted
    return list(map(Distribution, *(column.tolist() for column in columns), strict=True))


class Probabilities:
    """Gives every visitor the same probabilities, which are worked out once for each set of arms."""

    __slots__ = ("_by_arms", "_evidence", "_now", "_state", "usual")

    def __init__(self, state: ExperimentState, now: int) -> None:
        self._state, self._now = state, now
        self._evidence: Evidence | None = None
        self._by_arms: dict[tuple[int, ...], Distribution] = {}
        self.usual: Distribution | None = None  # for a select without `eligible`; a batch may set it ahead

    def among(self, arms: tuple[int, ...], visit: Visit) -> Distribution:
        if arms is self._state.candidates and self.usual:
            return self.usual
        if arms not in self._by_arms:
            [self._by_arms[arms]] = distributions_of(
                probabilities_of(self._state, self.evidence(visit), arms)
            )
        return self._by_arms[arms]

    def evidence(self, visit: Visit) -> Evidence:
        self._evidence = self._evidence or evidence_on([self._state], self._now)
        return self._evidence


class ContextProbabilities(Probabilities):
    """Gives each of a batch's visitors the probabilities for their context."""

    __slots__ = ("_prediction", "_rows", "_usual_by_row")

    def __init__(self, state: ExperimentState, now: int, predictor: Predictor, visits: list[Visit]) -> None:
        super().__init__(state, now)
        self._rows = {id(visit): row for row, visit in enumerate(visits)}
        self._prediction = predictor.evidence([visit.context for visit in visits], evidence_on([state], now))
        self._usual_by_row: list[Distribution] = []

    def among(self, arms: tuple[int, ...], visit: Visit) -> Distribution:
        if arms is not self._state.candidates:
            return self._distributions(self.evidence(visit), arms)[0]
        if not self._usual_by_row:
            self._usual_by_row = self._distributions(self._prediction, arms)
        return self._usual_by_row[self._rows[id(visit)]]

    def evidence(self, visit: Visit) -> Evidence:
        return self._prediction.rows(np.array([self._rows[id(visit)]]))

    def _distributions(self, prediction: Evidence, arms: tuple[int, ...]) -> list[Distribution]:
        predicted = prediction.estimate.take(self._state.columns_of(arms), axis=-1)
        return distributions_of(probabilities_of(self._state, prediction, arms), predicted)


def probabilities_for(
    state: ExperimentState, now: int, model: Predictor | None, visits: list[Visit]
) -> Probabilities:
    return ContextProbabilities(state, now, model, visits) if model else Probabilities(state, now)
