"""Threads for background work, and for strict deadlines: the caller waits with a timeout while one works.

ThreadPoolExecutor will not do: it refuses work once the main thread has ended, and holds up the exit.
"""

import contextvars
import logging
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Thread

type Inbox = SimpleQueue[Callable[[], None] | None]

logger = logging.getLogger("polyarm.client")


class HelperThreads:
    """A pool of threads that grows to the number of simultaneous jobs."""

    def __init__(self) -> None:
        self._idle: list[_Helper] = []
        self._is_closed = False

    def run[T](self, work: Callable[[], T], timeout: float) -> T:
        """Return the result of `work`, or raise TimeoutError and leave it to finish in the background."""
        if not (helper := self._borrow()):
            return work()  # so rely on the work's own timeouts
        result: Future[T] = Future()
        helper.inbox.put(partial(contextvars.copy_context().run, _work_for, result, work))
        try:
            return result.result(timeout)
        finally:
            if result.done():
                self._give_back(helper)

    def start(self, work: Callable[[], None]) -> bool:
        """Do `work` in the background. Return False if there is no thread for it."""
        if not (helper := self._borrow()):
            return False

        def job() -> None:
            try:
                work()
            except Exception:
                logger.exception("The client's background work failed")
            self._give_back(helper)

        helper.inbox.put(job)
        return True

    def close(self) -> None:
        self._is_closed = True
        self._idle.clear()

    def _borrow(self) -> _Helper | None:
        """An idle thread or a new one, or None if the process may start no more."""
        try:
            return self._idle.pop()
        except IndexError:
            try:
                return _Helper()
            except RuntimeError:
                return None

    def _give_back(self, helper: _Helper) -> None:
        if not self._is_closed:
            self._idle.append(helper)


class _Helper:
    """A thread that ends when this object is dropped."""

    def __init__(self) -> None:
        self.inbox: Inbox = SimpleQueue()
        Thread(target=_serve, args=(self.inbox,), name="polyarm-client", daemon=True).start()
        weakref.finalize(self, self.inbox.put, None).atexit = False


def _serve(inbox: Inbox) -> None:
    while job := inbox.get():
        job()
        del job  # it would keep an unclosed client, and so this thread, alive


def _work_for[T](result: Future[T], work: Callable[[], T]) -> None:
    try:
        result.set_result(work())
    except Exception as error:
        result.set_exception(error)
