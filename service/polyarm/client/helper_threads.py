"""A strict deadline for blocking work: it runs on another thread, while the caller waits with a timeout.

ThreadPoolExecutor will not do: it refuses work once the main thread has ended, and holds up the exit.
"""

import contextvars
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any

type Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]


class HelperThreads:
    """A pool of threads that grows to the number of simultaneous callers."""

    def __init__(self) -> None:
        self._idle: list[_Helper] = []

    def run[T](self, work: Callable[[], T], timeout: float) -> T:
        """Return the result of `work`, or raise TimeoutError and leave it to finish in the background."""
        try:
            helper = self._idle.pop()
        except IndexError:
            try:
                helper = _Helper()
            except RuntimeError:
                # The process may start no more threads, so rely on the work's own timeouts.
                return work()
        result: Future[T] = Future()
        context = contextvars.copy_context()
        helper.inbox.put((lambda: context.run(work), result))
        try:
            return result.result(timeout)
        finally:
            if result.done():
                self._idle.append(helper)

    def close(self) -> None:
        self._idle.clear()


class _Helper:
    """A thread that ends when this object is dropped."""

    def __init__(self) -> None:
        self.inbox: Inbox = SimpleQueue()
        Thread(target=_serve, args=(self.inbox,), name="polyarm-client", daemon=True).start()
        weakref.finalize(self, self.inbox.put, None).atexit = False


def _serve(inbox: Inbox) -> None:
    while job := inbox.get():
        work, result = job
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)
        del job, work, result  # they would keep an unclosed client, and so this thread, alive
