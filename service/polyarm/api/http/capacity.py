"""Limits on the sockets and memory that a worker's connections share, and what is dropped at each limit."""

import asyncio
import resource
import sys
from time import monotonic
from typing import Protocol

from polyarm import limits
from polyarm.outages import OVERLOADED, unavailable

SMALL_BODY_BYTES = 4096  # a body up to this size is never refused for lack of memory
SWEEP_SECONDS = 0.25  # how often the connections' timeouts are checked


class OpenConnection(Protocol):
    """What `Capacity` needs of a `Connection`."""

    def check_deadline(self, now: float) -> None: ...
    def turn_away(self) -> None: ...


class BlockedSender(Protocol):
    """What `Capacity` needs of a `Sender` whose caller has not read all that was written."""

    def seconds_stalled(self, now: float) -> float: ...
    def abort(self) -> None: ...


class Capacity:
    """Bounds a worker's open connections, the request bodies in its memory, and its unsent replies.

    A connection is trusted once it has sent a request with a secret key, or from this machine if the service
    has no keys. Only untrusted connections are closed to make room for new ones.
    """

    def __init__(self) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        files = sys.maxsize if files == resource.RLIM_INFINITY else files
        self._max_connections = files - min(limits.RESERVED_FILES, files // 2)
        self._connections: set[OpenConnection] = set()
        self._untrusted: dict[OpenConnection, None] = {}  # an ordered set, oldest first
        self._body_bytes = 0
        self._unsent: dict[BlockedSender, int] = {}
        self._unsent_bytes = 0

    async def enforce_deadlines(self) -> None:
        """Check all connections' timeouts at intervals, which costs far less than a timer per request."""
        call_soon = asyncio.get_running_loop().call_soon
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            now = monotonic()
            for connection in self._connections:
                call_soon(connection.check_deadline, now)  # so that a failure in one cannot end this loop

    def join(self, connection: OpenConnection) -> None:
        """Add a connection. At the limit, close the oldest untrusted one, which may be this one."""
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
        """Account for a request body's new size, or refuse the request with 503 if there is no room.

        Small bodies always fit, so that large ones cannot crowd out selects and rewards.
        """
        total = self._body_bytes + new_size - old_size
        if new_size > SMALL_BODY_BYTES and total > limits.WAITING_BODY_BYTES:
            raise unavailable(OVERLOADED)
        self._body_bytes = total

    def hold_unsent(self, sender: BlockedSender, size: int) -> None:
        """Account for unsent bytes. At the limit, abort the senders with the most unread for the longest."""
        self._unsent[sender] = self._unsent.get(sender, 0) + size
        self._unsent_bytes += size
        while self._unsent_bytes > limits.UNSENT_BYTES and len(self._unsent) > 1:
            now = monotonic()
            worst = max(self._unsent, key=lambda other: self._unsent[other] * other.seconds_stalled(now))
            self.release_unsent(worst)
            worst.abort()

    def release_unsent(self, sender: BlockedSender) -> None:
        self._unsent_bytes -= self._unsent.pop(sender, 0)
