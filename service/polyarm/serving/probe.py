"""Whether a select would be stored, found out by storing one."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from polyarm import limits
from polyarm.errors import ApiError, PolyarmError
from polyarm.outages import TIMED_OUT, answer_to, unavailable
from polyarm.serving.writer import Writer
from polyarm.stats.arm_stats import new_stats
from polyarm.stats.gain import no_tilted_sums
from polyarm.stats.rules import CountingRules
from polyarm.storage import catalog, statements
from polyarm.storage.database import Database
from polyarm.storage.failures import SchemaVersionError
from polyarm.storage.rows import DecisionRow

PAUSE_SECONDS = 0.1
CANNOT_STORE = "The database is not available for storing decisions; see the service's log."


class Probe:
    """It has a thread and a connection of its own, so that slow reads cannot pass for an outage.

    Anyone may ask, so those who ask together share one trial, and trials keep a pause between them.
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
        """In an experiment that is gone again by the commit, so it needs no lock that others may hold."""
        with self._database.probing() as session:
            row = catalog.insert_experiment(session, None, 0, definition="", searched="", pinned=False)
            assert row is not None
            row.decisions = 1
            decision = DecisionRow(row.serial, 1, 0, 0, 0, 0, None, None, None, None)
            changes = statements.Changes()
            changes.add(row, [decision], [])
            changes.add_counts(
                row.serial, 0, {0: new_stats(CountingRules(), 0)}, {(0, 0, 0): no_tilted_sums()}
            )
            changes.save(session)
            statements.load_experiments(session, [row.serial])
            catalog.purge(session, row.serial, row.decisions)


def _not_ready(failure: PolyarmError) -> ApiError:
    return (
        answer_to(failure) if isinstance(failure, SchemaVersionError) else unavailable(CANNOT_STORE, failure)
    )
