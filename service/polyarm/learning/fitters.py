"""Starting, calling and stopping the processes that fit context models. Their code is in `fit`."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

from polyarm.learning import fit
from polyarm.learning.fit import FitReply, FitRequest

PROCESSES = 2
LONGEST_FIT_SECONDS = 120
IDLE_SECONDS = 300
LONGEST_REPLY_BYTES = 64 * 1024 * 1024
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")


class Fitters:
    """Two processes, so that a quick fit need not wait for a slow one. Each starts when it is needed."""

    def __init__(self, database_url: str) -> None:
        self._all = [FittingProcess(database_url) for _ in range(PROCESSES)]
        self._busy: dict[FittingProcess, bool] = {}  # with whether its fit is expected to be slow

    @property
    def is_fitting_slowly(self) -> bool:
        return any(self._busy.values())

    async def fit(self, request: FitRequest, *, is_slow: bool) -> FitReply:
        """Fit one model. At most `PROCESSES` calls may be under way at a time."""
        process = next(process for process in self._all if process not in self._busy)
        self._busy[process] = is_slow
        try:
            return await process.fit(request)
        finally:
            del self._busy[process]

    async def stop(self) -> None:
        for process in self._all:
            await process.stop()


class FittingProcess:
    """The process is started for the first fit, and stopped when there has been none for a while."""

    def __init__(self, database_url: str) -> None:
        self._database_url = database_url
        self._process: Process | None = None
        self._idle_timer: asyncio.Task[None] | None = None

    async def fit(self, request: FitRequest) -> FitReply:
        """Fit one model. Only one call may be under way at a time."""
        self._cancel_idle_timer()
        try:
            async with asyncio.timeout(LONGEST_FIT_SECONDS):
                reply = await self._exchange(request)
        except TimeoutError:
            failure = f"it took more than {LONGEST_FIT_SECONDS} seconds"
        except OSError, ValueError:
            failure = "its process ended, or could not be started"
        except asyncio.CancelledError:  # its reply would be taken for that of the next request
            await self.stop()
            raise
        else:
            self._idle_timer = asyncio.create_task(self._stop_when_idle())
            return reply
        await self.stop()
        return FitReply(failure=failure)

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

    async def _exchange(self, request: FitRequest) -> FitReply:
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", fit.__name__),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,  # a warning or a crash there might quote a context
                env=self._environment(),
                limit=LONGEST_REPLY_BYTES,
                start_new_session=True,
            )
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(request.model_dump_json().encode() + b"\n")
        return FitReply.model_validate_json(await self._process.stdout.readline())

    def _environment(self) -> dict[str, str]:
        """The process finds the modules that this one does, and leaves no Prometheus files behind."""
        inherited = {name: value for name, value in os.environ.items() if name != "PROMETHEUS_MULTIPROC_DIR"}
        own = {"PYTHONPATH": os.pathsep.join(sys.path), fit.DATABASE_VARIABLE: self._database_url}
        return inherited | ONE_THREAD | own
