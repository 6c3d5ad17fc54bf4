"""The rules of select, for one experiment in one batch.

A select is three steps: get the arms' estimates, turn them into probabilities, and draw. The first two are in
`probabilities`. A request is checked in full before it changes anything, so a refused one leaves no trace.
"""

import logging
import math
import secrets
import threading
from bisect import bisect
from random import Random

from cachetools import TTLCache, cached
from pydantic_core import to_json

from polyarm.counting.offer import Offer, decode
from polyarm.counting.state import ExperimentState
from polyarm.errors import ApiError
from polyarm.fields import NO_KEY
from polyarm.learning.evidence import highest
from polyarm.schemas.decisions import SelectRequest, Visit
from polyarm.schemas.replies import Decision, PinnedDecision
from polyarm.serving import returning
from polyarm.serving.decision_cache import DecisionCache
from polyarm.serving.probabilities import Probabilities
from polyarm.stats.context.vectors import stored_context
from polyarm.stats.draw import seeded_uniform
from polyarm.storage.rows import TOKEN_BITS, DecisionRow

logger = logging.getLogger(__name__)


class Selector:
    __slots__ = ("_described", "_random", "_state", "cache", "probabilities")

    def __init__(self, cache: DecisionCache, probabilities: Probabilities, random: Random) -> None:
        self.cache = cache
        self.probabilities = probabilities
        self._state = cache.state
        self._random = random
        self._described: dict[tuple[int, ...], tuple[str, Offer]] = {}

    def select(self, request: SelectRequest) -> Decision:
        state = self._state
        arms = (
            state.candidates if request.eligible is None else arms_to_draw(state, request, self.probabilities)
        )
        decision, repeated = self.choose(request, arms)
        reply = Decision if state.definition.pinned_arm is None else PinnedDecision
        return reply(decision.id, state.arms[decision.arm].name, None, decision.probability, repeated)

    def choose(self, visit: Visit, arms: tuple[int, ...]) -> tuple[DecisionRow, bool]:
        """The visitor's decision among these arms, and whether they had been given its arm before."""
        state, credits_to, own_arm = self._state, None, None
        if visit.key == NO_KEY:
            _warn_of_missing_keys(state.row.id)
        elif held := self.cache.held_by(visit.key):
            earlier = returning.to_repeat(state, held, arms)
            if earlier and not state.is_judged(earlier):
                # The visitor keeps the arm, but needs a decision whose values the guardrails will see.
                own_arm = (earlier.arm,)
                earlier = returning.to_repeat(state, returning.judged(state, held), own_arm)
            # A drawn decision credits only those before it, or two could credit each other.
            before = earlier.number if earlier and decode(earlier.offer).had_rivals else math.inf
            credits_to = returning.decisions_to_credit(
                state, [other for other in held if other.number < before], arms
            )
            if earlier:
                if earlier is not returning.last_given(held) or earlier.credits_to != credits_to:
                    self.cache.unit.give_again(earlier, credits_to)
                return earlier, True
            arms = own_arm or arms

        is_usual = arms is state.candidates and state.definition.pinned_arm is None
        eligible, offer = (None, state.usual_offer) if is_usual else self._describe(arms)
        decision = self.draw(
            visit, arms, eligible, returning.as_counted(offer, credits_to) if credits_to else offer
        )
        decision.credits_to = credits_to
        if visit.context:
            self.keep_context(visit, decision)
        self.cache.add(decision)
        return decision, own_arm is not None

    def draw(self, visit: Visit, arms: tuple[int, ...], eligible: str | None, offer: Offer) -> DecisionRow:
        """Make a new decision among these arms. `eligible` is how the log shows them."""
        row, definition = self._state.row, self._state.definition
        probabilities, thresholds, divergence, predicted = self.probabilities.among(arms, visit)
        seed = definition.seed
        uniform = self._random.random() if seed is None else seeded_uniform(seed, row.decisions + 1)
        drawn = bisect(thresholds, uniform)
        # Strangers can collect a public experiment's ids, and enough of them give an ordinary generator away.
        token = (secrets.randbits if definition.public else self._random.getrandbits)(TOKEN_BITS)
        decision = DecisionRow(
            row.serial, token, arms[drawn], probabilities[drawn], divergence, eligible, visit.key or None
        )
        if predicted:
            decision.predicted = predicted[drawn]
        if self._state.exclusions:
            decision.excluded_by = self.cache.exclusions_of_next(visit.key, visit.context)
        self.cache.unit.add_decision(decision, offer, arms)
        return decision

    def keep_context(self, visit: Visit, decision: DecisionRow, holder: int | None = None) -> None:
        """Store the visit's context, or the number of the list's decision that has it already."""
        text = str(holder) if holder else stored_context(visit.context or {})
        self.cache.unit.contexts.append((decision.experiment, decision.number, text))

    def _describe(self, arms: tuple[int, ...]) -> tuple[str, Offer]:
        """These arms as the log shows them, and as an offer."""
        if arms not in self._described:
            state = self._state
            stands_in_for_pin = state.ended_at is not None and len(arms) == 1  # see `arms_to_draw`
            pinned = state.definition.pinned_arm is not None and (
                arms == state.candidates or stands_in_for_pin
            )
            self._described[arms] = to_json(arms).decode(), state.offer_of(arms, pinned=pinned)
        return self._described[arms]


def eligible_arms(state: ExperimentState, visit: Visit) -> tuple[int, ...]:
    """The active arms that the visit allows, whatever is pinned."""
    if visit.eligible is None:
        return state.active
    arms = {state.number_of(name) for name in visit.eligible}.intersection(state.active)
    return state.active if len(arms) == len(state.active) else tuple(sorted(arms))


def arms_to_draw(state: ExperimentState, visit: Visit, probabilities: Probabilities) -> tuple[int, ...]:
    """The arms that a select is drawn among: the eligible ones, or the pinned arm alone."""
    arms, pinned = eligible_arms(state, visit), state.definition.pinned_arm
    if pinned is None and arms:
        return arms
    if state.candidates[0] in arms:
        return state.candidates
    if state.ended_at is not None and arms:  # nobody chose this pin, so it must not break a caller
        return (highest(state, probabilities.evidence(visit), arms),)
    raise no_arm_left(None if state.ended_at else pinned)


def no_arm_left(pinned: str | None) -> ApiError:
    needed = "at least one active arm" if pinned is None else f"the pinned arm, {pinned!r}"
    return ApiError("no_eligible_arm", f"No arm is left to choose from: eligible must include {needed}.")


@cached(TTLCache(maxsize=1, ttl=60), key=lambda _: None, lock=threading.Lock())
def _warn_of_missing_keys(id: str | None) -> None:
    """The cache lets this through once a minute."""
    logger.warning(
        "A select on %r had a key that is blank or like 'undefined' or 'null', which is what a missing id "
        "turns into. Such selects are served as if they had no key.",
        id,
    )
