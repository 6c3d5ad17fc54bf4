"""From a row of the log to what it adds to the statistics.

This depends on nothing but the row and the experiment's rules. So counting the log afresh gives the same
statistics as counting each update as it came, apart from the few that `rebuild._reconciled` names.
"""

import math

from pydantic_core import from_json

from polyarm.clock import SECOND
from polyarm.counting.events import UNNAMED, Events, credited_events_of, events_of, total
from polyarm.counting.metrics import Series
from polyarm.counting.offer import Offer, decode
from polyarm.stats.cells import UNKNOWN_OFFER
from polyarm.stats.contribution import Contribution
from polyarm.stats.gain import gain_weight
from polyarm.stats.rules import CountingRules
from polyarm.storage.rows import DecisionRow


def contribution_of(decision: DecisionRow, rules: CountingRules) -> Contribution[float] | None:
    """What the decision adds to the reward's statistics. An excluded one adds nothing."""
    if decision.excluded_by:
        return None
    offer, pending, reward = decode(decision.offer), decision.outcome == "pending", decision.reward

    awaited, credit = False, None
    if not offer.is_substitute:
        shared = decision.credited_events and credited_events_of(decision)
        credit = total(shared) if shared else reward
        if credit is None:
            awaited = pending
        elif credit > rules.cap:
            credit = rules.cap

    log_delay = None
    if decision.rewarded_at is not None:
        delay = (decision.first_rewarded_at or decision.rewarded_at) - decision.decided_at
        log_delay = math.log1p(delay / SECOND) if delay > 0 else 0.0

    weight, gain, divergence = _weights_of(decision, offer)
    decided_at = decision.decided_at / SECOND
    return Contribution(
        decided_at, pending, reward, awaited, credit, log_delay, weight, gain, divergence, decision.predicted
    )


def metric_contribution_of(
    decision: DecisionRow, series: Series, rules: CountingRules, *, is_open: bool
) -> Contribution[float] | None:
    """What the decision adds to one series of a metric. `is_open` is whether its window is."""
    if decision.excluded_by or decision.number <= series.after:
        return None
    events = events_of(decision, series.metric) if decision.metrics else {}
    if series.guards:
        if series.guards == "min" and is_open and UNNAMED not in events:
            events = {}  # named events come in numbers, so the value may still rise
        value = _value_of(events, rules, is_open)
        return Contribution(0.0, pending=is_open and not events, credit=value)

    offer, pending = decode(decision.offer), is_open and not events
    if decision.credited_metrics:
        events = credited_events_of(decision, series.metric)
    credit = None if offer.is_substitute else _value_of(events, rules, is_open)
    weight, _, divergence = _weights_of(decision, offer)
    return Contribution(0.0, pending, credit=credit, draw_weight=weight, divergence=divergence)


def _value_of(events: Events, rules: CountingRules, is_open: bool) -> float | None:
    if events:
        return min(total(events), rules.cap)
    return None if is_open else rules.default


def _weights_of(decision: DecisionRow, offer: Offer) -> tuple[float, float | None, float]:
    """The decision's draw weight, gain weight and divergence."""
    probability = decision.probability
    # A lower position depends on those above it, so it neither compares arms nor counts towards the gain.
    if not (offer.had_rivals and offer.position == 1 and probability):
        return 0.0, None, 0.0
    arms = offer.size or (len(from_json(decision.eligible)) if decision.eligible else 0)
    if offer.anchor == decision.arm:
        weight = (arms - 1) / probability  # the anchor's decision is counted in just one of its pairs
    else:
        weight = 0.0 if offer.code == UNKNOWN_OFFER else 1 / probability
    if not arms:
        return weight, None, 0.0
    return weight, gain_weight(probability, arms), decision.divergence or 0.0
