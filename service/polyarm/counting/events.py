"""A decision's reward is the sum of its events, such as orders and refunds, each of which has a name.

So is its value of each metric. Where a function takes a `metric`, None is the reward.
"""

from decimal import Decimal

from pydantic_core import from_json, to_json

from polyarm.storage.rows import DecisionRow

type Events = dict[str, float]

UNNAMED = ""  # the name of a value that was sent without one


def events_of(decision: DecisionRow, metric: str | None = None) -> Events:
    """The events that were reported for this decision."""
    if metric is not None:
        return by_metric(decision.metrics).get(metric, {})
    if decision.events is not None:
        return dict(from_json(decision.events))
    if decision.outcome == "rewarded" and decision.reward is not None:
        return {UNNAMED: decision.reward}
    return {}


def shared_events_of(decision: DecisionRow, metric: str | None = None) -> Events | None:
    """The decision's credited events, or None if its visitor's other decisions have never added to them."""
    if metric is not None:
        return by_metric(decision.credited_metrics).get(metric)
    return None if decision.credited_events is None else dict(from_json(decision.credited_events))


def credited_events_of(decision: DecisionRow, metric: str | None = None) -> Events:
    """The decision's own events, and those of its visitor's other decisions that count for it too."""
    shared = shared_events_of(decision, metric)
    return events_of(decision, metric) if shared is None else shared


def by_metric(stored: str | None) -> dict[str, Events]:
    return from_json(stored) if stored else {}


def with_metric(stored: str | None, metric: str, events: Events) -> str:
    return to_json(by_metric(stored) | {metric: events}).decode()


def total(events: Events) -> float:
    """Add events up as the decimals that were sent, so that refunds of 0.1 and 0.2 take 0.3 to exactly 0."""
    if len(events) == 1:
        [only] = events.values()
        return only
    return float(sum(Decimal(repr(value)) for value in events.values()))


def as_text(events: Events) -> str:
    return to_json(events).decode()
