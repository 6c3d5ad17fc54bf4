"""The client for ordinary, blocking code."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial, wraps
from typing import Concatenate, Self

import httpx

from polyarm.client.calls import SELECT_TIMEOUT_SECONDS, TIMEOUT_SECONDS, Calls, LogFormat
from polyarm.client.exchange import POOL_LIMITS, Attempt, AttemptResult, Service, Steps
from polyarm.client.helper_threads import HelperThreads
from polyarm.client.wire import LineDecoder
from polyarm.schemas.replies import ChangedDecision, LoggedDecision


def _blocking[**P, T](call: Callable[Concatenate[Calls, P], Steps[T]]) -> Callable[Concatenate[Client, P], T]:
    """Turn a method of `Calls` into a method of `Client` with the same signature."""

    @wraps(call)
    def method(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(call(self._calls, *args, **kwargs))

    return method


class Client:
    """A connection to a Polyarm service. Make one and share it, also among threads and forked workers.

    `url` and `api_key` default to POLYARM_URL and POLYARM_API_KEY. A timeout is in seconds and covers a
    whole call, retries included. A `transport` replaces the network, or sets a proxy or certificates.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = TIMEOUT_SECONDS,
        select_timeout: float = SELECT_TIMEOUT_SECONDS,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._service = Service(url, api_key, timeout)
        self._calls = Calls(self._service, select_timeout)
        self._given_transport = transport
        self._open()

    select = _blocking(Calls.select)
    rank = _blocking(Calls.rank)
    preview = _blocking(Calls.preview)
    reward = _blocking(Calls.reward)
    select_batch = _blocking(Calls.select_batch)
    rank_batch = _blocking(Calls.rank_batch)
    reward_batch = _blocking(Calls.reward_batch)
    create_experiment = _blocking(Calls.create_experiment)
    get_experiment = _blocking(Calls.get_experiment)
    list_experiments = _blocking(Calls.list_experiments)
    update_experiment = _blocking(Calls.update_experiment)
    revisions = _blocking(Calls.revisions)
    delete_experiment = _blocking(Calls.delete_experiment)
    add_arm = _blocking(Calls.add_arm)
    update_arm = _blocking(Calls.update_arm)
    remove_arm = _blocking(Calls.remove_arm)
    alias = _blocking(Calls.alias)
    alias_batch = _blocking(Calls.alias_batch)
    forget = _blocking(Calls.forget)
    report = _blocking(Calls.report)
    gain = _blocking(Calls.gain)
    timeline = _blocking(Calls.timeline)
    checkpoint = _blocking(Calls.checkpoint)
    role = _blocking(Calls.role)
    check_health = _blocking(Calls.check_health)
    check_ready = _blocking(Calls.check_ready)
    metrics = _blocking(Calls.metrics)

    def export(
        self,
        experiment: str,
        format: LogFormat = "jsonl",
        *,
        after: str | None = None,
        key: str | int | None = None,
    ) -> Iterator[bytes]:
        """The log as chunks of a file. The timeout applies to each chunk."""
        return self._chunks(self._calls.open_log(experiment, format, after, key))

    def decisions(
        self, experiment: str, *, after: str | None = None, key: str | int | None = None
    ) -> Iterator[LoggedDecision]:
        """The logged decisions, oldest first: all, those after a decision's id, or one visitor's."""
        return self._rows(LoggedDecision, self._calls.open_log(experiment, "jsonl", after, key))

    def changes(self, experiment: str, *, cursor: str | None = None) -> Iterator[ChangedDecision]:
        """The decisions that are new or changed since an earlier row's `cursor`; without one, all."""
        return self._rows(ChangedDecision, self._calls.open_changes(experiment, cursor))

    def close(self) -> None:
        self._transport.close()
        self._threads.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        self._transport = self._given_transport or httpx.HTTPTransport(limits=POOL_LIMITS)
        self._threads = HelperThreads()
        self._process = os.getpid()

    def _chunks(self, open_stream: Steps[httpx.Response]) -> Iterator[bytes]:
        with closing(self._run(open_stream)) as response, self._service.reading_stream():
            yield from response.iter_bytes()

    def _rows[T](self, reply_type: type[T], open_stream: Steps[httpx.Response]) -> Iterator[T]:
        decoder = LineDecoder(reply_type)
        for chunk in self._chunks(open_stream):
            yield from decoder.feed(chunk)

    def _run[T](self, steps: Steps[T]) -> T:
        """Drive a call to its end: send each attempt that it yields, and return its result."""
        if self._process != os.getpid():
            self._open()  # Forked workers that shared a connection would read each other's replies.
        try:
            attempt = next(steps)
            while True:
                attempt = steps.send(self._try(attempt))
        except StopIteration as finished:
            result: T = finished.value
            return result

    def _try(self, attempt: Attempt) -> AttemptResult:
        """Send one attempt. A network error or a timeout is returned, for the call to decide on a retry."""
        if attempt.pause:
            time.sleep(attempt.pause)
        try:
            # A thread enforces the deadline, as httpx times each read apart and a name lookup not at all.
            return self._threads.run(partial(_send, self._transport, attempt), attempt.timeout)
        except (httpx.RequestError, TimeoutError) as error:
            return error


def _send(transport: httpx.BaseTransport, attempt: Attempt) -> httpx.Response:
    response = transport.handle_request(attempt.request)
    if not (attempt.stream and response.is_success):
        with closing(response):
            response.read()
    return response
