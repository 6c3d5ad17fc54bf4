"""Carries out steps by blocking, with threads for deadlines and for background work."""

import threading
import time
from contextlib import closing
from functools import partial
from typing import cast

import httpx

from polyarm.client.address import POOL_LIMITS, Address
from polyarm.client.helper_threads import HelperThreads
from polyarm.client.steps import Attempt, Outcome, Reply, Steps


class ThreadRuntime:
    def __init__(self, address: Address, transport: httpx.BaseTransport | None) -> None:
        self._address = address
        self._transport = transport or httpx.HTTPTransport(limits=POOL_LIMITS)
        self._threads = HelperThreads()

    def run[T](self, steps: Steps[T]) -> T:
        """Carry out steps to their end, and return their result."""
        outcome: Outcome | None = None
        try:
            while True:
                step = steps.send(outcome)
                outcome = None
                if isinstance(step, Attempt):
                    outcome = self._try(step)
                elif step.signal:
                    cast(threading.Event, step.signal).wait(min(step.seconds, threading.TIMEOUT_MAX))
                elif step.seconds:
                    time.sleep(step.seconds)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            steps.close()

    def start(self, steps: Steps[None]) -> bool:
        return self._threads.start(partial(self.run, steps))

    def new_signal(self) -> threading.Event:
        return threading.Event()

    def close(self) -> None:
        self._transport.close()
        self._threads.close()

    def _try(self, attempt: Attempt) -> Outcome:
        try:
            # A thread enforces the deadline, as httpx times each read apart and a name lookup not at all.
            return self._threads.run(partial(self._send, attempt), attempt.timeout)
        except Exception as error:
            return error

    def _send(self, attempt: Attempt) -> Reply:
        response = self._transport.handle_request(self._address.http_request(attempt))
        if attempt.request.stream and response.is_success:
            return Reply(response.status_code, unread=response)
        with closing(response):
            return Reply(response.status_code, response.read())
