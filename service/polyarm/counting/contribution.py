"""From a row of the log to what it adds to the statistics.

This depends on nothing but the row and the experiment's rules. So counting the log afresh gives the same
statistics as counting each update as it came, apart from the few that `rebuild._reconciled` names.
"""

import math

from pydantic_core import from_json

from polyarm.clock import SECOND
from polyarm.counting.events import credited_events_of, total
from polyarm.counting.offer import decode
from polyarm.stats.cells import UNKNOWN_OFFER
from polyarm.stats.contribution import Contribution
from polyarm.stats.gain import gain_weight
from polyarm.stats.rules import CountingRules
from polyarm.storage.rows import DecisionRow


def contribution_of(decision: DecisionRow, rules: CountingRules) -> Contribution[float]:
    offer, probability = decode(decision.offer), decision.probability
    pending, reward = decision.outcome == "pending", decision.reward

    awaited, credit = False, None
    if not offer.is_substitute:
        credit = reward if decision.credited_events is None else total(credited_events_of(decision))
        if credit is None:
            awaited = pending
        elif credit > rules.cap:
            credit = rules.cap

    log_delay = None
    if decision.rewarded_at is not None:
        delay = (decision.first_rewarded_at or decision.rewarded_at) - decision.decided_at
        log_delay = math.log1p(delay / SECOND) if delay > 0 else 0.0

    # A lower position depends on those above it, so it neither compares arms nor counts towards the gain.
    weight = gain = divergence = 0.0
    if offer.had_rivals and offer.position == 1 and probability:
        arms = offer.size or (len(from_json(decision.eligible)) if decision.eligible else 0)
        if offer.anchor == decision.arm:
            # The anchor's decision is counted in just one of its pairs, so it is weighted up.
            weight = (arms - 1) / probability
        elif offer.code != UNKNOWN_OFFER:
            weight = 1 / probability
        if arms:
            gain, divergence = gain_weight(probability, arms), decision.divergence or 0.0

    decided_at = decision.decided_at / SECOND
    return Contribution(
        decided_at, pending, reward, awaited, credit, log_delay, weight, gain, divergence, decision.predicted
    )
