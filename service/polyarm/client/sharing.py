"""Calls that are in flight at the same time share a batch request.

A lone call goes at once, by itself. Others wait in their action's line until there is room for a request, and
then all go in it, so batches grow by themselves under load. Only one attempt is shared: each call keeps its
own deadline and retries.
"""

import math
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from itertools import islice

import httpx

from polyarm import limits
from polyarm.client.items import Item, cut_off, how_many_fit, send_together
from polyarm.client.steps import Outcome, Reply, Runtime, Signal, Steps, Wait, attempt, out_of_time

# With two, the client fills one request while the service works on the other.
REQUESTS_IN_FLIGHT = 2
# Requests that are stalled, or have far to go, must not hold up later calls. So those wait for room only
# this long for each request in flight, which also keeps an overloaded service from getting ever more.
PATIENCE_SECONDS = 0.01
# A public key gets the first for any batch, and a proxy that passes only some paths may give any of them.
CLOSED_TO_BATCHES = (httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND, httpx.codes.METHOD_NOT_ALLOWED)
ASK_AGAIN_SECONDS = 60


@dataclass(slots=True, eq=False)
class _Caller:
    item: Item
    deadline: float
    signal: Signal
    outcome: Outcome | None = None
    must_go_alone: bool = False


class Sharing:
    """Sends a client's selects, ranks and rewards."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lines = {action: _Line(runtime) for action in ("select", "rank", "reward")}
        # Those of every action count: when a batch of selects is answered, as many rewards may follow.
        self._callers: set[_Caller] = set()

    def send_once(self, item: Item, deadline: float) -> Steps[Outcome]:
        """Make one attempt, in a request that others may share."""
        caller = _Caller(item, deadline, self._runtime.new_signal())
        self._callers.add(caller)
        try:
            if len(self._callers) == 1:
                yield Wait(0)  # tasks that were started together with this one have yet to call
            now, line = time.monotonic(), self._lines[item.action]
            if len(self._callers) > 1 and now >= line.closed_until:
                try:
                    line.join(caller)
                    yield Wait(deadline - now, caller.signal)
                finally:
                    was_never_sent = line.leave(caller)
                if not caller.must_go_alone:
                    return out_of_time() if was_never_sent else caller.outcome or TimeoutError()
            return (yield from attempt(item, deadline))
        finally:
            self._callers.remove(caller)


class _Line:
    """The calls of one action that wait for a request, and the requests in flight."""

    def __init__(self, runtime: Runtime) -> None:
        self.closed_until = -math.inf
        self._runtime = runtime
        self._lock = threading.Lock()
        self._waiting: OrderedDict[_Caller, None] = OrderedDict()
        self._in_flight = 0
        self._has_sender = False  # whether a `_send_next` is yet to take the waiting calls
        self._room: Signal | None = None

    def join(self, caller: _Caller) -> None:
        with self._lock:
            self._waiting[caller] = None
            if self._has_sender:
                return
        self._ensure_sender()

    def leave(self, caller: _Caller) -> bool:
        """Return whether the caller was still waiting. If so, its item will not be sent."""
        with self._lock:
            if was_waiting := caller in self._waiting:
                del self._waiting[caller]
            return was_waiting

    def _ensure_sender(self) -> None:
        with self._lock:
            if self._has_sender or not self._waiting:
                return
            self._has_sender = True
        if not self._runtime.start(self._send_next()):
            self._disband()

    def _send_next(self) -> Steps[None]:
        """Send the next request. This runs in the background, so no caller's leaving can end it."""
        try:
            yield from self._wait_for_room()
        except GeneratorExit:
            self._disband()
            raise
        if not (callers := self._take()):
            return
        outcomes: list[Outcome] | Reply = [cut_off()] * len(callers)
        try:
            self._ensure_sender()  # for those who did not fit
            deadline = max(caller.deadline for caller in callers)
            outcomes = yield from send_together([caller.item for caller in callers], deadline)
        finally:
            self._end_request()
            self._answer(callers, outcomes)

    def _wait_for_room(self) -> Steps[None]:
        with self._lock:
            if self._in_flight < REQUESTS_IN_FLIGHT:
                return
            self._room = self._runtime.new_signal()
            wait = Wait(PATIENCE_SECONDS * self._in_flight, self._room)
        yield wait

    def _take(self) -> list[_Caller]:
        """Take the callers that fit in one request, and count that as in flight."""
        with self._lock:
            first = list(islice(self._waiting, limits.BATCH_ITEMS))
            callers = first[: how_many_fit([caller.item for caller in first])]
            for caller in callers:
                del self._waiting[caller]
            self._has_sender, self._room = False, None
            if callers:
                self._in_flight += 1
            return callers

    def _end_request(self) -> None:
        with self._lock:
            self._in_flight -= 1
            if self._room and self._in_flight < REQUESTS_IN_FLIGHT:
                self._room.set()

    def _answer(self, callers: list[_Caller], outcomes: list[Outcome] | Reply) -> None:
        if isinstance(outcomes, Reply):
            if outcomes.status in CLOSED_TO_BATCHES:
                self.closed_until = time.monotonic() + ASK_AGAIN_SECONDS
            _send_alone(callers)
            return
        for caller, outcome in zip(callers, outcomes, strict=True):
            caller.outcome = outcome
            caller.signal.set()

    def _disband(self) -> None:
        """With no sender to be had, let each waiting caller send for itself."""
        with self._lock:
            _send_alone(list(self._waiting))
            self._waiting.clear()
            self._has_sender, self._room = False, None


def _send_alone(callers: list[_Caller]) -> None:
    for caller in callers:
        caller.must_go_alone = True
        caller.signal.set()
