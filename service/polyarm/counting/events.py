"""A decision's reward is the sum of its events, each of which has a name. So is its credit."""

from decimal import Decimal
from typing import TypeAlias

from pydantic_core import from_json, to_json

from polyarm.storage.rows import DecisionRow

Events: TypeAlias = dict[str, float]

UNNAMED = ""


def events_of(decision: DecisionRow) -> Events:
    if decision.events is not None:
        return dict(from_json(decision.events))
    return (
        {UNNAMED: decision.reward} if decision.outcome == "rewarded" and decision.reward is not None else {}
    )


def credit_of(decision: DecisionRow) -> Events:
    """Its own events, and those of its visitor's that count for it too."""
    return events_of(decision) if decision.credit is None else dict(from_json(decision.credit))


def total(events: Events) -> float:
    """Added as the decimals that were sent, so that refunds of 0.1 and 0.2 take 0.3 to exactly 0."""
    if len(events) == 1:
        [only] = events.values()
        return only
    return float(sum(Decimal(repr(value)) for value in events.values()))


def as_text(events: Events) -> str:
    return to_json(events).decode()
