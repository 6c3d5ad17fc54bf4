"""Visitors who come back.

One whose arm is not on offer has to be shown another, while the visitors of other arms keep theirs. If what
it then earns were lost to its first decision, that arm would look worse for having been away. So a drawn
decision is credited with all that its visitor earns wherever it had a rival on offer, whatever is shown.
"""

from collections.abc import Sequence
from operator import attrgetter

from pydantic_core import from_json, to_json

from polyarm import limits
from polyarm.counting import offer as choices
from polyarm.counting.events import Events, credit_of, total
from polyarm.counting.state import State
from polyarm.serving.decision_cache import Recalled
from polyarm.storage.rows import DecisionRow

_given_at = attrgetter("given_at")


def to_repeat(state: State, held: Sequence[DecisionRow], offer: tuple[int, ...]) -> DecisionRow | None:
    """The earliest whose arm is on offer. One that a pin made lasts only as long as that arm is pinned."""
    fitting = [decision for decision in held if decision.arm in offer]
    for decision in fitting:
        if not choices.is_pinned(decision.choices):
            return decision
    return fitting[0] if fitting and state.definition.pinned_arm is not None else None


def last_given(held: Sequence[DecisionRow]) -> DecisionRow:
    return max(held, key=_given_at)


def current(state: State, held: Sequence[DecisionRow]) -> DecisionRow:
    """The decision that was last given, unless an alias has since brought an earlier one to hold instead."""
    last = last_given(held)
    if others := [
        decision for decision in held if decision.key != last.key and decision.number < last.number
    ]:
        offer = tuple(from_json(last.eligible)) if last.eligible else state.active
        return to_repeat(state, others, offer) or last
    return last


def credited(state: State, others: Sequence[DecisionRow], offer: tuple[int, ...]) -> str | None:
    """Those of a visitor's decisions that were drawn among any of the arms on offer, as JSON."""
    if state.rules.step_size:  # it cannot add to a reward once counted
        return None
    numbers = [
        decision.number
        for decision in others
        if not choices.had_no_rival(decision.choices)
        and (decision.eligible is None or not set(offer).isdisjoint(from_json(decision.eligible)))
    ]
    return to_json(numbers).decode() if numbers else None


def as_counted(among: int, credits_to: str | None) -> int:
    """A decision that had no rival and credits another would only count its visitor twice."""
    return among | choices.STAND_IN if credits_to and choices.had_no_rival(among) else among


def pass_on(recalled: Recalled, decision: DecisionRow, name: str, value: float, *, replace: bool) -> None:
    """Credit a decision's event to the others that it counts for."""
    for number in from_json(decision.credits_to or "[]"):
        other = recalled.by_number.get(number)
        if other and (credit := with_event(recalled.ledger.state, other, name, value, replace=replace)):
            recalled.ledger.credit(other, credit)


def with_event(
    state: State, decision: DecisionRow, name: str, value: float, *, replace: bool
) -> Events | None:
    """Its credit with this event, or None where a visitor who had kept it would have been refused."""
    credit = credit_of(decision)
    if name in credit and not replace:
        return None
    credit[name] = value
    fits = state.rules.low <= total(credit) <= state.rules.high and len(credit) <= limits.EVENTS
    return credit if fits else None
