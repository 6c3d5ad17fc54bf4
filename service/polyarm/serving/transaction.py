"""One write: lock experiments, change them in memory, save what changed, commit."""

import math
import secrets
from collections.abc import Callable, Collection, Mapping
from functools import partial
from random import Random
from typing import TypeAlias, TypeVar

from cachetools import FIFOCache

from polyarm import monitoring
from polyarm.counting import rebuild
from polyarm.counting.state import State, no_such_experiment, state_of
from polyarm.counting.unit_of_work import LONGEST_WAIT, Ledger
from polyarm.errors import ApiError
from polyarm.learning import analysis
from polyarm.storage import alarms, statements, sums
from polyarm.storage.database import Database
from polyarm.storage.session import Question, Session

T = TypeVar("T")
Foresight: TypeAlias = Callable[[Mapping[str, State]], list[Question]]  # see `Session.begin_writing`

CACHED_ARMS = 50_000
# What a transaction may do for itself, so that the result is there with its answer. Upkeep does the rest.
DECISIONS_RECOUNTED_AT_ONCE = 5_000
ANALYSES_AT_ONCE = 20


class Transaction:
    def __init__(self, session: Session, cache: FIFOCache[str, State], random: Random) -> None:
        self.session = session
        self.random = random
        self.ledgers: dict[str, Ledger] = {}
        self.postponed: set[str] = set()
        self._unreadable: dict[str, ApiError] = {}
        self._cache = cache
        self._left_to_recount, self._left_to_analyse = DECISIONS_RECOUNTED_AT_ONCE, ANALYSES_AT_ONCE

    def lock(
        self, ids: Collection[str], *, if_free: Collection[str] = (), enough_arms: float = math.inf
    ) -> dict[str, Ledger]:
        """Lock those of the experiments that exist. A transaction does this once, for all that it needs.

        It does not wait for those in `if_free`. Those that are not in memory are loaded in the order given,
        until that has taken `enough_arms`; the rest are `postponed`, as are any that wait for an analysis.
        """
        found = statements.find_experiments(self.session, statements.LOCK, ids)
        if if_free:
            found += statements.find_experiments(self.session, statements.LOCK_IF_FREE, if_free)
        now, stale = self.session.now(), {}
        for id, serial, version in found:
            state = self._cache.get(id)
            if state and state.row.serial == serial and state.row.version == version:
                self.ledgers[id] = Ledger(state, now)
            else:
                stale[id] = serial
        if stale:
            self._load({id: stale[id] for id in (*ids, *if_free) if id in stale}, enough_arms, now)
        self.postponed |= self._analyse_seeded()
        return self.ledgers

    def _load(self, serials: dict[str, int], enough_arms: float, now: int) -> None:
        # Statements of their own: one that waited for the lock would read arms from before the wait.
        loaded = statements.load_experiments(self.session, list(serials.values()), enough_arms)
        if sum(len(stored.arms) for stored in loaded) >= enough_arms:
            self.postponed = serials.keys() - {stored.row.id for stored in loaded}
        for stored in loaded:
            if isinstance(state := state_of(stored), State):
                self.adopt(state, now)
            else:
                self._unreadable[str(stored.row.id)] = state

    def lock_one(self, id: str) -> Ledger:
        if ledger := self.lock([id]).get(id):
            return ledger
        raise self.refusal(id)

    def lock_unread(self, ids: list[str]) -> list[int]:
        """Their serials. Erasing must work even on an experiment that this version cannot read."""
        return [serial for _, serial, _ in statements.find_experiments(self.session, statements.LOCK, ids)]

    def refusal(self, id: str) -> ApiError:
        """Why an experiment that was to be locked has no ledger."""
        return self._unreadable.get(id) or no_such_experiment(id)

    def adopt(self, state: State, now: int) -> Ledger:
        """Take in an experiment that this transaction has locked or created."""
        assert state.row.id is not None
        self._cache[state.row.id] = state
        self.ledgers[state.row.id] = ledger = Ledger(state, now)
        return ledger

    def save(self) -> None:
        """Write what has changed so far, and catch up with what that calls for."""
        self._write()
        for ledger in self.ledgers.values():
            state = ledger.state
            if (
                state.recount
                and (length := state.row.decisions - state.life.trimmed) <= self._left_to_recount
            ):
                self._left_to_recount -= length
                self.finish_recount(ledger)
                sums.drop_editions(self.session, state.row.serial, state.row.edition, None)
        self._analyse_seeded()

    def call_for_model(self, ledger: Ledger) -> None:
        """Have a context model fitted soon, and from then on. The fit follows the feed."""
        row, ledger.changed = ledger.state.row, True
        row.fitted, row.feed = row.fitted or 0, row.feed or 0
        alarms.ring(self.session, row.serial, "fit")

    def finish_recount(self, ledger: Ledger) -> None:
        """Count all that is left of the log, and put the new edition in use."""
        progress = ledger.state.recount
        assert progress
        rebuild.advance(self.session, ledger, progress, ledger.state.row.decisions)
        self._write()
        rebuild.finish(ledger, progress)
        self._write()

    def _analyse_seeded(self) -> set[str]:
        """A seed promises the same draws for the same calls, so such an analysis must come at a fixed point.

        Returns the experiments that there was no time for.
        """
        waiting = set()
        for id, ledger in self.ledgers.items():
            state = ledger.state
            if state.definition.seed is not None and state.analysis_is_due:
                if self._left_to_analyse <= 0:
                    waiting.add(id)
                    continue
                self._left_to_analyse -= 1
                analysis.adopt(self.session, ledger, analysis.think(self.session, state), state)
                state.row.analyse_at = ledger.now + LONGEST_WAIT  # for upkeep to merge old periods
        self._write()
        return waiting

    def _write(self) -> None:
        if changed := [ledger for ledger in self.ledgers.values() if ledger.changed]:
            changes, version = statements.Changes(), secrets.randbits(62)
            for ledger in changed:
                ledger.hand_over(changes, version)
            changes.save(self.session)


class Store:
    """Runs transactions, one at a time, and keeps experiments' states from one to the next."""

    def __init__(self, database: Database, random: Random) -> None:
        self._database = database
        self._random = random
        self._cache = FIFOCache[str, State](CACHED_ARMS, getsizeof=lambda state: len(state.arms) + 5)

    def commit(self, work: Callable[[Transaction], T], foresight: Foresight | None = None) -> T:
        transaction = None
        try:
            with self._database.writing(foresight and partial(foresight, self._cache)) as session:
                transaction = Transaction(session, self._cache, self._random)
                result = work(transaction)
                transaction.save()
        except BaseException:
            # These states may hold changes that the database does not.
            for id in transaction.ledgers if transaction else ():
                self._cache.pop(id, None)
            raise
        if late := sum(ledger.late_rewards for ledger in transaction.ledgers.values()):
            monitoring.late_rewards.inc(late)
        return result
