"""The one writer of a process. It commits what is waiting together, and only then answers."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from typing import Any

from polyarm import limits, monitoring
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import ApiError
from polyarm.outages import DATABASE_FAILURES, FAILED, OVERLOADED, TIMED_OUT, answer_to, unavailable
from polyarm.serving.batch import Item, Result, prefetch, serve_batch, size_of
from polyarm.serving.fair_queue import FairQueue, Waiting
from polyarm.serving.transaction import Committer, Prefetcher, Transaction
from polyarm.storage.failures import DatabaseDownError

logger = logging.getLogger(__name__)

ITEMS_PER_COMMIT = 2_000
# Turns of the event loop: one to send the last answers, one to read what follows, and one to queue it.
QUIET_TURNS = 3


class Writer:
    """Traffic and other writes take turns: a batch of selects and rewards, then one other write."""

    def __init__(self, committer: Committer) -> None:
        self._committer = committer
        self._thread = ThreadPoolExecutor(1, "polyarm-writer")
        self._loop = asyncio.get_running_loop()
        self._traffic, self._others = FairQueue(), FairQueue()
        self._running: list[Waiting] = []
        self._task: asyncio.Task[None] | None = None
        self._watchdog = self._loop.call_soon(self._watch)
        self._last_batch_size, self._last_batch_at = 0, -math.inf

    def serve(self, items: list[Item], size: int | None = None) -> asyncio.Future[list[Result]]:
        """Queue selects and rewards, to be committed with whichever others are waiting."""
        id, first = items[0]
        flow = id, first.action, len(items) > 1  # a batch must not use up its first experiment's share
        return self._enqueue(self._traffic, items, flow, size or sum(map(size_of, items)))

    async def serve_many(self, items: list[Item]) -> list[Result]:
        """Like `serve`, but in parts if one commit would keep other callers waiting too long."""
        if not items:
            return []
        size = sum(map(size_of, items))
        if len(items) > 1 and size > ITEMS_PER_COMMIT:
            half = len(items) // 2
            return await self.serve_many(items[:half]) + await self.serve_many(items[half:])
        try:
            return await self.serve(items, size)
        except ApiError as refusal:
            return [refusal] * len(items)

    def run[T](self, work: Callable[[Transaction], T]) -> asyncio.Future[T]:
        """Make any other write, in a transaction of its own. Traffic cannot crowd it out: it may be a pin."""
        return self._enqueue(self._others, work, flow=None, size=1)

    def gentle_lock(self, ids: list[str]) -> Callable[[Transaction], dict[str, UnitOfWork]]:
        """A function that locks these experiments for background work, which should not hold up traffic.

        It skips one that is locked, unless this writer's traffic is about to wait for it anyway. Busy
        replicas pass such a lock straight to each other, so it would never be found free.
        """
        unanswered = (waiting for waiting in (*self._running, *self._traffic) if not waiting.answer.done())
        awaited = {id for waiting in unanswered if waiting.is_traffic for id, _ in waiting.work}.intersection(
            ids
        )
        return lambda transaction: transaction.lock(awaited, if_free=set(ids) - awaited)

    @property
    def recent_batch_size(self) -> int:
        """The size of the last batch of traffic, or 0 if there has been none for a second."""
        return self._last_batch_size if time.monotonic() - self._last_batch_at < 1 else 0

    @property
    def stalled(self) -> bool:
        """Whether the transaction under way has outlasted the deadline of those who waited for it."""
        too_old = time.monotonic() - limits.DEADLINE_SECONDS
        return self._task is not None and any(waiting.since < too_old for waiting in self._running)

    async def close(self) -> bool:
        """Finish what is waiting, and say whether that succeeded."""
        if self._task:
            await asyncio.wait([self._task], timeout=limits.DEADLINE_SECONDS)
        self._watchdog.cancel()
        self._thread.shutdown(wait=False)
        return self._task is None

    def _enqueue(self, queue: FairQueue, work: object, flow: Hashable, size: int) -> asyncio.Future[Any]:
        if not queue.has_room(flow, size):
            raise unavailable(OVERLOADED)
        answer = self._loop.create_future()
        queue.add(Waiting(work, flow, size, answer, time.monotonic()))
        if self._task is None:
            self._task = self._loop.create_task(self._drain())
        return answer

    async def _drain(self) -> None:
        try:
            while self._traffic.requests or self._others.requests:
                await self._let_arrivals_join()
                if self._traffic.requests:
                    await self._commit_traffic()
                if self._others.requests:
                    await self._commit_other()
        finally:
            self._task = None

    async def _let_arrivals_join(self) -> None:
        """Let the event loop read the requests that have reached a socket already.

        Nothing waits on a timer.
        """
        quiet_turns = 0
        while quiet_turns < QUIET_TURNS and self._traffic.size < ITEMS_PER_COMMIT:
            before = self._traffic.size
            await asyncio.sleep(0)
            quiet_turns = quiet_turns + 1 if self._traffic.size == before else 0

    async def _commit_traffic(self) -> None:
        queued = self._traffic.size
        self._running = self._traffic.take(ITEMS_PER_COMMIT)
        size = queued - self._traffic.size
        items: list[Item] = [item for waiting in self._running for item in waiting.work]
        results = await self._loop.run_in_executor(self._thread, self._serve, items)
        monitoring.batch_size.observe(len(items))
        self._last_batch_size, self._last_batch_at = size, time.monotonic()
        end, unfinished, served = 0, [], []
        any_postponed = not all(results)
        for waiting in self._running:
            start, end = end, end + len(waiting.work)
            if waiting.answer.done():
                continue
            own = results[start:end]
            if any(own):
                served.append(waiting.flow)
            if any_postponed or waiting.earlier:
                own = _advance(waiting, own)
                if not all(own):
                    unfinished.append(waiting)
                    continue
            waiting.answer.set_result(own)
        # In its flow, an unfinished request goes behind those that have come since, and a large one last.
        for waiting in sorted(unfinished, key=attrgetter("size")):
            self._traffic.add(waiting)
        self._traffic.end_turn(dict.fromkeys(served))

    async def _commit_other(self) -> None:
        self._running = [waiting] = self._others.take(room=1)
        try:
            result = await self._loop.run_in_executor(self._thread, self._commit, waiting.work)
        except Exception as error:
            if not waiting.answer.done():
                waiting.answer.set_exception(error)
        else:
            if not waiting.answer.done():
                waiting.answer.set_result(result)

    def _serve(self, items: list[Item]) -> list[Result | None]:
        try:
            return self._commit(partial(serve_batch, items), partial(prefetch, items))
        except ApiError as outage:
            return [ApiError(outage.code, outage.detail) for _ in items]
        except Exception:
            if len(items) > 1:  # halve the batch until the item at fault is alone
                half = len(items) // 2
                return self._serve(items[:half]) + self._serve(items[half:])
            logger.exception("A select or reward failed")
            return [ApiError("internal_error", FAILED)]

    def _commit[T](self, work: Callable[[Transaction], T], prefetcher: Prefetcher | None = None) -> T:
        try:
            try:
                return self._committer.commit(work, prefetcher)
            except DatabaseDownError:  # most often a stale connection, which has now been dropped
                return self._committer.commit(work, prefetcher)
        except DATABASE_FAILURES as failure:
            raise answer_to(failure) from None

    def _watch(self) -> None:
        """Refuse the requests that have waited too long.

        This runs on the event loop, as the thread can hang.
        """
        self._watchdog = self._loop.call_later(0.1, self._watch)
        too_old = time.monotonic() - limits.DEADLINE_SECONDS
        overdue = [waiting for waiting in self._running if waiting.since < too_old]
        for waiting in overdue + self._traffic.take_overdue() + self._others.take_overdue():
            if not waiting.answer.done():
                waiting.answer.set_exception(unavailable(TIMED_OUT))
        monitoring.queue_depth.set(self._traffic.size)


def _advance(waiting: Waiting, results: list[Result | None]) -> list[Result | None]:
    """Keep only a request's postponed items as its work, and return all its results so far."""
    if any(results):  # the deadline is for a writer that gets nowhere
        waiting.since = time.monotonic()
    waiting.work = [item for item, result in zip(waiting.work, results, strict=True) if result is None]
    waiting.size = sum(map(size_of, waiting.work))
    latest, earlier = iter(results), waiting.earlier
    waiting.earlier = [result or next(latest) for result in earlier] if earlier else results
    return waiting.earlier
