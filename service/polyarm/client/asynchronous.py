"""The client for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing
from functools import wraps
from typing import Any, Concatenate, Self

import httpx

from polyarm.client.address import Address
from polyarm.client.asyncio_runtime import AsyncioRuntime
from polyarm.client.calls import SELECT_TIMEOUT_SECONDS, TIMEOUT_SECONDS, Calls
from polyarm.client.exchange import Service
from polyarm.client.management import LogFormat
from polyarm.client.per_process import PerProcess
from polyarm.client.reward_queue import QUEUE_SIZE
from polyarm.client.steps import Steps
from polyarm.client.wire import LineDecoder
from polyarm.schemas.replies import ChangedDecision, LoggedDecision


def _awaitable[**P, T](
    call: Callable[Concatenate[Calls[Any], P], Steps[T]],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    """Turn a method of `Calls` into a coroutine method of `AsyncClient` with the same signature."""

    @wraps(call)
    async def method(self: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        calls = self._calls.get()
        return await calls.runtime.run(call(calls, *args, **kwargs))

    return method


def _immediate[**P](
    call: Callable[Concatenate[Calls[Any], P], None],
) -> Callable[Concatenate[AsyncClient, P], None]:
    """Likewise for a method that has no steps, and so is not awaited."""

    @wraps(call)
    def method(self: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> None:
        asyncio.get_running_loop()  # outside the loop, raise before anything is queued
        call(self._calls.get(), *args, **kwargs)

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
        queue_size: int = QUEUE_SIZE,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        address = Address(url, api_key)
        service = self._service = Service(address.url, timeout)
        self._calls = PerProcess(
            lambda: Calls(service, AsyncioRuntime(address, transport), select_timeout, queue_size)
        )

    select = _awaitable(Calls.select)
    rank = _awaitable(Calls.rank)
    preview = _awaitable(Calls.preview)
    reward = _awaitable(Calls.reward)
    reward_later = _immediate(Calls.reward_later)
    flush = _awaitable(Calls.flush)
    select_batch = _awaitable(Calls.select_batch)
    rank_batch = _awaitable(Calls.rank_batch)
    reward_batch = _awaitable(Calls.reward_batch)
    create_experiment = _awaitable(Calls.create_experiment)
    get_experiment = _awaitable(Calls.get_experiment)
    list_experiments = _awaitable(Calls.list_experiments)
    update_experiment = _awaitable(Calls.update_experiment)
    apply_definition = _awaitable(Calls.apply_definition)
    compare_definition = _awaitable(Calls.compare_definition)
    revisions = _awaitable(Calls.revisions)
    delete_experiment = _awaitable(Calls.delete_experiment)
    add_arm = _awaitable(Calls.add_arm)
    update_arm = _awaitable(Calls.update_arm)
    remove_arm = _awaitable(Calls.remove_arm)
    add_exclusion = _awaitable(Calls.add_exclusion)
    exclusions = _awaitable(Calls.exclusions)
    remove_exclusion = _awaitable(Calls.remove_exclusion)
    alias = _awaitable(Calls.alias)
    alias_batch = _awaitable(Calls.alias_batch)
    forget = _awaitable(Calls.forget)
    report = _awaitable(Calls.report)
    breakdown = _awaitable(Calls.breakdown)
    notices = _awaitable(Calls.notices)
    gain = _awaitable(Calls.gain)
    gains = _awaitable(Calls.gains)
    timeline = _awaitable(Calls.timeline)
    checkpoint = _awaitable(Calls.checkpoint)
    role = _awaitable(Calls.role)
    check_health = _awaitable(Calls.check_health)
    check_ready = _awaitable(Calls.check_ready)
    metrics = _awaitable(Calls.metrics)

    @property
    def dropped_rewards(self) -> int:
        """How many rewards of `reward_later` have been dropped. The log says why."""
        return self._calls.get().rewards.dropped

    def export(
        self,
        experiment: str,
        format: LogFormat = "jsonl",
        *,
        after: str | None = None,
        key: str | int | None = None,
    ) -> AsyncIterator[bytes]:
        """The log as chunks of a file. The timeout applies to each chunk."""
        return self._chunks(self._calls.get().open_log(experiment, format, after, key))

    def decisions(
        self, experiment: str, *, after: str | None = None, key: str | int | None = None
    ) -> AsyncIterator[LoggedDecision]:
        """The logged decisions, oldest first: all, those after a decision's id, or one visitor's."""
        return self._rows(LoggedDecision, self._calls.get().open_log(experiment, "jsonl", after, key))

    def changes(self, experiment: str, *, cursor: str | None = None) -> AsyncIterator[ChangedDecision]:
        """The decisions that are new or changed since an earlier row's `cursor`; without one, all."""
        return self._rows(ChangedDecision, self._calls.get().open_changes(experiment, cursor))

    async def aclose(self) -> None:
        """Wait for the queued rewards, and close the connections."""
        calls = self._calls.get()
        async with aclosing(calls.runtime):
            await calls.runtime.run(calls.finish())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _chunks(self, open_stream: Steps[httpx.Response]) -> AsyncIterator[bytes]:
        runtime = self._calls.get().runtime
        async with runtime.lane() as lane, aclosing(await runtime.run(open_stream, lane)) as response:
            with self._service.reading_stream():
                async for chunk in response.aiter_bytes():
                    yield chunk

    async def _rows[T](self, reply_type: type[T], open_stream: Steps[httpx.Response]) -> AsyncIterator[T]:
        decoder = LineDecoder(reply_type)
        async for chunk in self._chunks(open_stream):
            for row in decoder.feed(chunk):
                yield row
