"""One write: lock some experiments, change them in memory, save what has changed, and commit."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from random import Random

from cachetools import RRCache

from polyarm import monitoring
from polyarm.counting import rebuild
from polyarm.counting.state import ExperimentState, no_such_experiment, state_of
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import ApiError
from polyarm.learning import analysis
from polyarm.serving.alarms import Alarms
from polyarm.storage import jobs, statements
from polyarm.storage.database import Database
from polyarm.storage.jobs import Due, Schedule
from polyarm.storage.session import Query, Session

# From the states in memory to the queries that a transaction will begin with. See `Session.begin_writing`.
type Prefetcher = Callable[[Mapping[str, ExperimentState]], list[Query]]
# For each job by name, when it is due for an experiment that has just changed.
type Timetable = Mapping[str, Callable[[ExperimentState], Schedule | None]]

CACHED_ARMS = 100_000
STATE_SIZE_IN_ARMS = 5  # the room that an experiment takes beside its arms
# What a transaction does for itself, so that the result is there when it answers. Jobs do the rest.
DECISIONS_REBUILT_AT_ONCE = 5_000
ANALYSES_AT_ONCE = 20


class Transaction:
    def __init__(
        self, session: Session, cache: RRCache[str, ExperimentState], alarms: Alarms, random: Random
    ) -> None:
        self.session = session
        self.random = random
        # Each experiment that was to be locked is in one of these, unless it does not exist.
        self.units: dict[str, UnitOfWork] = {}
        self.postponed: set[str] = set()
        self.unreadable: dict[str, ApiError] = {}
        self._cache, self._alarms = cache, alarms
        self._left_to_rebuild, self._left_to_analyse = DECISIONS_REBUILT_AT_ONCE, ANALYSES_AT_ONCE

    def lock(
        self, ids: Collection[str], *, if_free: Collection[str] = (), enough_arms: float = math.inf
    ) -> dict[str, UnitOfWork]:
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
                self.units[id] = UnitOfWork(self.session, state, now)
            else:
                stale[id] = serial
        if stale:
            self._load({id: stale[id] for id in (*ids, *if_free) if id in stale}, enough_arms, now)
        for id, unit in self.units.items():
            if unit.state.definition.seed is not None and not self._analyse_seeded(unit):
                self.postponed.add(id)
        return self.units

    def lock_one(self, id: str) -> UnitOfWork:
        if unit := self.lock([id]).get(id):
            return unit
        raise self.refusal(id)

    def lock_without_loading(self, ids: list[str]) -> list[int]:
        """Lock experiments and return their serials. Erasing must work even on one that cannot be read."""
        return [serial for _, serial, _ in statements.find_experiments(self.session, statements.LOCK, ids)]

    def refusal(self, id: str) -> ApiError:
        """Why an experiment that was to be locked has no unit of work."""
        return self.unreadable.get(id) or no_such_experiment(id)

    def add(self, state: ExperimentState, now: int) -> UnitOfWork:
        """Take in an experiment that this transaction has locked or created."""
        assert state.row.id is not None
        self._cache[state.row.id] = state
        self.units[state.row.id] = unit = UnitOfWork(self.session, state, now)
        return unit

    def save(self) -> None:
        """Write what has changed so far, after any work that cannot wait for a job."""
        writes = statements.PendingWrites()
        for unit in self.units.values():
            self._alarms.check(unit)
            if unit.started_rebuild:
                self._rebuild_if_short(unit)
            if unit.state.definition.seed is not None:
                self._analyse_seeded(unit)
            unit.move_writes_to(writes)
        writes.save(self.session)

    def _load(self, serials: dict[str, int], enough_arms: float, now: int) -> None:
        # This takes statements of its own, as one that waited for a lock would read arms from before the
        # wait.
        loaded = statements.load_experiments(self.session, list(serials.values()), enough_arms)
        if sum(len(stored.arms) for stored in loaded) >= enough_arms:
            self.postponed = serials.keys() - {stored.row.id for stored in loaded}
        for stored in loaded:
            if isinstance(state := state_of(stored), ExperimentState):
                self.add(state, now)
            else:
                self.unreadable[str(stored.row.id)] = state

    def _rebuild_if_short(self, unit: UnitOfWork) -> None:
        state, unit.started_rebuild = unit.state, False
        length = state.row.decisions - state.retention.trimmed
        if state.rebuild and length <= self._left_to_rebuild:
            self._left_to_rebuild -= length
            rebuild.advance(unit, length)
            rebuild.drop_replaced(unit, None)

    def _analyse_seeded(self, unit: UnitOfWork) -> bool:
        """Analyse a seeded experiment if that is due, or return False if this transaction has no time left.

        A seed promises the same draws for the same calls, so its analyses must come at fixed points.
        """
        if not analysis.is_due(unit.state):
            return True
        if self._left_to_analyse <= 0:
            return False
        self._left_to_analyse -= 1
        unit.save()
        analysis.store(unit, analysis.analyse(self.session, unit.state), unit.state)
        return True


class Committer:
    """Runs transactions, one at a time, and keeps experiments' states in memory from one to the next."""

    def __init__(self, database: Database, random: Random, timetable: Timetable) -> None:
        self._database = database
        self._random = random
        self._timetable = timetable
        self._alarms = Alarms()
        # Evicting at random slows down gently when more experiments are in use than fit, even in a cycle.
        self._cache = RRCache[str, ExperimentState](
            CACHED_ARMS, getsizeof=lambda state: len(state.arms) + STATE_SIZE_IN_ARMS
        )

    def commit[T](self, work: Callable[[Transaction], T], prefetcher: Prefetcher | None = None) -> T:
        transaction = None
        try:
            with self._database.writing(prefetcher and partial(prefetcher, self._cache)) as session:
                transaction = Transaction(session, self._cache, self._alarms, self._random)
                result = work(transaction)
                transaction.save()
                self._schedule_jobs(transaction)
        except BaseException:
            # These states may hold changes that the database does not.
            for id in transaction.units if transaction else ():
                self._cache.pop(id, None)
            raise
        if late := sum(unit.late_rewards for unit in transaction.units.values()):
            monitoring.late_rewards.inc(late)
        return result

    def _schedule_jobs(self, transaction: Transaction) -> None:
        changed = [unit.state for unit in transaction.units.values() if unit.jobs_may_be_due]
        schedules = {
            Due(job, state.row.serial): schedule
            for state in changed
            for job, when in self._timetable.items()
            if (schedule := when(state))
        }
        if schedules:
            jobs.bring_forward(transaction.session, schedules)
