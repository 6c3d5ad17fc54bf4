"""The rewards of `reward_later`. They wait in a bounded queue, and are sent in order in the background."""

import logging
import math
import os
import threading
import time
import weakref
from collections import Counter, deque
from dataclasses import dataclass
from itertools import islice

import httpx

from polyarm import limits
from polyarm.client.exchange import NEVER_SENT, failure_reason, is_unavailable, pause_after
from polyarm.client.items import Item, cut_off, how_many_fit, send_together
from polyarm.client.outage import probe
from polyarm.client.steps import Outcome, Reply, Runtime, Signal, Steps, Wait
from polyarm.client.wire import api_error, decode_receipt
from polyarm.errors import PolyarmError

QUEUE_SIZE = 100_000
# No valid reward is this long. Without a limit on each, one on their number would not bound the memory.
REWARD_BYTES = 4096
# A full queue drops at the rate of the traffic, so its drops are summed over this long for the log.
LOG_EVERY_SECONDS = 1

logger = logging.getLogger("polyarm.client")


@dataclass(slots=True)
class _Queued:
    number: int
    item: Item
    idempotent: bool
    missing_ok: bool


class RewardQueue:
    """A reward stays in the queue until it has been stored or dropped. `dropped` counts the latter."""

    def __init__(self, runtime: Runtime, timeout: float, size: int) -> None:
        if size < 1:
            raise PolyarmError(f"queue_size must be at least 1, not {size}")
        self.dropped = 0
        self._runtime, self._timeout, self._size = runtime, timeout, size
        self._lock = threading.RLock()  # a signal's handler may close the client
        self._queue: deque[_Queued] = deque()
        self._added = 0
        self._has_sender = False
        self._is_closed = False
        self._flushes: set[Signal] = set()
        self._unlogged: Counter[str] = Counter()  # drops, by their reason
        self._logged_at = -math.inf
        weakref.finalize(self, _log_abandoned, self._queue, os.getpid())

    def add(self, item: Item, *, idempotent: bool, missing_ok: bool) -> None:
        with self._lock:
            if refusal := self._refusal(item):
                self._drop(refusal)
            else:
                self._added += 1
                self._queue.append(_Queued(self._added, item, idempotent, missing_ok))
        self._ensure_sender()
        # A sender logs what is left over.
        if refusal and (not self._has_sender or time.monotonic() - self._logged_at > LOG_EVERY_SECONDS):
            self._log_drops()

    def flush(self, timeout: float | None) -> Steps[bool]:
        """Wait until the rewards that are queued now have left the queue, and say whether they have."""
        deadline = time.monotonic() + (self._timeout if timeout is None else timeout)
        last = self._added
        while True:
            signal = self._runtime.new_signal()
            with self._lock:
                if not self._queue or self._queue[0].number > last:
                    return True
                if time.monotonic() >= deadline:
                    return False
                self._flushes.add(signal)
            try:
                self._ensure_sender()
                if self._claim_sending():  # no thread could be started
                    yield from self._send_until(deadline)
                yield Wait(deadline - time.monotonic(), signal)
            finally:
                with self._lock:
                    self._flushes.discard(signal)

    def close(self) -> Steps[None]:
        """Take no more rewards. Wait while the queue gets shorter, and drop what is left."""
        self._is_closed = True
        try:
            before = math.inf
            while 0 < len(self._queue) < before:
                before = len(self._queue)
                yield from self.flush(None)
        finally:
            with self._lock:
                while self._queue:
                    self._queue.pop()
                    self._drop("the client was closed before the service answered")
            self._report()

    def _refusal(self, item: Item) -> str | None:
        if self._is_closed:
            return "the client is closed"
        if len(self._queue) >= self._size:
            return f"the queue is full, with {self._size:,} rewards"
        if len(item.in_batch) > REWARD_BYTES:
            return f"a name or an id is over {limits.NAME_LENGTH} characters long"
        return None

    def _ensure_sender(self) -> None:
        if self._claim_sending() and not self._runtime.start(self._send_in_background()):
            self._has_sender = False  # the rewards wait for a flush

    def _claim_sending(self) -> bool:
        """Whether the caller must now run `_send_until`. Only one runs at a time, which keeps the order."""
        with self._lock:
            if self._has_sender or not self._queue:
                return False
            self._has_sender = True
            return True

    def _send_in_background(self) -> Steps[None]:
        yield from self._send_until(math.inf)
        self._ensure_sender()  # a reward may have come just as the queue was found empty

    def _send_until(self, give_up_at: float) -> Steps[None]:
        """Send rewards until the queue is empty or the time is up."""

        def deadline() -> float:
            return min(time.monotonic() + self._timeout, give_up_at)

        failures = singly = 0
        try:
            yield Wait(0)  # a task that is cancelled as it starts must leave the rewards as unsent
            while self._queue and time.monotonic() < give_up_at:
                if failures:
                    yield Wait(pause_after(failures))
                    # An attempt in vain would cost the rewards that cannot be repeated, so ask first.
                    if not (yield from probe(deadline())):
                        failures += 1
                        self._log_drops()
                        continue
                batch = self._first(1 if singly else limits.BATCH_ITEMS)
                left_queue = yield from self._send(batch, deadline())
                if left_queue is None:
                    singly = len(batch)
                else:
                    singly = max(singly - left_queue, 0)
                    failures = 0 if left_queue else failures + 1
        finally:
            self._has_sender = False
            self._report()

    def _first(self, most: int) -> list[_Queued]:
        with self._lock:
            first = list(islice(self._queue, most))
        return first[: how_many_fit([reward.item for reward in first])]

    def _send(self, batch: list[_Queued], deadline: float) -> Steps[int | None]:
        """Send the queue's first rewards once. Return how many left it, or None if they must go singly."""
        if not batch:  # the client has been closed
            return 0
        try:
            outcomes = yield from send_together([reward.item for reward in batch], deadline)
        except GeneratorExit:
            self._settle(batch, [cut_off()] * len(batch))
            raise
        return None if isinstance(outcomes, Reply) else self._settle(batch, outcomes)

    def _settle(self, batch: list[_Queued], outcomes: list[Outcome]) -> int:
        kept = []
        with self._lock:
            if not self._queue:  # the client has been closed, and has counted these as dropped
                return 0
            for reward, outcome in zip(batch, outcomes, strict=True):
                self._queue.popleft()
                if _may_retry(reward, outcome):
                    kept.append(reward)
                elif reason := _why_lost(reward, outcome):
                    self._drop(f"{reward.item.path}: {reason}")
            self._queue.extendleft(reversed(kept))
        self._report()
        return len(batch) - len(kept)

    def _drop(self, reason: str) -> None:
        self.dropped += 1
        self._unlogged[reason] += 1

    def _report(self) -> None:
        """Tell the log, and those who wait in `flush`, what has happened."""
        self._log_drops()
        with self._lock:
            for signal in self._flushes:
                signal.set()

    def _log_drops(self) -> None:
        with self._lock:
            drops, self._unlogged = self._unlogged, Counter()
        for reason, count in drops.items():
            self._logged_at = time.monotonic()
            _log_drop(count, reason)


def _may_retry(reward: _Queued, outcome: Outcome) -> bool:
    is_rate_limited = isinstance(outcome, Reply) and outcome.status == httpx.codes.TOO_MANY_REQUESTS
    was_not_applied = is_rate_limited or isinstance(outcome, NEVER_SENT)
    return was_not_applied or (reward.idempotent and is_unavailable(outcome))


def _why_lost(reward: _Queued, outcome: Outcome) -> str | None:
    """Why a reward that is not tried again counts as dropped, or None if all is well."""
    if is_unavailable(outcome):
        reason = failure_reason(outcome) or "no answer in time"
        return f"{reason}; it may have been applied, and without a decision_id or an event it is not repeated"
    if not isinstance(outcome, Reply):
        return repr(outcome)
    if not httpx.codes.is_success(outcome.status):
        error = api_error(outcome)
        return None if reward.missing_ok and error.code == "decision_not_found" else str(error)
    try:
        decode_receipt(outcome.content)
    except PolyarmError as error:
        return str(error)
    return None


def _log_abandoned(queue: deque[_Queued], process: int) -> None:
    if queue and process == os.getpid():  # a forked child's copy is its parent's to send
        _log_drop(len(queue), "the client was never closed")


def _log_drop(count: int, reason: str) -> None:
    logger.warning("Dropped %d %s: %s", count, "reward" if count == 1 else "rewards", reason)
