"""The rules of select, for one experiment in one batch.

A request is checked in full before it changes anything, so one that is refused leaves no trace.
"""

import logging
import math
import threading
from bisect import bisect
from random import Random
from typing import NamedTuple

from cachetools import TTLCache, cached
from pydantic_core import to_json

from polyarm.bandits.draw import seeded_uniform, thresholds
from polyarm.bandits.evidence import Evidence
from polyarm.bandits.values import Array
from polyarm.engine import choices
from polyarm.engine.decisions import returning
from polyarm.engine.decisions.recalled import Recalled
from polyarm.engine.weighing import chances, evidence_on
from polyarm.errors import ApiError
from polyarm.fields import NO_KEY
from polyarm.schemas.decisions import SelectRequest
from polyarm.schemas.replies import Decision
from polyarm.storage.rows import TOKEN_BITS, DecisionRow

logger = logging.getLogger(__name__)


class Odds(NamedTuple):
    probabilities: list[float]
    thresholds: list[float]


def odds_of(probabilities: Array) -> list[Odds]:
    """One for each row, as lists: they are much quicker than arrays for one draw at a time."""
    return list(map(Odds, probabilities.tolist(), thresholds(probabilities).tolist()))


class Selector:
    __slots__ = ("_evidence", "_random", "_recalled", "_restricted", "_state", "usual_odds")

    def __init__(self, recalled: Recalled, random: Random) -> None:
        self._recalled = recalled
        self._state = recalled.ledger.state
        self._random = random
        self._evidence: Evidence | None = None  # as it stood before the batch
        self._restricted: dict[tuple[int, ...], tuple[Odds, str, int]] = {}
        self.usual_odds: Odds | None = None  # of a select without `eligible`

    def select(self, request: SelectRequest) -> Decision:
        state, key = self._state, request.key
        offer = state.candidates if request.eligible is None else self._narrow(request.eligible)
        if key == NO_KEY:
            _warn_of_missing_keys(state.row.id)
            key = None
        earlier = credits_to = None
        if held := self._recalled.held_by(key):
            earlier = returning.to_repeat(state, held, offer)
            before = earlier.number if earlier and not choices.had_no_rival(earlier.choices) else math.inf
            credits_to = returning.credited(state, [other for other in held if other.number < before], offer)
            if earlier and (earlier is not returning.last_given(held) or earlier.credits_to != credits_to):
                self._recalled.ledger.give_again(earlier, credits_to)
        decision = earlier or self._draw(key, offer, credits_to)
        return Decision(decision.id, state.arms[decision.arm].name, None, decision.probability, bool(earlier))

    def _narrow(self, names: list[str]) -> tuple[int, ...]:
        state = self._state
        if offer := {state.number_of(name) for name in names}.intersection(state.candidates):
            return state.candidates if len(offer) == len(state.candidates) else tuple(sorted(offer))
        pinned = state.definition.pinned_arm
        needed = "at least one active arm" if pinned is None else f"the pinned arm, {pinned!r}"
        raise ApiError("no_eligible_arm", f"No arm is left to choose from: eligible must include {needed}.")

    def _draw(self, key: str | None, offer: tuple[int, ...], credits_to: str | None) -> DecisionRow:
        state, seed, logged = self._state, self._state.definition.seed, None
        if offer is state.candidates:
            self.usual_odds = odds = self.usual_odds or self._odds(offer)
            among = state.usual_choices
            if state.definition.pinned_arm is not None:
                logged = to_json(offer).decode()
        else:
            if offer not in self._restricted:
                self._restricted[offer] = (
                    self._odds(offer),
                    to_json(offer).decode(),
                    state.choices_among(offer),
                )
            odds, logged, among = self._restricted[offer]
        uniform = self._random.random() if seed is None else seeded_uniform(seed, state.row.decisions + 1)
        drawn, token = bisect(odds.thresholds, uniform), self._random.getrandbits(TOKEN_BITS)
        if credits_to:
            among = returning.as_counted(among, credits_to)
        decision = self._recalled.ledger.decide(
            offer[drawn], odds.probabilities[drawn], offer, logged, among, key, token
        )
        decision.credits_to = credits_to
        self._recalled.learn(decision)
        return decision

    def _odds(self, offer: tuple[int, ...]) -> Odds:
        self._evidence = self._evidence or evidence_on([self._state], self._recalled.ledger.now)
        return odds_of(chances(self._state, self._evidence, offer))[0]


@cached(TTLCache(maxsize=1, ttl=60), key=lambda _: None, lock=threading.Lock())
def _warn_of_missing_keys(id: str | None) -> None:
    logger.warning(
        "A select on %r had a key that is blank or like 'undefined' or 'null', which is what a missing id "
        "turns into. Such selects are served as if they had no key.",
        id,
    )
