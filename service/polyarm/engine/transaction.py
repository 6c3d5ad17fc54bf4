"""One write: lock experiments, change them in memory, save what changed, commit."""

import math
from collections.abc import Callable, Collection
from random import Random
from typing import TypeVar

from cachetools import FIFOCache

from polyarm import metrics
from polyarm.engine.ledger import Ledger
from polyarm.engine.state import State, no_such_experiment, state_of
from polyarm.errors import ApiError
from polyarm.storage import statements
from polyarm.storage.database import Database
from polyarm.storage.session import Session

T = TypeVar("T")

CACHED_ARMS = 50_000


class Transaction:
    def __init__(self, session: Session, cache: FIFOCache[int, State], random: Random) -> None:
        self.session = session
        self.random = random
        self.ledgers: dict[str, Ledger] = {}
        self.postponed: set[str] = set()
        self._unreadable: dict[str, ApiError] = {}
        self._cache = cache

    def lock(
        self, ids: Collection[str], *, if_free: Collection[str] = (), enough_arms: float = math.inf
    ) -> dict[str, Ledger]:
        """Lock those of the experiments that exist. A transaction does this once, for all that it needs.

        It does not wait for those in `if_free`. Those that are not in memory are loaded in the order given,
        until that has taken `enough_arms`; the rest are `postponed`.
        """
        found = statements.find_experiments(self.session, statements.LOCK, ids)
        if if_free:
            found += statements.find_experiments(self.session, statements.LOCK_IF_FREE, if_free)
        now, stale = self.session.now(), {}
        for id, serial, version in found:
            state = self._cache.get(serial)
            if state and state.row.version == version:
                self.ledgers[id] = Ledger(state, now)
            else:
                stale[id] = serial
        if stale:
            self._load({id: stale[id] for id in (*ids, *if_free) if id in stale}, enough_arms, now)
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

    def refusal(self, id: str) -> ApiError:
        """Why an experiment that was to be locked has no ledger."""
        return self._unreadable.get(id) or no_such_experiment(id)

    def adopt(self, state: State, now: int) -> Ledger:
        """Take in an experiment that this transaction has locked or created."""
        assert state.row.id is not None
        self._cache[state.row.serial] = state
        self.ledgers[state.row.id] = ledger = Ledger(state, now)
        return ledger

    def save(self) -> None:
        changes, version = statements.Changes(), self.random.getrandbits(62)
        for ledger in self.ledgers.values():
            if ledger.changed:
                ledger.state.row.version = version
                ledger.state.refresh(ledger.stats)
                changes.add(ledger.state.row, ledger.stats, ledger.decisions.values(), ledger.sums)
        changes.save(self.session)


class Store:
    """Runs transactions, one at a time, and keeps experiments' states from one to the next."""

    def __init__(self, database: Database, random: Random) -> None:
        self._database = database
        self._random = random
        self._cache = FIFOCache[int, State](CACHED_ARMS, getsizeof=lambda state: len(state.arms) + 5)

    def commit(self, work: Callable[[Transaction], T]) -> T:
        transaction = None
        try:
            with self._database.writing() as session:
                transaction = Transaction(session, self._cache, self._random)
                result = work(transaction)
                transaction.save()
        except BaseException:
            # These states may hold changes that the database does not.
            for ledger in transaction.ledgers.values() if transaction else ():
                self._cache.pop(ledger.state.row.serial, None)
            raise
        if late := sum(ledger.late_rewards for ledger in transaction.ledgers.values()):
            metrics.late_rewards.inc(late)
        return result
