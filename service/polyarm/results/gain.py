"""What experiments have earned, against an even split or against one arm."""

from functools import partial

import numpy as np
from cachetools import LRUCache

from polyarm.counting.offer import FIRST_PAIR, FIRST_SET, SIZES, membership, were_drawn
from polyarm.counting.state import State, state_of
from polyarm.counting.stored_sums import periods_of, read_sums
from polyarm.errors import ApiError
from polyarm.learning.evidence import evidence_on
from polyarm.schemas.replies import Gain, TotalGain
from polyarm.serving.reader import Reader
from polyarm.stats import gain
from polyarm.stats.arrays import Array
from polyarm.stats.cells import POSITION_STEP
from polyarm.stats.gain import Tally, TiltedSums
from polyarm.stats.rules import CountingRules
from polyarm.storage import catalog, statements
from polyarm.storage.session import Session

EXPERIMENTS_PER_READ = 10
UNTOLD_SHARE = 0.01  # of the draws, for which the sums may not say whether an arm was on offer

# By serial, version and arm. Most of a long list of experiments no longer changes.
_tallies = LRUCache[tuple[int, int, str | None], tuple[CountingRules, Tally | None]](maxsize=50_000)


def tally_of(state: State, stored: Array, versus: int | None, now: int) -> Tally | None:
    """None if the sums do not tell where the arm `versus` was on offer."""
    choices = stored[1].astype(np.int64)
    stored = stored[:, were_drawn(choices) & (choices < POSITION_STEP)]
    (named, choices, arms), sums = stored[:3].astype(np.int64), TiltedSums(*stored[3:])
    period, _ = periods_of(named, sums.selections)
    plain = evidence_on([state], now, plain=True)
    if versus is None:
        return gain.against_even_split(period, sums, state.row.divergence, plain)
    own, (is_told, offered) = arms == versus, membership(choices, versus)
    # A hash tells nothing, but the arm is in the sets that it was drawn from, and in that of all active arms.
    its_sets = [*choices[own], *([state.choices_among(state.active)] if versus in state.active else [])]
    offered |= (choices >= FIRST_SET) & (choices < FIRST_PAIR) & np.isin(choices, its_sets)
    if sums.selections[~(is_told | offered)].sum() > UNTOLD_SHARE * sums.selections.sum():
        return None
    return gain.against_one_arm(period, choices, np.where(offered, choices % SIZES, 0), own, sums, plain)


def gain_of(tallies: list[Tally], rules: CountingRules, versus: str | None) -> Gain | None:
    if not (found := gain.interval(tallies, rules)):
        return None
    total, radius = found
    otherwise = sum(tally.earned for tally in tallies) - total
    relative = total / float(otherwise) if otherwise > 0 and rules.low >= 0 else None
    return Gain(versus, total, total - radius, total + radius, relative)


async def add_up(reader: Reader, text: str, versus: str | None) -> TotalGain:
    listed = await reader.run(partial(catalog.search, text=text, pinned=None, before=None, limit=None))
    known = {serial: _tallies.get((serial, version, versus)) for serial, version in listed}
    missing = [serial for serial, found in known.items() if found is None]
    for start in range(0, len(missing), EXPERIMENTS_PER_READ):
        for state, tally in await reader.run(partial(_read, missing[start:][:EXPERIMENTS_PER_READ], versus)):
            known[state.row.serial] = _tallies[state.row.serial, state.row.version, versus] = (
                state.rules,
                tally,
            )
    found = [each for each in known.values() if each]
    if len(ranges := sorted({(rules.low, rules.high) for rules, _ in found})) > 1:
        named = " and ".join(f"{low:g} to {high:g}" for low, high in ranges[:2])
        raise ApiError(
            "mixed_ranges",
            f"These experiments have different reward ranges, such as {named}. Narrow q to one kind.",
        )
    tallies = gain.summable([tally for _, tally in found if tally])
    total = gain_of(tallies, CountingRules(*ranges[0]), versus) if tallies else None
    counts = len(listed), len(listed) - len(tallies)
    if total is None:
        return TotalGain(versus, None, None, None, None, *counts)
    return TotalGain(versus, total.total, total.low, total.high, total.relative, *counts)


def _read(serials: list[int], versus: str | None, session: Session) -> list[tuple[State, Tally | None]]:
    found = []
    for state in map(state_of, statements.load_experiments(session, serials)):
        if isinstance(state, State):
            arm, tally = None if versus is None else state.numbers.get(versus), None
            if not state.recount and (versus is None or arm is not None):
                tally = tally_of(state, read_sums(session, state), arm, session.now())
            found.append((state, tally))
    return found
