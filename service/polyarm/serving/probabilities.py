"""The chances that one experiment's arms are drawn with in one batch, by the evidence from before it."""

from typing import NamedTuple

from polyarm.counting.state import State
from polyarm.learning.context_model import Personal
from polyarm.learning.evidence import chances, evidence_on
from polyarm.schemas.decisions import Visit
from polyarm.stats.arrays import Array
from polyarm.stats.context.model import Predictor
from polyarm.stats.draw import thresholds
from polyarm.stats.evidence import Evidence
from polyarm.stats.gain import divergence


class Odds(NamedTuple):
    probabilities: list[float]
    thresholds: list[float]
    divergence: float


def odds_of(probabilities: Array) -> list[Odds]:
    """One for each row, as lists: they are much quicker than arrays for one draw at a time."""
    columns = probabilities, thresholds(probabilities), divergence(probabilities)
    return list(map(Odds, *(column.tolist() for column in columns)))


class Bookmaker:
    """Gives every visitor the same odds."""

    __slots__ = ("_evidence", "_known", "_now", "_state", "usual")

    def __init__(self, state: State, now: int) -> None:
        self._state, self._now = state, now
        self._evidence: Evidence | None = None
        self._known: dict[tuple[int, ...], Odds] = {}
        self.usual: Odds | None = None  # among the candidates

    def odds(self, visit: Visit, offer: tuple[int, ...]) -> Odds:
        if offer is self._state.candidates and self.usual:
            return self.usual
        if offer not in self._known:
            self._known[offer] = odds_of(chances(self._state, self.evidence(visit), offer))[0]
        return self._known[offer]

    def evidence(self, visit: Visit) -> Evidence:
        self._evidence = self._evidence or evidence_on([self._state], self._now)
        return self._evidence


class PersonalBookmaker(Bookmaker):
    """Gives each of a batch's visitors the odds for its context."""

    __slots__ = ("_prediction", "_rows", "_usual")

    def __init__(self, state: State, now: int, predictor: Predictor, visits: list[Visit]) -> None:
        super().__init__(state, now)
        self._rows = {id(visit): row for row, visit in enumerate(visits)}
        self._prediction = predictor.evidence([visit.context for visit in visits], evidence_on([state], now))
        self._usual: list[Odds] = []

    def odds(self, visit: Visit, offer: tuple[int, ...]) -> Odds:
        if offer is not self._state.candidates:
            return odds_of(chances(self._state, self.evidence(visit), offer))[0]
        self._usual = self._usual or odds_of(chances(self._state, self._prediction, offer))
        return self._usual[self._rows[id(visit)]]

    def evidence(self, visit: Visit) -> Evidence:
        return self._prediction.row(self._rows[id(visit)])


def bookmaker_for(state: State, now: int, personal: Personal | None, visits: list[Visit]) -> Bookmaker:
    return PersonalBookmaker(state, now, personal.predictor, visits) if personal else Bookmaker(state, now)
