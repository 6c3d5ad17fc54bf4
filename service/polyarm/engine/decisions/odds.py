"""The chances that one experiment's arms are drawn with in one batch, by the evidence from before it."""

from typing import NamedTuple

from polyarm.bandits.draw import thresholds
from polyarm.bandits.evidence import Evidence
from polyarm.bandits.gain import divergence
from polyarm.bandits.values import Array
from polyarm.engine.state import State
from polyarm.engine.weighing import chances, evidence_on
from polyarm.schemas.decisions import Visit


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
