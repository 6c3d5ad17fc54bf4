"""Keeping up the sample of an experiment's log that its model is fitted on.

Only the sample and what is new since the last fit are read, so the work does not follow the log's length.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import from_json

from polyarm.clock import SECOND
from polyarm.counting.events import total
from polyarm.counting.offer import Offer, Reason, for_each
from polyarm.counting.state import ExperimentState
from polyarm.stats.arrays import Array
from polyarm.stats.context.design import Change, Rows
from polyarm.stats.context.fitting import SAMPLE_SIZE
from polyarm.stats.context.sampling import Cutoffs, thin
from polyarm.storage import models, statements
from polyarm.storage.database import Database
from polyarm.storage.rows import TOKEN_BITS
from polyarm.storage.session import Lookup, Row

CONTEXT_BYTES = 64 * 1024 * 1024
LONGEST_BACKLOG = 1_000_000  # decisions or changes; any before those are passed over
ROWS_PER_READ, SPAN_PER_READ = 2_000, 50_000

_CANDIDATE = np.dtype(
    [
        ("number", int),
        ("token", int),
        ("probability", float),
        ("decided_at", int),
        ("arm", int),
        ("offer", int),
        ("holder", int),  # the number of the decision that has its context, which a ranked list stores once
        ("size", int),  # of that context
        ("visitor", int),  # a hash of its key, aliases allowed for; without a key, its holder
        ("reward", float),
    ]
)


@dataclass
class Bookmark:
    """What is stored of a sample: which decisions it has, and how far the log and feed had been read."""

    decisions: int = 0
    feed_position: int = 0
    cutoffs: Cutoffs = field(default_factory=Cutoffs)
    steps: list[int] = field(default_factory=list)  # the differences between its decisions' numbers
    since: int = 0  # see `Fit.since`

    def pack(self) -> bytes:
        return zlib.compress(_BOOKMARK.dump_json(self), 1)

    @classmethod
    def unpack(cls, packed: bytes) -> Bookmark:
        return _BOOKMARK.validate_json(zlib.decompress(packed))


_BOOKMARK = TypeAdapter(Bookmark)


class Sample:
    """A sample of one experiment's log, which is read in short transactions."""

    def __init__(self, database: Database, state: ExperimentState, now: int) -> None:
        self._database, self._state, self._now = database, state, max(now, state.row.last_event_at)
        self._kept = np.zeros(0, _CANDIDATE)  # a reward of NaN is none
        self._multiplier: Array = np.zeros(0)
        self._cutoffs = Cutoffs()

    def catch_up(self, bookmark: Bookmark | None) -> Bookmark:
        """Load the sample that the bookmark describes, add what is new, and return the next bookmark."""
        row = self._state.row
        latest = Bookmark(row.decisions, row.feed or 0, since=bookmark.since if bookmark else 0)
        if bookmark:
            self._cutoffs = bookmark.cutoffs
            numbers = np.cumsum(bookmark.steps, dtype=int)
            chunks = [
                self._read(models.SAMPLED, [(row.serial, n) for n in some]) for some in _in_chunks(numbers)
            ]
            self._admit(np.concatenate([self._kept, *chunks]))
        # Cut-offs only tighten, so a sample that retention or an exclusion has worn down starts again.
        if not bookmark or (self._cutoffs != Cutoffs() and self._is_worn_down(bookmark)):
            self._cutoffs, self._kept = Cutoffs(), self._kept[:0]
            reach = SAMPLE_SIZE + (self._state.excluded.total if self._state.excluded else 0)
            bookmark = Bookmark(max(latest.decisions - reach, 0), latest.feed_position)
        self._scan(models.CHANGED, bookmark.feed_position, latest.feed_position, through=bookmark.decisions)
        self._scan(models.NEW, bookmark.decisions, latest.decisions, through=latest.decisions)
        latest.cutoffs, latest.steps = self._cutoffs, np.diff(self._kept["number"], prepend=0).tolist()
        return latest

    def rows(self) -> Rows:
        state, kept, rules = self._state, self._kept, self._state.rules
        age, is_pending = (self._now - kept["decided_at"]) / SECOND, np.isnan(kept["reward"])
        chance_arrived = -np.expm1(-age / state.live.delay.mean)
        weight = self._multiplier * rules.decay(age) * np.where(is_pending, chance_arrived, 1)
        contexts: dict[int, str] = {}
        for holders in _in_chunks(np.unique(kept["holder"])):
            with self._database.reading() as session:
                contexts |= statements.load_contexts(session, state.row.serial, holders)
        return Rows(
            number=kept["number"],
            arm=kept["arm"],
            reward=np.where(is_pending, rules.default or 0, np.minimum(kept["reward"], rules.cap)),
            weight=weight,
            probability=kept["probability"],
            offer=for_each(kept["offer"], _arms_offered),
            position=for_each(kept["offer"], lambda offer: offer.position),
            visitor=kept["visitor"],
            contexts=list(map(contexts.get, kept["holder"].tolist())),
            bound=self._cutoffs.bound(self._now / SECOND, rules)[1],
            changes={
                arm: Change(kept["decided_at"] < change.since, change.after - change.before)
                for arm, change in state.change_points.items()
            },
        )

    def _is_worn_down(self, bookmark: Bookmark) -> bool:
        is_small = 4 * len(self._kept) < SAMPLE_SIZE and 4 * _bytes_of(self._kept) < CONTEXT_BYTES
        can_lose_rows = self._state.retention.trimmed or self._state.excluded
        return bool(is_small and len(self._kept) < len(bookmark.steps) and can_lose_rows)

    def _scan(self, query: Lookup, start: int, last: int, *, through: int) -> None:
        """Admit what the query finds from `start` to `last`, among the decisions up to `through`."""
        row, rules = self._state.row, self._state.rules
        for after in range(max(start, last - LONGEST_BACKLOG), last, SPAN_PER_READ):
            bounds = [
                min(bound, 1) * 2.0**TOKEN_BITS for bound in self._cutoffs.bound(self._now / SECOND, rules)
            ]
            found = self._read(
                query, [(row.serial, after, min(after + SPAN_PER_READ, last), rules.default, *bounds)]
            )
            self._admit(np.concatenate([found[found["number"] <= through], self._kept]))

    def _admit(self, candidates: np.ndarray) -> None:
        """Keep as many of the candidates as there is room for. Of two for one decision, the first counts."""
        state, rules = self._state, self._state.rules
        candidates = candidates[np.unique(candidates["number"], return_index=True)[1]]
        exists = candidates["number"] > state.retention.trimmed
        had_rivals = for_each(candidates["offer"], lambda offer: offer.had_rivals, bool)
        candidates, room = candidates[had_rivals & exists], SAMPLE_SIZE
        is_default = np.isnan(candidates["reward"]) | (candidates["reward"] == rules.default)
        uniform, decided_at = (candidates["token"] + 0.5) / 2**TOKEN_BITS, candidates["decided_at"] / SECOND
        while True:
            kept, multiplier, self._cutoffs = thin(
                uniform, candidates["probability"], is_default, decided_at, self._cutoffs, room, rules
            )
            if (size := _bytes_of(candidates[kept])) <= CONTEXT_BYTES:
                break
            room = int(0.95 * kept.sum() * CONTEXT_BYTES / size)
        self._kept, self._multiplier = candidates[kept], multiplier[kept]

    def _read(self, query: Lookup, wanted: list[Row]) -> np.ndarray:
        with self._database.reading() as session:
            found = session.lookup(query, wanted)
        rows = [
            (*others, holder, size, hash(key or holder), total(from_json(credit)) if credit else reward)
            for *others, holder, size, key, reward, credit in found
        ]
        return np.array(rows, _CANDIDATE)


def _bytes_of(rows: np.ndarray) -> int:
    """The size of these rows' contexts, counting once each that several share."""
    return int(rows["size"][np.unique(rows["holder"], return_index=True)[1]].sum())


def _arms_offered(offer: Offer) -> int:
    """A label for the arms that were drawn among.

    A pair will not do, as it follows from the arm that was drawn.
    """
    return 0 if offer.reason is Reason.PAIRED else offer.at(1).code


def _in_chunks(numbers: np.ndarray) -> Iterator[list[int]]:
    return (
        numbers[start : start + ROWS_PER_READ].tolist() for start in range(0, len(numbers), ROWS_PER_READ)
    )
