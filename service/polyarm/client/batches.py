"""A batch of any length, sent as requests that each keep within the service's limits."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeVar

from polyarm import limits
from polyarm.client.exchange import Service, Steps
from polyarm.client.wire import decode, encode
from polyarm.errors import PolyarmError

ENVELOPE = b'{"items":[%b]}'
ROOM_BYTES = limits.BODY_BYTES - len(ENVELOPE % b"")

T = TypeVar("T")


class PartialBatchError(PolyarmError):
    """A batch broke off, for the reason in `__cause__`.

    `results` answers its first items. Those from index `sent` on were never sent, and those between were in
    the request that failed.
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


class BatchReply(Protocol[T]):
    results: list[T]


def send_batch(
    service: Service,
    reply_type: type[BatchReply[T]],
    path: str,
    items: Iterable[Mapping[str, Any]],
    idempotent: Callable[[Mapping[str, Any]], bool],
) -> Steps[list[T]]:
    items = list(items)
    encoded = [encode(item) for item in items]  # all at once, so that none is sent if one cannot be
    results: list[T] = []
    for part in _request_slices(encoded):
        body = ENVELOPE % b",".join(encoded[part])
        try:
            response = yield from service.request(
                "POST", path, body, idempotent=all(map(idempotent, items[part]))
            )
            results += decode(reply_type, response.content).results
        except PolyarmError as error:
            if not results:
                raise
            raise PartialBatchError(results, part.stop, str(error)) from error
    return results


def _request_slices(encoded: list[bytes]) -> Iterator[slice]:
    start = size = 0
    for index, item in enumerate(encoded):
        if index > start and (index - start == limits.BATCH_ITEMS or size + len(item) > ROOM_BYTES):
            yield slice(start, index)
            start, size = index, 0
        size += len(item) + len(b",")
    yield slice(start, len(encoded))
