"""Knowing that the service is away, so that a call with a fallback need not wait: a circuit breaker."""

import threading
import time

from polyarm.client.exchange import is_unavailable, pause_after
from polyarm.client.steps import Request, Runtime, Steps, Wait, attempt

FAILURES_IN_A_ROW = 3
SHORTEST_PROBE_SECONDS = 1.0
# Probing stops once no call has asked for this long. The next call then finds out for itself.
IDLE_SECONDS = 60


def probe(deadline: float) -> Steps[bool]:
    """Ask once whether the service is there. A refusal will do, as a proxy may hide this path."""
    return not is_unavailable((yield from attempt(Request("GET", "/readyz"), deadline)))


class Outage:
    """After a few failures in a row, this probes in the background until the service is back."""

    def __init__(self, runtime: Runtime, select_timeout: float) -> None:
        self._runtime = runtime
        self._probe_timeout = max(select_timeout, SHORTEST_PROBE_SECONDS)
        self._probing = threading.Lock()
        self._failed_timeouts: tuple[float, ...] = ()  # of the latest calls, if they failed
        self._has_probe_failed = False
        self._needed_at = time.monotonic()
        self._is_closed = False

    def would_fail(self, timeout: float) -> bool:
        """Whether a call with this timeout is known to be in vain.

        Calls that fail within a short timeout say nothing about one that has longer, until a probe fails too.
        """
        failed = self._failed_timeouts
        if len(failed) < FAILURES_IN_A_ROW or not self._probing.locked():
            return False
        self._needed_at = time.monotonic()
        return self._has_probe_failed or timeout <= min(failed)

    def note_answer(self) -> None:
        self._failed_timeouts = ()

    def note_failure(self, timeout: float) -> None:
        self._needed_at = time.monotonic()
        self._failed_timeouts = (*self._failed_timeouts, timeout)[-FAILURES_IN_A_ROW:]
        if self._should_probe() and self._probing.acquire(blocking=False):
            self._has_probe_failed = False
            if not self._runtime.start(self._probe_until_back()):
                self._probing.release()

    def close(self) -> None:
        self._is_closed = True

    def _should_probe(self) -> bool:
        is_needed = not self._is_closed and time.monotonic() - self._needed_at < IDLE_SECONDS
        return is_needed and len(self._failed_timeouts) == FAILURES_IN_A_ROW

    def _probe_until_back(self) -> Steps[None]:
        failures = 0
        try:
            while self._should_probe():
                if (yield from probe(time.monotonic() + self._probe_timeout)):
                    self.note_answer()
                    return
                self._has_probe_failed = True
                failures += 1
                yield Wait(pause_after(failures))
        finally:
            self._probing.release()
