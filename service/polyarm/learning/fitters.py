"""The processes that fit context models."""

from functools import partial

from polyarm.learning.fit import StoredFit, fit_experiment
from polyarm.storage.reading_process import ReadingProcess

PROCESSES = 2


class Fitters:
    """Two processes, so that a quick fit need not wait for a slow one. Each starts when it is needed."""

    def __init__(self, database_url: str) -> None:
        self._all = [ReadingProcess(database_url) for _ in range(PROCESSES)]
        self._busy: dict[ReadingProcess, bool] = {}  # with whether its fit is expected to be slow

    @property
    def is_fitting_slowly(self) -> bool:
        return any(self._busy.values())

    async def fit(self, serial: int, now: int, *, is_slow: bool) -> StoredFit:
        """Fit one model. At most `PROCESSES` calls may be under way at a time."""
        process = next(process for process in self._all if process not in self._busy)
        self._busy[process] = is_slow
        try:
            return await process.call(partial(fit_experiment, serial=serial, now=now))
        finally:
            del self._busy[process]

    async def stop(self) -> None:
        for process in self._all:
            await process.stop()
