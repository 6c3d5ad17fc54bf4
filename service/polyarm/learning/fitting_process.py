"""Starting, asking and stopping the process that fits models."""

import asyncio
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

from polyarm.learning import fit as fitting
from polyarm.learning.fit import Answer, Order

LONGEST_FIT_SECONDS = 120
IDLE_SECONDS = 300
LONGEST_ANSWER = 64 * 1024 * 1024
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")


class FittingProcess:
    """It runs only while there are models to fit."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._used_at = 0.0

    async def ask(self, order: Order) -> Answer:
        try:
            async with asyncio.timeout(LONGEST_FIT_SECONDS):
                return await self._exchange(order)
        except TimeoutError:
            failure = f"it took more than {LONGEST_FIT_SECONDS} seconds"
        except (OSError, ValueError):
            failure = "its process ended, or could not be started"
        except asyncio.CancelledError:  # or its answer would be taken for the next order's
            await self.stop()
            raise
        finally:
            self._used_at = time.monotonic()
        await self.stop()
        return Answer(failure=failure)

    async def stop_if_idle(self) -> None:
        if time.monotonic() - self._used_at > IDLE_SECONDS:
            await self.stop()

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()  # it only reads
            await process.wait()

    async def _exchange(self, order: Order) -> Answer:
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", fitting.__name__),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,  # a warning or a crash there might quote a context
                env=_environment(),
                limit=LONGEST_ANSWER,
                start_new_session=True,
            )
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(order.model_dump_json().encode() + b"\n")
        return Answer.model_validate_json(await self._process.stdout.readline())


def _environment() -> dict[str, str]:
    """It finds the modules that this process does, and leaves no metrics of its own behind."""
    inherited = {name: value for name, value in os.environ.items() if name != "PROMETHEUS_MULTIPROC_DIR"}
    return inherited | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}
