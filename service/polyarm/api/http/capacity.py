"""What all of a worker's connections share, and who gives way when it runs out."""

import asyncio
import resource
import sys
from time import monotonic
from typing import Protocol

from polyarm import limits
from polyarm.outages import OVERLOADED, unavailable

SMALL_BODY_BYTES = 4096
SWEEP_SECONDS = 0.25


class Caller(Protocol):
    def check_deadline(self, now: float) -> None: ...
    def turn_away(self) -> None: ...


class Backlog(Protocol):
    def seconds_stalled(self, now: float) -> float: ...
    def abort(self) -> None: ...


class Capacity:
    def __init__(self) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        files = sys.maxsize if files == resource.RLIM_INFINITY else files
        self._most_callers = files - min(limits.RESERVED_FILES, files // 2)
        self._callers: set[Caller] = set()
        self._strangers: dict[Caller, None] = {}  # oldest first
        self._body_bytes = 0
        self._unsent: dict[Backlog, int] = {}
        self._unsent_bytes = 0

    async def enforce_deadlines(self) -> None:
        """One sweep for all costs far less than a timer for each request."""
        call_soon = asyncio.get_running_loop().call_soon
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            now = monotonic()
            for caller in self._callers:
                call_soon(caller.check_deadline, now)  # so that one's failure cannot end the sweeps

    def join(self, caller: Caller) -> None:
        """With no room, the oldest connection that has shown no right to it goes. That may be the new one."""
        self._callers.add(caller)
        self._strangers[caller] = None
        if len(self._callers) > self._most_callers:
            self.leave(oldest := next(iter(self._strangers)))
            oldest.turn_away()

    def trust(self, caller: Caller) -> None:
        self._strangers.pop(caller, None)

    def leave(self, caller: Caller) -> None:
        self._callers.discard(caller)
        self._strangers.pop(caller, None)

    def resize_body(self, old_size: int, new_size: int) -> None:
        """Small bodies always fit, so that large ones cannot crowd out selects and rewards."""
        total = self._body_bytes + new_size - old_size
        if new_size > SMALL_BODY_BYTES and total > limits.WAITING_BODY_BYTES:
            raise unavailable(OVERLOADED)
        self._body_bytes = total

    def hold_unsent(self, backlog: Backlog, size: int) -> None:
        """With no room, those go who have left the most unread for the longest."""
        self._unsent[backlog] = self._unsent.get(backlog, 0) + size
        self._unsent_bytes += size
        while self._unsent_bytes > limits.UNSENT_BYTES and len(self._unsent) > 1:
            now = monotonic()
            worst = max(self._unsent, key=lambda other: self._unsent[other] * other.seconds_stalled(now))
            self.release_unsent(worst)
            worst.abort()

    def release_unsent(self, backlog: Backlog) -> None:
        self._unsent_bytes -= self._unsent.pop(backlog, 0)
