"""The client for ordinary, blocking code."""

import atexit
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, wraps
from typing import Any, Concatenate, Self

import httpx

from polyarm.client.address import Address
from polyarm.client.calls import SELECT_TIMEOUT_SECONDS, TIMEOUT_SECONDS, Calls
from polyarm.client.exchange import Service
from polyarm.client.management import LogFormat
from polyarm.client.per_process import PerProcess
from polyarm.client.reward_queue import QUEUE_SIZE
from polyarm.client.steps import Steps
from polyarm.client.thread_runtime import ThreadRuntime
from polyarm.client.wire import LineDecoder
from polyarm.schemas.replies import ChangedDecision, LoggedDecision


def _blocking[**P, T](
    call: Callable[Concatenate[Calls[Any], P], Steps[T]],
) -> Callable[Concatenate[Client, P], T]:
    """Turn a method of `Calls` into a method of `Client` with the same signature."""

    @wraps(call)
    def method(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        calls = self._calls.get()
        return calls.runtime.run(call(calls, *args, **kwargs))

    return method


def _immediate[**P](
    call: Callable[Concatenate[Calls[Any], P], None],
) -> Callable[Concatenate[Client, P], None]:
    """Likewise for a method that has no steps."""

    @wraps(call)
    def method(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> None:
        call(self._calls.get(), *args, **kwargs)

    return method


class Client:
    """A connection to a Polyarm service. Make one and share it, also among threads and forked workers.

    `url` and `api_key` default to POLYARM_URL and POLYARM_API_KEY. A timeout is in seconds and covers a
    whole call, retries included. A `transport` replaces the network, or sets a proxy or certificates.
    `queue_size` is how many rewards of `reward_later` may wait.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = TIMEOUT_SECONDS,
        select_timeout: float = SELECT_TIMEOUT_SECONDS,
        queue_size: int = QUEUE_SIZE,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        address = Address(url, api_key)
        service = self._service = Service(address.url, timeout)
        self._calls = PerProcess(
            lambda: _finishing_at_exit(
                Calls(service, ThreadRuntime(address, transport), select_timeout, queue_size)
            )
        )

    select = _blocking(Calls.select)
    rank = _blocking(Calls.rank)
    preview = _blocking(Calls.preview)
    reward = _blocking(Calls.reward)
    reward_later = _immediate(Calls.reward_later)
    flush = _blocking(Calls.flush)
    select_batch = _blocking(Calls.select_batch)
    rank_batch = _blocking(Calls.rank_batch)
    reward_batch = _blocking(Calls.reward_batch)
    create_experiment = _blocking(Calls.create_experiment)
    get_experiment = _blocking(Calls.get_experiment)
    list_experiments = _blocking(Calls.list_experiments)
    update_experiment = _blocking(Calls.update_experiment)
    apply_definition = _blocking(Calls.apply_definition)
    compare_definition = _blocking(Calls.compare_definition)
    revisions = _blocking(Calls.revisions)
    delete_experiment = _blocking(Calls.delete_experiment)
    add_arm = _blocking(Calls.add_arm)
    update_arm = _blocking(Calls.update_arm)
    remove_arm = _blocking(Calls.remove_arm)
    add_exclusion = _blocking(Calls.add_exclusion)
    exclusions = _blocking(Calls.exclusions)
    remove_exclusion = _blocking(Calls.remove_exclusion)
    alias = _blocking(Calls.alias)
    alias_batch = _blocking(Calls.alias_batch)
    forget = _blocking(Calls.forget)
    report = _blocking(Calls.report)
    breakdown = _blocking(Calls.breakdown)
    notices = _blocking(Calls.notices)
    gain = _blocking(Calls.gain)
    gains = _blocking(Calls.gains)
    timeline = _blocking(Calls.timeline)
    checkpoint = _blocking(Calls.checkpoint)
    role = _blocking(Calls.role)
    check_health = _blocking(Calls.check_health)
    check_ready = _blocking(Calls.check_ready)
    metrics = _blocking(Calls.metrics)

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
    ) -> Iterator[bytes]:
        """The log as chunks of a file. The timeout applies to each chunk."""
        return self._chunks(self._calls.get().open_log(experiment, format, after, key))

    def decisions(
        self, experiment: str, *, after: str | None = None, key: str | int | None = None
    ) -> Iterator[LoggedDecision]:
        """The logged decisions, oldest first: all, those after a decision's id, or one visitor's."""
        return self._rows(LoggedDecision, self._calls.get().open_log(experiment, "jsonl", after, key))

    def changes(self, experiment: str, *, cursor: str | None = None) -> Iterator[ChangedDecision]:
        """The decisions that are new or changed since an earlier row's `cursor`; without one, all."""
        return self._rows(ChangedDecision, self._calls.get().open_changes(experiment, cursor))

    def close(self) -> None:
        """Wait for the queued rewards, and close the connections."""
        calls = self._calls.get()
        with closing(calls.runtime):
            calls.runtime.run(calls.finish())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _chunks(self, open_stream: Steps[httpx.Response]) -> Iterator[bytes]:
        with closing(self._calls.get().runtime.run(open_stream)) as response, self._service.reading_stream():
            yield from response.iter_bytes()

    def _rows[T](self, reply_type: type[T], open_stream: Steps[httpx.Response]) -> Iterator[T]:
        decoder = LineDecoder(reply_type)
        for chunk in self._chunks(open_stream):
            yield from decoder.feed(chunk)


def _finishing_at_exit(calls: Calls[ThreadRuntime]) -> Calls[ThreadRuntime]:
    """Have the program wait for these calls' queued rewards as it exits, even if the client is not closed."""
    _to_finish_at_exit(os.getpid()).add(calls)
    return calls


@cache
def _to_finish_at_exit(process: int) -> weakref.WeakSet[Calls[ThreadRuntime]]:
    """Each process registers its own handler, as multiprocessing clears those that a child inherits."""
    unfinished = weakref.WeakSet[Calls[ThreadRuntime]]()

    @atexit.register
    def finish() -> None:
        if process == os.getpid():
            for calls in list(unfinished):
                calls.runtime.run(calls.finish())

    return unfinished
