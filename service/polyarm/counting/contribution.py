"""From a row of the log to what it adds to the statistics.

This depends on nothing but the row and the experiment's rules. So counting the log afresh gives the same
statistics as counting each change as it came.
"""

from pydantic_core import from_json

from polyarm.clock import SECOND
from polyarm.counting.events import credited_events_of, total
from polyarm.counting.offer import Offer, Reason, decode
from polyarm.stats.contribution import Contribution
from polyarm.stats.gain import gain_weight
from polyarm.stats.rules import CountingRules
from polyarm.storage.rows import DecisionRow


def contribution_of(decision: DecisionRow, rules: CountingRules) -> Contribution[float]:
    offer = decode(decision.offer)
    pending = decision.outcome == "pending"
    contribution = Contribution(decision.decided_at / SECOND, pending, decision.reward)

    if not offer.is_substitute:
        credit = decision.reward if decision.credit is None else total(credited_events_of(decision))
        if credit is None:
            contribution.awaited = pending
        else:
            contribution.credit = credit if credit < rules.cap else rules.cap

    if decision.rewarded_at is not None:
        delay = ((decision.first_rewarded_at or decision.rewarded_at) - decision.decided_at) / SECOND
        contribution.delay = delay if delay < rules.window else rules.window

    # A lower position depends on those above it, so it neither compares arms nor counts towards the gain.
    if offer.had_rivals and offer.position == 1 and decision.probability:
        arms = offer.size or _eligible_count(decision)
        contribution.weight = _visitors_stood_for(decision, offer, arms) / decision.probability
        contribution.gain_weight = gain_weight(decision.probability, arms) if arms else 0.0
        contribution.divergence = decision.divergence or 0.0
    return contribution


def _eligible_count(decision: DecisionRow) -> int:
    return len(from_json(decision.eligible)) if decision.eligible else 0


def _visitors_stood_for(decision: DecisionRow, offer: Offer, arms: int) -> int:
    """How many like draws this one stands for when arms are compared."""
    if offer.reason is Reason.UNKNOWN:
        return 0
    # A draw of a pair's anchor went to just one of the anchor's pairs, chosen at random.
    return arms - 1 if offer.anchor == decision.arm else 1
