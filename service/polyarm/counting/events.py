"""A decision's reward is the sum of its events, such as orders and refunds, each of which has a name."""

from decimal import Decimal

from pydantic_core import from_json, to_json

from polyarm.storage.rows import DecisionRow

type Events = dict[str, float]

UNNAMED = ""  # the name of a reward that was sent without one


def events_of(decision: DecisionRow) -> Events:
    """The events that were reported for this decision."""
    if decision.events is not None:
        return dict(from_json(decision.events))
    if decision.outcome == "rewarded" and decision.reward is not None:
        return {UNNAMED: decision.reward}
    return {}


def credited_events_of(decision: DecisionRow) -> Events:
    """The decision's own events, and those of its visitor's other decisions that count for it too."""
    if decision.credited_events is None:
        return events_of(decision)
    return dict(from_json(decision.credited_events))


def total(events: Events) -> float:
    """Add events up as the decimals that were sent, so that refunds of 0.1 and 0.2 take 0.3 to exactly 0."""
    if len(events) == 1:
        [only] = events.values()
        return only
    return float(sum(Decimal(repr(value)) for value in events.values()))


def as_text(events: Events) -> str:
    return to_json(events).decode()
