"""A batch of any length, sent as requests that each keep within the service's limits."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol

from polyarm import limits
from polyarm.client.exchange import Service
from polyarm.client.steps import Steps
from polyarm.client.wire import decode, encode
from polyarm.errors import PolyarmError

ENVELOPE = b'{"items":[%b]}'
ROOM_BYTES = limits.BODY_BYTES - len(ENVELOPE % b"")


class PartialBatchError(PolyarmError):
    """A long batch failed partway, for the reason in `__cause__`.

    `results` holds the answers to its first items. The items from index `sent` on were never sent, and those
    in between were in the request that failed.
    """

    def __init__(self, results: list[Any], sent: int, reason: str) -> None:
        super().__init__(results, sent, reason)
        self.results = results
        self.sent = sent
        self._reason = reason

    def __str__(self) -> str:
        answered = len(self.results)
        return f"{answered} items were answered, then items[{answered}:{self.sent}] failed: {self._reason}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class BatchReply[T](Protocol):
    results: list[T]


def send_batch[T](
    service: Service,
    reply_type: type[BatchReply[T]],
    path: str,
    items: Iterable[Mapping[str, Any]],
    idempotent: Callable[[Mapping[str, Any]], bool],
) -> Steps[list[T]]:
    """Send the items in order, and return a result for each.

    A request is retried only if `idempotent` is true for every item in it.
    """
    items = list(items)
    encoded = [encode(item) for item in items]  # first, so that one bad item means nothing is sent
    results: list[T] = []
    for part in request_slices(encoded, list(map(decisions_of, items))):
        body = ENVELOPE % b",".join(encoded[part])
        try:
            reply = yield from service.request(
                "POST", path, body, idempotent=all(map(idempotent, items[part]))
            )
            results += decode(reply_type, reply.content).results
        except PolyarmError as error:
            if not results:
                raise
            raise PartialBatchError(results, part.stop, str(error)) from error
    return results


def decisions_of(item: object) -> int:
    """A rank makes a decision for each position, and each of them may bring a payload."""
    count = item.get("count") if isinstance(item, Mapping) else None
    return count if isinstance(count, int) and count > 1 else 1


def request_slices(encoded: list[bytes], decisions: list[int]) -> Iterator[slice]:
    """Split the items into runs that each fit in one request, by count and by size."""
    start = size = count = 0
    for index, item in enumerate(encoded):
        if index > start and (count + decisions[index] > limits.BATCH_ITEMS or size + len(item) > ROOM_BYTES):
            yield slice(start, index)
            start, size, count = index, 0, 0
        count += decisions[index]
        size += len(item) + len(b",")
    yield slice(start, len(encoded))
