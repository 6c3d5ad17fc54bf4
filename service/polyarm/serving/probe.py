"""Whether a select would be stored, found out by storing one."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from polyarm import limits
from polyarm.errors import ApiError, PolyarmError
from polyarm.outages import TIMED_OUT, answer_to, unavailable
from polyarm.serving.writer import Writer
from polyarm.stats.arm_stats import new_stats
from polyarm.stats.rules import CountingRules
from polyarm.stats.sums import no_sums
from polyarm.storage import catalog, statements
from polyarm.storage.database import Database
from polyarm.storage.failures import SchemaVersionError
from polyarm.storage.rows import REWARD_METRIC, DecisionRow, PeriodRow

PAUSE_SECONDS = 0.1
CANNOT_STORE = "The database is not available for storing decisions; see the service's log."


class Probe:
    """The check behind /readyz.

    It has a thread and a connection of its own, so that slow reads cannot pass for an outage.
    Anyone may ask, so callers who ask together share one trial, and there is a pause between trials.
    """

    def __init__(self, database: Database, writer: Writer) -> None:
        self._database = database
        self._writer = writer
        self._thread = ThreadPoolExecutor(1, "polyarm-probe")
        self._loop = asyncio.get_running_loop()
        self._trial: asyncio.Task[PolyarmError | None] | None = None
        self._next_at = self._loop.time()

    async def check(self) -> None:
        if self._trial is None or self._trial.done():
            self._trial = self._loop.create_task(self._try())
        trial = self._trial
        await asyncio.wait([trial], timeout=limits.DEADLINE_SECONDS)
        if not trial.done() or self._writer.stalled:
            raise unavailable(TIMED_OUT)
        if failure := trial.result():
            raise _not_ready(failure)

    def close(self) -> None:
        if self._trial:
            self._trial.cancel()
        self._thread.shutdown(wait=False)

    async def _try(self) -> PolyarmError | None:
        await asyncio.sleep(self._next_at - self._loop.time())
        try:
            await self._loop.run_in_executor(self._thread, self._store_a_select)
        except PolyarmError as failure:
            return failure
        finally:
            self._next_at = self._loop.time() + PAUSE_SECONDS
        return None

    def _store_a_select(self) -> None:
        """Use an experiment that is gone again by the commit, and so needs none of the others' locks."""
        with self._database.probing() as session:
            row = catalog.insert_experiment(session, None, 0, definition="", search_text="", pinned=False)
            assert row is not None
            decision = DecisionRow(row.serial, token=0, arm=0, probability=None, number=1)
            changes = statements.PendingWrites()
            changes.add_experiment(statements.experiment_values(row))
            changes.add_decisions([decision], last_stored=0)
            changes.add_periods(row.serial, [PeriodRow(0, 0)])
            changes.add_stats(row.serial, 0, {0: new_stats(CountingRules(), 0)}, [0])
            changes.add_sums(row.serial, 0, {(REWARD_METRIC, 0, 0, 0): no_sums()})
            changes.save(session)
            statements.load_experiments(session, [row.serial])
            catalog.purge(session, row.serial, chunk=2)


def _not_ready(failure: PolyarmError) -> ApiError:
    return (
        answer_to(failure) if isinstance(failure, SchemaVersionError) else unavailable(CANNOT_STORE, failure)
    )
