"""A process beside the service, for work that reads the database and then computes for long.

On a thread of the service, such work would hold up requests. Here it can also crash or hang without harm.
Calls and results are pickled, which is safe since both ends of the pipe are ours.
"""

import asyncio
import os
import pickle
import sys
import traceback
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from struct import Struct
from typing import cast

from polyarm.errors import ApiError, PolyarmError
from polyarm.storage.database import Database
from polyarm.storage.failures import WorkFailedError

LONGEST_CALL_SECONDS = 120
IDLE_SECONDS = 300
NICENESS = 5
DATABASE_VARIABLE = "POLYARM_DATABASE_URL"
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")

_LENGTH = Struct("Q")  # it comes before each result


class ReadingProcess:
    """The process is started for the first call, and stopped when there has been none for a while."""

    def __init__(self, database_url: str) -> None:
        self._database_url = database_url
        self._process: Process | None = None
        self._idle_timer: asyncio.Task[None] | None = None

    async def call[T](self, work: Callable[[Database], T]) -> T:
        """Do some work in the process. Only one call may be under way at a time."""
        self._cancel_idle_timer()
        try:
            async with asyncio.timeout(LONGEST_CALL_SECONDS):
                result = await self._exchange(work)
        except TimeoutError:
            await self.stop()
            raise WorkFailedError(f"it took more than {LONGEST_CALL_SECONDS} seconds") from None
        except OSError, EOFError:
            await self.stop()
            raise WorkFailedError("its process ended, or could not be started") from None
        except asyncio.CancelledError:  # its result would be taken for that of the next call
            await self.stop()
            raise
        self._idle_timer = asyncio.create_task(self._stop_when_idle())
        if isinstance(result, PolyarmError):
            raise result
        return cast(T, result)

    async def stop(self) -> None:
        self._cancel_idle_timer()
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()  # it only reads, so nothing is lost
            await process.wait()

    async def _stop_when_idle(self) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        self._idle_timer = None
        await self.stop()

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    async def _exchange(self, work: object) -> object:
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,  # a warning or a crash there might quote a context
                env=self._environment(),
                start_new_session=True,
            )
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(pickle.dumps(work))
        [length] = _LENGTH.unpack(await self._process.stdout.readexactly(_LENGTH.size))
        return pickle.loads(await self._process.stdout.readexactly(length))

    def _environment(self) -> dict[str, str]:
        """The process finds the modules that this one does, and leaves no Prometheus files behind."""
        inherited = {name: value for name, value in os.environ.items() if name != "PROMETHEUS_MULTIPROC_DIR"}
        own = {"PYTHONPATH": os.pathsep.join(sys.path), DATABASE_VARIABLE: self._database_url}
        return inherited | ONE_THREAD | own


def _serve_calls() -> None:
    """The process ends with its input, and so with the service, however that ends."""
    os.nice(NICENESS)
    database = Database(os.environ[DATABASE_VARIABLE])
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        work = pickle.load(sys.stdin.buffer)
        try:
            result = pickle.dumps(work(database))
        except Exception as error:
            result = pickle.dumps(_fit_to_log(error))
        sys.stdout.buffer.write(_LENGTH.pack(len(result)) + result)
        sys.stdout.buffer.flush()


def _fit_to_log(error: Exception) -> PolyarmError:
    """Say only where an unexpected error arose. Its own message might quote a context."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, PolyarmError | FloatingPointError):
        return WorkFailedError(str(error))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return WorkFailedError(f"{type(error).__name__} in {place.name}, line {place.lineno} of {place.filename}")


if __name__ == "__main__":
    _serve_calls()
