"""What experiments have earned, against an even split or against one arm."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache

from polyarm.clock import as_datetime
from polyarm.counting.offer import Offer, Reason, decode, for_each
from polyarm.counting.state import ExperimentState, state_of
from polyarm.counting.sums_table import SumsTable
from polyarm.errors import ApiError
from polyarm.learning.evidence import evidence_so_far
from polyarm.results.comparison import finite_or_none
from polyarm.schemas.replies import Gain, GainOfKind, Gains, TotalGain
from polyarm.serving.reader import Reader
from polyarm.stats import gain
from polyarm.stats.evidence import Evidence
from polyarm.stats.gain import GainSums
from polyarm.stats.rules import CountingRules
from polyarm.storage import catalog, statements
from polyarm.storage.session import Session

EXPERIMENTS_PER_READ = 10
FEW_DECISIONS = 5_000  # up to here, the sums of several experiments fit in memory together
UNTOLD_SHARE = 0.01  # the share of draws for which the sums may fail to say whether an arm was on offer


class KnownGain(NamedTuple):
    """The part of an experiment's gain that can be told."""

    sums: GainSums
    draws_left_out: int  # as some arm had next to no chance in them
    until: datetime | None  # the last draw that it covers, if later ones are left out
    first_position_only: bool

    @property
    def is_empty(self) -> bool:
        return self.draws_left_out > 0 and not self.sums.count


_NO_GAIN_YET = KnownGain(GainSums(0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 0, None, first_position_only=False)


class _Part(NamedTuple):
    """One experiment's part in a total."""

    range: tuple[float, float]
    known: KnownGain | None


# By serial, version and arm. Most of a long list of experiments no longer changes.
_parts = LRUCache[tuple[int, int, str | None], _Part](maxsize=50_000)


def known_gain(state: ExperimentState, table: SumsTable, versus: int | None) -> KnownGain | None:
    """Returns None if the sums do not tell where the arm `versus` was on offer."""
    has_lists = any(decode(code).position > 1 for code in set(table.offer.tolist()))
    draws = table.where(for_each(table.offer, lambda offer: offer.had_rivals and offer.position == 1, bool))
    plain, covered = evidence_so_far(state), draws.where(gain.in_fair_periods(draws.period, draws.sums))
    if versus is None:
        sums = gain.against_even_split(covered.period, covered.sums, plain)
    elif (whole := _against_arm(state, draws, versus, plain)) is None:
        return None
    elif not whole.is_starved:  # only this arm's chances matter
        sums, covered = whole, draws
    elif (fair := _against_arm(state, covered, versus, plain)) is None:
        return None
    else:
        sums = fair

    left_out = round(draws.sums.selections.sum() - covered.sums.selections.sum())
    has_stopped = len(covered.period) and covered.period.max() < draws.period.max()
    until = as_datetime(int(table.periods.ends[covered.period.max()])) if has_stopped else None
    return KnownGain(sums, left_out, until, has_lists)


def _against_arm(state: ExperimentState, table: SumsTable, versus: int, plain: Evidence) -> GainSums | None:
    # The code of a large set does not list its arms. But an arm is in the sets that it has been drawn from,
    # and in that of all active arms.
    sums, is_own = table.sums, table.arm == versus
    its_sets = set(table.offer[is_own].tolist())
    if versus in state.active:
        its_sets.add(state.offer_of(state.active).code)

    def includes(offer: Offer) -> bool | None:
        return True if offer.reason is Reason.DRAWN and offer.code in its_sets else offer.includes(versus)

    is_untold = for_each(table.offer, lambda offer: includes(offer) is None, bool)
    if sums.selections[is_untold].sum() > UNTOLD_SHARE * sums.selections.sum():
        return None
    offer_size = for_each(table.offer, lambda offer: offer.size if includes(offer) else 0)
    return gain.against_one_arm(table.period, table.offer, offer_size, is_own, sums, plain)


def gain_of(known: KnownGain, rules: CountingRules, versus: str | None) -> Gain | None:
    found = _total([known.sums], rules)
    return found and Gain(versus, *found, known.until, known.first_position_only)


def _total(gains: list[GainSums], rules: CountingRules) -> tuple[float, float, float, float | None] | None:
    """The total, the ends of its interval, and its size beside what the alternative would have earned."""
    if not (found := gain.total_with_margin(gains, rules)):
        return None
    total, margin = found
    otherwise = sum(each.earned for each in gains) - total
    relative = total / float(otherwise) if otherwise > 0 and rules.low >= 0 else None
    return total, total - margin, total + margin, relative


async def add_up(reader: Reader, wanted: catalog.Filter, versus: str | None) -> TotalGain:
    """The total gain of the experiments that pass a filter. Their rewards must have one range."""
    parts = await _parts_of(reader, wanted, versus)
    ranges = sorted({part.range for part in parts if part})
    if len(ranges) > 1:
        named = " and ".join(f"{low:g} to {high:g}" for low, high in ranges[:2])
        raise ApiError(
            "mixed_ranges",
            f"These experiments have different reward ranges, such as {named}. Narrow q to one kind.",
        )
    return _total_of(list(filter(None, parts)), len(parts), versus)


async def add_up_by_kind(reader: Reader, wanted: catalog.Filter, versus: str | None) -> Gains:
    """A total for each range of rewards among the experiments that pass a filter."""
    by_range = defaultdict(list)
    for part in filter(None, await _parts_of(reader, wanted, versus)):
        by_range[part.range].append(part)
    kinds = [
        GainOfKind(finite_or_none(low), finite_or_none(high), _total_of(parts, len(parts), versus))
        for (low, high), parts in sorted(by_range.items())
    ]
    return Gains(sorted(kinds, key=lambda kind: -kind.gain.experiments))


def _total_of(parts: list[_Part], experiments: int, versus: str | None) -> TotalGain:
    gains = [part.known.sums for part in parts if part.known and not part.known.is_empty]
    found = _total(gains, CountingRules(*parts[0].range)) if gains else None
    total, low, high, relative = found or (None, None, None, None)
    return TotalGain(versus, total, low, high, relative, experiments, experiments - len(gains))


async def _parts_of(reader: Reader, wanted: catalog.Filter, versus: str | None) -> list[_Part | None]:
    """The part of each experiment that passes a filter, or None for one that cannot be read."""
    listed = await reader.run(partial(catalog.search, wanted=wanted))
    parts = {serial: _parts.get((serial, version, versus)) for serial, version in listed}
    missing = [serial for serial, part in parts.items() if part is None]
    for start in range(0, len(missing), EXPERIMENTS_PER_READ):
        read = await reader.run(partial(_read_parts, missing[start : start + EXPERIMENTS_PER_READ], versus))
        for (serial, version), part in read.items():
            parts[serial] = _parts[serial, version, versus] = part
    return [parts[serial] for serial, _ in listed]


def _read_parts(serials: list[int], versus: str | None, session: Session) -> dict[tuple[int, int], _Part]:
    """The parts of those of these experiments that can be read, by serial and version."""
    loaded = map(state_of, statements.load_experiments(session, serials))
    states = [state for state in loaded if isinstance(state, ExperimentState)]
    reportable = [state for state in states if not state.is_unfit_to_report]
    counted = [state for state in reportable if versus is None or versus in state.numbers]
    gains: dict[ExperimentState, KnownGain | None] = dict.fromkeys(counted, _NO_GAIN_YET)
    for state, table in _with_tables(session, [state for state in counted if state.row.decisions]):
        gains[state] = known_gain(state, table, None if versus is None else state.numbers[versus])
    return {
        (state.row.serial, state.row.version): _Part((state.rules.low, state.rules.high), gains.get(state))
        for state in states
    }


def _with_tables(
    session: Session, states: list[ExperimentState]
) -> Iterator[tuple[ExperimentState, SumsTable]]:
    """The small experiments' sums are read together, which saves round trips."""
    small = [state for state in states if state.row.decisions <= FEW_DECISIONS]
    yield from zip(small, SumsTable.load_each(session, small), strict=True)
    yield from ((state, SumsTable.load(session, state)) for state in states if state not in small)
