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


class OpenConnection(Protocol):
    def check_deadline(self, now: float) -> None: ...
    def turn_away(self) -> None: ...


class BlockedSender(Protocol):
    def seconds_stalled(self, now: float) -> float: ...
    def abort(self) -> None: ...


class Capacity:
    def __init__(self) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        files = sys.maxsize if files == resource.RLIM_INFINITY else files
        self._max_connections = files - min(limits.RESERVED_FILES, files // 2)
        self._connections: set[OpenConnection] = set()
        self._untrusted: dict[OpenConnection, None] = {}  # oldest first
        self._body_bytes = 0
        self._unsent: dict[BlockedSender, int] = {}
        self._unsent_bytes = 0

    async def enforce_deadlines(self) -> None:
        """One sweep for all costs far less than a timer for each request."""
        call_soon = asyncio.get_running_loop().call_soon
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            now = monotonic()
            for connection in self._connections:
                call_soon(connection.check_deadline, now)  # so that one's failure cannot end the sweeps

    def join(self, connection: OpenConnection) -> None:
        """With no room, the oldest connection that has shown no right to it goes. That may be the new one."""
        self._connections.add(connection)
        self._untrusted[connection] = None
        if len(self._connections) > self._max_connections:
            self.leave(oldest := next(iter(self._untrusted)))
            oldest.turn_away()

    def trust(self, connection: OpenConnection) -> None:
        self._untrusted.pop(connection, None)

    def leave(self, connection: OpenConnection) -> None:
        self._connections.discard(connection)
        self._untrusted.pop(connection, None)

    def resize_body(self, old_size: int, new_size: int) -> None:
        """Small bodies always fit, so that large ones cannot crowd out selects and rewards."""
        total = self._body_bytes + new_size - old_size
        if new_size > SMALL_BODY_BYTES and total > limits.WAITING_BODY_BYTES:
            raise unavailable(OVERLOADED)
        self._body_bytes = total

    def hold_unsent(self, sender: BlockedSender, size: int) -> None:
        """With no room, those go who have left the most unread for the longest."""
        self._unsent[sender] = self._unsent.get(sender, 0) + size
        self._unsent_bytes += size
        while self._unsent_bytes > limits.UNSENT_BYTES and len(self._unsent) > 1:
            now = monotonic()
            worst = max(self._unsent, key=lambda other: self._unsent[other] * other.seconds_stalled(now))
            self.release_unsent(worst)
            worst.abort()

    def release_unsent(self, sender: BlockedSender) -> None:
        self._unsent_bytes -= self._unsent.pop(sender, 0)
