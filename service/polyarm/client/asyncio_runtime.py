"""Carries out steps on an event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, nullcontext
from contextvars import Context
from functools import partial
from typing import cast

import httpx

from polyarm.client.address import POOL_LIMITS, Address
from polyarm.client.steps import Attempt, Outcome, Reply, Steps

# A lane is an httpx connection pool that serves one request at a time. One shared pool would slow down as
# tasks are added, since it scans all its connections and waiting requests several times in each call.
# This many requests can be in flight, and further ones wait.
LANES = 64


class _Signal:
    """A bare future and a timer cost a fraction of an `asyncio.Event` under `asyncio.timeout`."""

    __slots__ = ("_future",)

    def __init__(self) -> None:
        self._future: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def set(self) -> None:
        if not self._future.done():
            self._future.set_result(None)

    async def wait(self, seconds: float) -> None:
        timer = self._future.get_loop().call_later(seconds, self.set)
        try:
            await self._future
        finally:
            timer.cancel()


class AsyncioRuntime:
    def __init__(self, address: Address, transport: httpx.AsyncBaseTransport | None) -> None:
        self._address = address
        self._given_transport = transport
        self._new_lane = _lane_maker(transport)
        self._lanes: set[httpx.AsyncBaseTransport] = {transport} if transport else set()
        self._free_lanes: list[httpx.AsyncBaseTransport] = []
        self._in_flight = asyncio.Semaphore(LANES)
        self._background: dict[asyncio.Task[None], Steps[None]] = {}

    async def run[T](self, steps: Steps[T], lane: httpx.AsyncBaseTransport | None = None) -> T:
        """Carry out steps to their end, and return their result. A caller that streams passes its `lane`."""
        outcome: Outcome | None = None
        try:
            while True:
                step = steps.send(outcome)
                outcome = None
                if isinstance(step, Attempt):
                    outcome = await self._try(step, lane)
                elif step.signal:
                    await cast(_Signal, step.signal).wait(step.seconds)
                else:
                    await asyncio.sleep(step.seconds)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            steps.close()

    def start(self, steps: Steps[None]) -> bool:
        # Never eager, whatever the loop's task factory: the calls of this turn must be able to join in.
        task = asyncio.Task(self.run(steps), loop=asyncio.get_running_loop(), context=Context())
        self._background[task] = steps
        task.add_done_callback(self._end_background)
        return True

    def new_signal(self) -> _Signal:
        return _Signal()

    async def aclose(self) -> None:
        if tasks := list(self._background):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for lane in list(self._lanes):
            await lane.aclose()

    @asynccontextmanager
    async def lane(self) -> AsyncIterator[httpx.AsyncBaseTransport]:
        """Borrow a free lane, or make a new one."""
        lane = self._free_lanes.pop() if self._free_lanes else self._new_lane()
        self._lanes.add(lane)
        try:
            yield lane
        except BaseException:
            # Cancelled at the wrong moment, a pool keeps a connection that it neither reuses nor closes.
            if lane is not self._given_transport:
                self._lanes.discard(lane)
                await lane.aclose()
            raise
        self._free_lanes.append(lane)

    def _end_background(self, task: asyncio.Task[None]) -> None:
        """If the task was cancelled before it began, enter its steps, so that they can tidy up."""
        steps = self._background.pop(task)
        next(steps, None)
        steps.close()

    async def _try(self, attempt: Attempt, held_lane: httpx.AsyncBaseTransport | None) -> Outcome:
        try:
            async with (
                asyncio.timeout(attempt.timeout),
                self._in_flight,
                nullcontext(held_lane) if held_lane else self.lane() as lane,
            ):
                return await self._send(lane, attempt)
        except Exception as error:
            return error

    async def _send(self, lane: httpx.AsyncBaseTransport, attempt: Attempt) -> Reply:
        response = await lane.handle_async_request(self._address.http_request(attempt))
        if attempt.request.stream and response.is_success:
            return Reply(response.status_code, unread=response)
        async with aclosing(response):
            return Reply(response.status_code, await response.aread())


def _lane_maker(given: httpx.AsyncBaseTransport | None) -> Callable[[], httpx.AsyncBaseTransport]:
    """Return a function that makes a lane. If the user gave a transport, every lane is that transport."""
    if given:
        return lambda: given
    certificates = httpx.create_ssl_context()  # slow to load, so the lanes share them
    return partial(httpx.AsyncHTTPTransport, verify=certificates, limits=POOL_LIMITS)
