"""Filling in what the decisions of format 0001 lack: their offers, and their credits to earlier decisions.

A migration cannot rewrite a long log without holding up the service. So this is done a chunk at a time, just
ahead of the rebuild that follows the upgrade. Until then such a decision is valid, with an unknown offer.
"""

from dataclasses import astuple

from pydantic_core import from_json
from sqlalchemy import select

from polyarm.counting.events import UNNAMED, events_of
from polyarm.counting.offer import Reason, decode
from polyarm.counting.open_period import SETS_PER_PERIOD, as_pair
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.serving import returning
from polyarm.serving.decision_cache import DecisionCache
from polyarm.stats.gain import gain_weight
from polyarm.storage import statements, sums
from polyarm.storage.rows import DecisionRow
from polyarm.storage.session import Upsert
from polyarm.storage.tables import decisions

_COMPLETE = Upsert(decisions, replace=["offer", "divergence", "credits_to"])


def complete(unit: UnitOfWork, after: int, through: int) -> None:
    """Complete the decisions after one number and through another, where they are of format 0001."""
    session, serial = unit.session, unit.state.row.serial
    in_chunk = decisions.c.experiment == serial, decisions.c.number.between(after + 1, through)
    incomplete = select(decisions.c.number).where(*in_chunk, decisions.c.offer.is_(None))
    numbers = set(session.execute(incomplete).scalars())
    if not numbers:
        return
    rows = [
        row for row in statements.decisions_between(session, serial, after, through) if row.number in numbers
    ]
    keys = sorted({(serial, row.key) for row in rows if row.key is not None})
    cache = DecisionCache(unit)
    # The chunk's rows are added first: the cache keeps the first copy of a row, and these are the ones to
    # change.
    for row in (*rows, *statements.load_decisions(session, statements.BY_KEY, keys)):
        cache.add(row)

    live = sums.load_keys(session, serial, unit.state.row.generation)
    assert unit.state.next_generation
    rebuilt = sums.load_keys(session, serial, unit.state.next_generation.generation)
    period, last_arm, sets = None, 0, set[int]()
    for row in rows:
        if row.period != period:
            period = row.period
            # Arms are numbered as they are added, so the highest that has been seen tells which there were.
            last_arm = max((arm for _, seen_in, _, arm in live if seen_in <= period), default=row.arm)
            sets = {code for _, seen_in, code, _ in rebuilt if seen_in == period}
            sets = {code for code in sets if decode(code).reason is Reason.DRAWN}
        if row.probability is not None:  # otherwise it is a reward without a select, whose offer is unknown
            arms = tuple(from_json(row.eligible) if row.eligible else range(last_arm + 1))
            _complete_draw(cache, row, arms, sets)
    session.upsert({_COMPLETE: [astuple(row) for row in rows]})


def _complete_draw(cache: DecisionCache, row: DecisionRow, arms: tuple[int, ...], sets: set[int]) -> None:
    """Give a decision what it would have had if this version had made it. `sets` are those of its period."""
    unit, state = cache.unit, cache.state
    earlier = [other for other in cache.held_by(row.key) if other.number < row.number]
    row.credits_to = row.credits_to or returning.decisions_to_credit(state, earlier, arms)
    is_pinned = state.definition.pinned_arm is not None and arms == state.candidates
    offer = returning.as_counted(state.offer_of(arms, pinned=is_pinned), row.credits_to)
    if offer.reason is Reason.DRAWN and offer.code not in sets:
        if row.eligible is not None and len(sets) >= SETS_PER_PERIOD:
            offer = as_pair(state, arms, row.arm, row.number)
        else:
            sets.add(offer.code)
            unit.note_offered(arms, row.number)
    row.offer = offer.code
    if offer.had_rivals and row.probability:
        unit.note_offered([row.arm], row.number)
        # The other arms' probabilities were not logged. The squared gain weight is an unbiased estimate.
        row.divergence = gain_weight(row.probability, len(arms)) ** 2
    if (value := events_of(row).get(UNNAMED)) is not None:
        returning.pass_on(cache, row, None, UNNAMED, value, replace=False)
