"""The rules of select, for one experiment in one batch.

A request is checked in full before it changes anything, so one that is refused leaves no trace.
"""

import logging
import math
import secrets
import threading
from bisect import bisect
from random import Random

from cachetools import TTLCache, cached
from pydantic_core import to_json

from polyarm.counting import offer as choices
from polyarm.counting.state import State
from polyarm.errors import ApiError
from polyarm.fields import NO_KEY
from polyarm.learning.evidence import highest
from polyarm.schemas.decisions import SelectRequest, Visit
from polyarm.schemas.replies import Decision, PinnedDecision
from polyarm.serving import returning
from polyarm.serving.decision_cache import Recalled
from polyarm.serving.probabilities import Bookmaker
from polyarm.stats.cells import POSITION_STEP
from polyarm.stats.draw import seeded_uniform
from polyarm.storage.rows import TOKEN_BITS, DecisionRow

logger = logging.getLogger(__name__)


class Selector:
    __slots__ = ("_described", "_random", "_state", "bookmaker", "recalled")

    def __init__(self, recalled: Recalled, bookmaker: Bookmaker, random: Random) -> None:
        self.recalled = recalled
        self.bookmaker = bookmaker
        self._state = recalled.ledger.state
        self._random = random
        self._described: dict[tuple[int, ...], tuple[str, int]] = {}

    def select(self, request: SelectRequest) -> Decision:
        state = self._state
        offer = state.candidates if request.eligible is None else offer_for(state, request, self.bookmaker)
        decision, repeated = self.choose(request, offer)
        reply = Decision if state.definition.pinned_arm is None else PinnedDecision
        return reply(decision.id, state.arms[decision.arm].name, None, decision.probability, repeated)

    def choose(self, visit: Visit, offer: tuple[int, ...]) -> tuple[DecisionRow, bool]:
        """The visitor's decision among these arms, and whether it had been made before."""
        state, credits_to = self._state, None
        if visit.key == NO_KEY:
            _warn_of_missing_keys(state.row.id)
        elif held := self.recalled.held_by(visit.key):
            earlier = returning.to_repeat(state, held, offer)
            before = earlier.number if earlier and not choices.had_no_rival(earlier.choices) else math.inf
            credits_to = returning.credited(state, [other for other in held if other.number < before], offer)
            if earlier:
                if earlier is not returning.last_given(held) or earlier.credits_to != credits_to:
                    self.recalled.ledger.give_again(earlier, credits_to)
                return earlier, True
        is_usual = offer is state.candidates and state.definition.pinned_arm is None
        logged, among = (None, state.usual_choices) if is_usual else self._describe(offer)
        decision = self.draw(
            visit, offer, logged, returning.as_counted(among, credits_to) if credits_to else among
        )
        decision.credits_to = credits_to
        self.keep_context(visit, decision)
        self.recalled.learn(decision)
        return decision, False

    def draw(self, visit: Visit, offer: tuple[int, ...], logged: str | None, among: int) -> DecisionRow:
        ledger, row, definition = self.recalled.ledger, self._state.row, self._state.definition
        odds, seed = self.bookmaker.odds(visit, offer), definition.seed
        uniform = self._random.random() if seed is None else seeded_uniform(seed, row.decisions + 1)
        # Strangers can collect a public experiment's ids, and enough of them give an ordinary generator away.
        token = (secrets.randbits if definition.public else self._random.getrandbits)(TOKEN_BITS)
        drawn = bisect(odds.thresholds, uniform)
        decision = ledger.decide(
            offer[drawn], odds.probabilities[drawn], offer, logged, among, visit.key or None, token
        )
        if among < POSITION_STEP:
            row.divergence += odds.divergence
        return decision

    def keep_context(self, visit: Visit, decision: DecisionRow, holder: int | None = None) -> None:
        """A list stores it once. Its other decisions store the number of the one that is its `holder`."""
        if visit.context:
            text = to_json(holder or visit.context, inf_nan_mode="null").decode()
            self.recalled.ledger.contexts.append((decision.experiment, decision.number, text))

    def _describe(self, offer: tuple[int, ...]) -> tuple[str, int]:
        """The offer as it is logged, and as choices."""
        if offer not in self._described:
            pinned = self._state.definition.pinned_arm is not None and len(offer) == 1
            self._described[offer] = to_json(offer).decode(), self._state.choices_among(offer, pinned=pinned)
        return self._described[offer]


def eligible_arms(state: State, visit: Visit) -> tuple[int, ...]:
    """The active arms that it allows, whatever is pinned."""
    if visit.eligible is None:
        return state.active
    arms = {state.number_of(name) for name in visit.eligible}.intersection(state.active)
    return state.active if len(arms) == len(state.active) else tuple(sorted(arms))


def offer_for(state: State, visit: Visit, bookmaker: Bookmaker) -> tuple[int, ...]:
    """The arms that a select is drawn among."""
    arms, pinned = eligible_arms(state, visit), state.definition.pinned_arm
    if pinned is None and arms:
        return arms
    if state.candidates[0] in arms:
        return state.candidates
    if state.life.ended_at is not None and arms:  # nobody chose this pin, so it must not break a caller
        return (highest(state, bookmaker.evidence(visit), arms),)
    raise no_arm_left(None if state.life.ended_at else pinned)


def no_arm_left(pinned: str | None) -> ApiError:
    needed = "at least one active arm" if pinned is None else f"the pinned arm, {pinned!r}"
    return ApiError("no_eligible_arm", f"No arm is left to choose from: eligible must include {needed}.")


@cached(TTLCache(maxsize=1, ttl=60), key=lambda _: None, lock=threading.Lock())
def _warn_of_missing_keys(id: str | None) -> None:
    logger.warning(
        "A select on %r had a key that is blank or like 'undefined' or 'null', which is what a missing id "
        "turns into. Such selects are served as if they had no key.",
        id,
    )
