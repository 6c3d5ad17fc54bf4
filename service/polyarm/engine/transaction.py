"""One write: lock experiments, change them in memory, save what changed, commit."""

from collections.abc import Callable, Iterable
from random import Random
from typing import TypeVar

from cachetools import FIFOCache

from polyarm import metrics
from polyarm.engine.clock import Clock
from polyarm.engine.ledger import Ledger
from polyarm.engine.state import State, load_states, no_such_experiment
from polyarm.storage import statements
from polyarm.storage.database import Database
from polyarm.storage.session import Session

T = TypeVar("T")

CACHED_ARMS = 50_000


class Transaction:
    def __init__(self, session: Session, cache: FIFOCache[int, State], clock: Clock, random: Random) -> None:
        self.session = session
        self.clock = clock
        self.random = random
        self.ledgers: dict[str, Ledger] = {}
        self._cache = cache

    def lock(self, ids: Iterable[str]) -> dict[str, Ledger]:
        """Lock those of the experiments that exist. A transaction does this once, for all that it needs."""
        found = statements.find_experiments(self.session, ids, lock=True)
        now, stale = self.clock(), []
        for id, serial, version in found:
            state = self._cache.get(serial)
            if state and state.row.version == version:
                self.ledgers[id] = Ledger(state, now)
            else:
                stale.append(serial)
        # A statement of its own: one that waited for the lock would read arms from before the wait.
        for state in load_states(self.session, stale):
            self.adopt(state, now)
        return self.ledgers

    def lock_one(self, id: str) -> Ledger:
        if ledger := self.lock([id]).get(id):
            return ledger
        raise no_such_experiment(id)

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

    def __init__(self, database: Database, clock: Clock, random: Random) -> None:
        self._database = database
        self._clock = clock
        self._random = random
        self._cache = FIFOCache[int, State](CACHED_ARMS, getsizeof=lambda state: len(state.arms) + 5)

    def commit(self, work: Callable[[Transaction], T]) -> T:
        transaction = None
        try:
            with self._database.writing() as session:
                transaction = Transaction(session, self._cache, self._clock, self._random)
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
