"""Visitors who come back.

A visitor whose arm is no longer on offer has to be shown another, while the visitors of other arms keep
theirs. If what they then earn were lost to their first decision, that arm would look worse for having been
away. So a drawn decision is credited with all that its visitor later earns among the same arms, whichever
arm is shown.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from pydantic_core import from_json, to_json

from polyarm import limits
from polyarm.counting.events import Events, credited_events_of, events_of, total
from polyarm.counting.offer import Offer, decode
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.serving.decision_cache import DecisionCache
from polyarm.stats.rules import CountingRules
from polyarm.storage.rows import DecisionRow

_given_at, _number = attrgetter("given_at"), attrgetter("number")


def to_repeat(
    state: ExperimentState, held: Sequence[DecisionRow], arms: tuple[int, ...]
) -> DecisionRow | None:
    """The visitor's earliest decision for one of these arms.

    One that a pin made lasts only as long as a pin.
    """
    fitting = [decision for decision in held if decision.arm in arms]
    for decision in fitting:
        if not decode(decision.offer).is_pinned:
            return decision
    return fitting[0] if fitting and state.definition.pinned_arm is not None else None


def judged(state: ExperimentState, held: Sequence[DecisionRow]) -> list[DecisionRow]:
    return [decision for decision in held if decision.arm in state.arms and state.is_judged(decision)]


def last_given(held: Sequence[DecisionRow]) -> DecisionRow:
    return max(held, key=_given_at)


def current(state: ExperimentState, held: Sequence[DecisionRow]) -> DecisionRow:
    """The decision that the visitor was last given, unless an alias has since brought an earlier one."""
    last = last_given(held)
    under_other_keys = [each for each in held if each.key != last.key and each.number < last.number]
    if not under_other_keys:
        return last
    arms = tuple(from_json(last.eligible)) if last.eligible else state.active
    return to_repeat(state, under_other_keys, arms) or last


def decisions_to_credit(
    state: ExperimentState, others: Sequence[DecisionRow], arms: tuple[int, ...]
) -> str | None:
    """The numbers, as JSON, of those of a visitor's decisions that were drawn among any of these arms."""
    if state.rules.step_size:  # it cannot add to a reward once that is counted
        return None
    numbers = [
        decision.number
        for decision in others
        if decode(decision.offer).had_rivals
        and (decision.eligible is None or not set(arms).isdisjoint(from_json(decision.eligible)))
    ]
    return to_json(numbers).decode() if numbers else None


def as_counted(offer: Offer, credits_to: str | None) -> Offer:
    """A decision that had no rival and credits another is a substitute, or its visitor would count twice."""
    return offer.as_substitute() if credits_to and not offer.had_rivals else offer


def pass_on(
    cache: DecisionCache, decision: DecisionRow, metric: str | None, name: str, value: float, *, replace: bool
) -> None:
    """Credit a decision's event to the other decisions that it counts for."""
    if _withholds(cache.state, decision):
        return
    for number in from_json(decision.credits_to or "[]"):
        other = cache.by_number.get(number)
        if other and (credit := with_event(cache.state, other, metric, name, value, replace=replace)):
            cache.unit.credit(other, metric, credit)


def with_event(
    state: ExperimentState,
    decision: DecisionRow,
    metric: str | None,
    name: str,
    value: float,
    *,
    replace: bool,
) -> Events | None:
    """The decision's credited events with this one. None if the decision itself would have refused it."""
    credit = credited_events_of(decision, metric)
    if name in credit and not replace:
        return None
    credit[name] = value
    return credit if _fits(credit, state.rules_for(metric)) else None


def credit_afresh(
    unit: UnitOfWork,
    decision: DecisionRow,
    metric: str | None,
    names: Iterable[str],
    lenders: list[DecisionRow],
) -> None:
    """Work out again what a decision is credited with under these events' names, after an exclusion.

    `lenders` are the decisions whose events count for it. Its own come first, and then the earliest lender's.
    """
    available: Events = {}
    for lender in sorted(lenders, key=_number, reverse=True):
        if not _withholds(unit.state, lender):
            available |= events_of(lender, metric)
    available |= events_of(decision, metric)
    credit = credited_events_of(decision, metric)
    for name in names:
        credit.pop(name, None)
        if name in available:
            credit[name] = available[name]
    if credit != credited_events_of(decision, metric) and _fits(credit, unit.state.rules_for(metric)):
        unit.credit(decision, metric, credit)


def _withholds(state: ExperimentState, decision: DecisionRow) -> bool:
    return state.excluded is not None and state.excluded.withholds(decision.excluded_by)


def _fits(credit: Events, rules: CountingRules) -> bool:
    return not credit or (rules.low <= total(credit) <= rules.high and len(credit) <= limits.EVENTS)
