"""The client for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing, asynccontextmanager, nullcontext
from functools import partial, wraps
from typing import Any, Concatenate, Self

import httpx

from polyarm.client.calls import SELECT_TIMEOUT_SECONDS, TIMEOUT_SECONDS, Calls, LogFormat
from polyarm.client.exchange import POOL_LIMITS, Attempt, AttemptResult, Service, Steps
from polyarm.client.wire import LineDecoder
from polyarm.schemas.replies import ChangedDecision, LoggedDecision

# A lane is an httpx connection pool that serves one request at a time. One shared pool would slow down as
# tasks are added, since it scans all its connections and waiting requests several times in each call.
# This many requests can be in flight, and further tasks wait.
LANES = 64


def _awaitable[**P, T](
    call: Callable[Concatenate[Calls, P], Steps[T]],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    """Turn a method of `Calls` into a coroutine method of `AsyncClient` with the same signature."""

    @wraps(call)
    async def method(self: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(call(self._calls, *args, **kwargs))

    return method


class AsyncClient:
    """`Client` for asyncio, with the same arguments and calls. Share one among an event loop's tasks."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = TIMEOUT_SECONDS,
        select_timeout: float = SELECT_TIMEOUT_SECONDS,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._service = Service(url, api_key, timeout)
        self._calls = Calls(self._service, select_timeout)
        self._given_transport = transport
        self._new_lane = _lane_maker(transport)
        self._lanes: set[httpx.AsyncBaseTransport] = {transport} if transport else set()
        self._free_lanes: list[httpx.AsyncBaseTransport] = []
        self._in_flight = asyncio.Semaphore(LANES)

    select = _awaitable(Calls.select)
    rank = _awaitable(Calls.rank)
    preview = _awaitable(Calls.preview)
    reward = _awaitable(Calls.reward)
    select_batch = _awaitable(Calls.select_batch)
    rank_batch = _awaitable(Calls.rank_batch)
    reward_batch = _awaitable(Calls.reward_batch)
    create_experiment = _awaitable(Calls.create_experiment)
    get_experiment = _awaitable(Calls.get_experiment)
    list_experiments = _awaitable(Calls.list_experiments)
    update_experiment = _awaitable(Calls.update_experiment)
    revisions = _awaitable(Calls.revisions)
    delete_experiment = _awaitable(Calls.delete_experiment)
    add_arm = _awaitable(Calls.add_arm)
    update_arm = _awaitable(Calls.update_arm)
    remove_arm = _awaitable(Calls.remove_arm)
    alias = _awaitable(Calls.alias)
    alias_batch = _awaitable(Calls.alias_batch)
    forget = _awaitable(Calls.forget)
    report = _awaitable(Calls.report)
    gain = _awaitable(Calls.gain)
    timeline = _awaitable(Calls.timeline)
    checkpoint = _awaitable(Calls.checkpoint)
    role = _awaitable(Calls.role)
    check_health = _awaitable(Calls.check_health)
    check_ready = _awaitable(Calls.check_ready)
    metrics = _awaitable(Calls.metrics)

    def export(
        self,
        experiment: str,
        format: LogFormat = "jsonl",
        *,
        after: str | None = None,
        key: str | int | None = None,
    ) -> AsyncIterator[bytes]:
        """The log as chunks of a file. The timeout applies to each chunk."""
        return self._chunks(self._calls.open_log(experiment, format, after, key))

    def decisions(
        self, experiment: str, *, after: str | None = None, key: str | int | None = None
    ) -> AsyncIterator[LoggedDecision]:
        """The logged decisions, oldest first: all, those after a decision's id, or one visitor's."""
        return self._rows(LoggedDecision, self._calls.open_log(experiment, "jsonl", after, key))

    def changes(self, experiment: str, *, cursor: str | None = None) -> AsyncIterator[ChangedDecision]:
        """The decisions that are new or changed since an earlier row's `cursor`; without one, all."""
        return self._rows(ChangedDecision, self._calls.open_changes(experiment, cursor))

    async def aclose(self) -> None:
        for lane in list(self._lanes):
            await lane.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _chunks(self, open_stream: Steps[httpx.Response]) -> AsyncIterator[bytes]:
        async with self._lane() as lane, aclosing(await self._run(open_stream, lane)) as response:
            with self._service.reading_stream():
                async for chunk in response.aiter_bytes():
                    yield chunk

    async def _rows[T](self, reply_type: type[T], open_stream: Steps[httpx.Response]) -> AsyncIterator[T]:
        decoder = LineDecoder(reply_type)
        async for chunk in self._chunks(open_stream):
            for row in decoder.feed(chunk):
                yield row

    async def _run[T](self, steps: Steps[T], lane: httpx.AsyncBaseTransport | None = None) -> T:
        """Drive a call to its end, and return its result. A caller that streams passes its own `lane`."""
        try:
            attempt = next(steps)
            while True:
                attempt = steps.send(await self._try(attempt, lane))
        except StopIteration as finished:
            result: T = finished.value
            return result

    async def _try(self, attempt: Attempt, held_lane: httpx.AsyncBaseTransport | None) -> AttemptResult:
        """Send one attempt. A network error or a timeout is returned, for the call to decide on a retry."""
        if attempt.pause:
            await asyncio.sleep(attempt.pause)
        try:
            async with (
                asyncio.timeout(attempt.timeout),
                self._in_flight,
                nullcontext(held_lane) if held_lane else self._lane() as lane,
            ):
                return await _send(lane, attempt)
        except (httpx.RequestError, TimeoutError) as error:
            return error

    @asynccontextmanager
    async def _lane(self) -> AsyncIterator[httpx.AsyncBaseTransport]:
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


async def _send(lane: httpx.AsyncBaseTransport, attempt: Attempt) -> httpx.Response:
    response = await lane.handle_async_request(attempt.request)
    if not (attempt.stream and response.is_success):
        async with aclosing(response):
            await response.aread()
    return response


def _lane_maker(given: httpx.AsyncBaseTransport | None) -> Callable[[], httpx.AsyncBaseTransport]:
    """Return a function that makes a lane. If the user gave a transport, every lane is that transport."""
    if given:
        return lambda: given
    certificates = httpx.create_ssl_context()  # slow to load, so the lanes share them
    return partial(httpx.AsyncHTTPTransport, verify=certificates, limits=POOL_LIMITS)
