"""Which period and offer a new decision is counted under.

A period is a run of decisions that are close enough in time to be compared. It is named by the time of its
first decision, and ends with its last.
"""

import math

from polyarm.clock import SECOND
from polyarm.counting.offer import UNKNOWN, Offer
from polyarm.counting.state import ExperimentState
from polyarm.stats.draw import seeded_uniform
from polyarm.stats.periods import length_after_alarm, period_length
from polyarm.storage.rows import ExperimentRow, PeriodRow

LONGEST_PERIOD = 3600 * SECOND
# A pause in the traffic ends a period. That is a silence at least this long, and this many times the usual.
SHORTEST_PAUSE, PAUSE_FACTOR = 30 * SECOND, 10
# A guardrail sees no finer than a period, and a fresh fault must not be lost among the good decisions of one.
LONGEST_GUARDED_PERIOD = 500  # decisions
GAPS_REMEMBERED = 10  # the usual silence is a moving average over about so many

# Each set of arms has its own cells, so a period takes only so many different `eligible` lists. Decisions
# with further lists are counted in pairs of arms, unless there are too many arms for that as well.
SETS_PER_PERIOD, MOST_ARMS_IN_PAIRS = 32, 60
_PAIRING_SEED = 1 << 64  # no experiment can have this seed, so pairing is independent of its draws


def enter_period(state: ExperimentState, now: int) -> PeriodRow | None:
    """Note a decision made now. If that starts a new period, return the one that it closes."""
    row, closed = state.row, None
    gap = now - row.last_decided_at
    is_pause = gap >= SHORTEST_PAUSE and gap > PAUSE_FACTOR * row.usual_gap
    if is_pause or row.decisions >= row.period_full_at or now - row.period >= LONGEST_PERIOD:
        closed = open_period(row)
        row.period, row.period_offers = now, ""
        length = period_length(len(state.active), row.decisions)
        if state.has_guardrails:
            length = min(length, max(LONGEST_GUARDED_PERIOD, period_length(len(state.active), 0)))
        if row.alarm_at:
            length = min(
                length, length_after_alarm(len(state.active), row.decisions - row.decisions_at_alarm)
            )
        row.period_full_at = row.decisions + length
        state.period_offers.clear()
    if row.decisions:
        row.usual_gap += (gap - row.usual_gap) // GAPS_REMEMBERED
    row.last_decided_at = now
    return closed


def open_period(row: ExperimentRow) -> PeriodRow | None:
    """The period that takes new decisions, as far as it goes. There is none before the first decision."""
    return PeriodRow(row.period, row.last_decided_at) if row.decisions else None


def as_pair(state: ExperimentState, arms: tuple[int, ...], drawn: int, number: int) -> Offer:
    """The offer to count a decision under when its period has no room for its set of arms.

    It counts as a draw between its arm and the anchor, which is the set's best arm so far. If the anchor
    itself was drawn, it is paired with another arm at random, and weighs more to make up for that. So both
    arms of a pair stand for the same visitors: those who were offered both, with that anchor.
    """
    stats = state.live.stats
    if len(stats) > MOST_ARMS_IN_PAIRS:
        return UNKNOWN
    anchor = max(arms, key=lambda arm: stats[arm].mean if arm in stats else -math.inf)
    if drawn != anchor:
        return Offer.pair(anchor, drawn)
    others = [arm for arm in arms if arm != anchor]
    return Offer.pair(anchor, others[int(seeded_uniform(_PAIRING_SEED, number) * len(others))])
