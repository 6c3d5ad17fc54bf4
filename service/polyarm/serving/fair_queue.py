"""The writer's queue. Its room and its turns are shared fairly, so that a heavy caller delays only itself.

This is fair queuing (Nagle, 1987). Requests of one kind to one experiment form a flow, and flows take turns.
"""

import asyncio
import time
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from polyarm import limits


@dataclass(slots=True)
class Waiting:
    """A request in one of the writer's queues."""

    work: Any  # a list of items, or a function of a transaction
    flow: Hashable  # None for a write that is not a select, rank or reward
    size: int
    answer: asyncio.Future[Any]
    since: float
    earlier: list[Any] | None = None  # the results of earlier commits, with None for each item of `work`

    @property
    def is_traffic(self) -> bool:
        return self.flow is not None


class _Flow(deque[Waiting]):
    size = 0


class FairQueue:
    def __init__(self) -> None:
        self._flows: dict[Hashable, _Flow] = {}  # in the order of their turns
        self.requests = 0
        self.size = 0

    def __iter__(self) -> Iterator[Waiting]:
        return (waiting for flow in self._flows.values() for waiting in flow)

    def has_room(self, name: Hashable, size: int) -> bool:
        """A full queue still takes a request if that leaves its flow within an equal share of the room."""
        if self.requests < limits.WAITING_REQUESTS and self.size + size <= limits.WAITING_ITEMS:
            return True
        flow, n_flows = self._flows.get(name, _Flow()), len(self._flows) + (name not in self._flows)
        fits_requests = (len(flow) + 1) * n_flows <= limits.WAITING_REQUESTS
        return fits_requests and (flow.size + size) * n_flows <= limits.WAITING_ITEMS

    def add(self, waiting: Waiting) -> None:
        if (flow := self._flows.get(waiting.flow)) is None:
            flow = self._flows[waiting.flow] = _Flow()
        flow.append(waiting)
        flow.size += waiting.size
        self.requests += 1
        self.size += waiting.size

    def take(self, room: int) -> list[Waiting]:
        """Take the requests that fit in `room`, flow by flow. The first is taken whatever its size."""
        taken: list[Waiting] = []
        for name, flow in list(self._flows.items()):
            if taken and flow[0].size > room:
                break
            while flow and (flow[0].size <= room or not taken):
                room -= flow[0].size
                taken.append(self._pop(flow))
            if flow:
                break
            del self._flows[name]
        return taken

    def end_turn(self, served: Iterable[Hashable]) -> None:
        """Put these flows behind the others, which include any that came during their turn."""
        for name in served:
            if flow := self._flows.pop(name, None):
                self._flows[name] = flow

    def take_overdue(self) -> list[Waiting]:
        """Take the requests that have waited past the deadline."""
        overdue, too_old = [], time.monotonic() - limits.DEADLINE_SECONDS
        for name, flow in list(self._flows.items()):
            while flow and flow[0].since < too_old:
                overdue.append(self._pop(flow))
            if not flow:
                del self._flows[name]
        return overdue

    def _pop(self, flow: _Flow) -> Waiting:
        waiting = flow.popleft()
        flow.size -= waiting.size
        self.requests -= 1
        self.size -= waiting.size
        return waiting
