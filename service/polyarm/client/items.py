"""Selects, ranks and rewards, which can be sent by themselves or together as the items of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import httpx

from polyarm.client.batches import ENVELOPE, decisions_of, request_slices
from polyarm.client.steps import Outcome, Reply, Request, Steps, attempt
from polyarm.client.wire import decode, encode, experiment_path
from polyarm.errors import PolyarmError

type Action = Literal["select", "rank", "reward"]


class Item(Request):
    """A request that also has a form as an item of its action's batch."""

    __slots__ = ("action", "decisions", "in_batch")

    def __init__(self, action: Action, experiment: str, body: Mapping[str, Any]) -> None:
        path, opening = _place(action, str(experiment))
        content = encode(body)
        super().__init__("POST", path, content)
        self.action = action
        self.in_batch = opening + content[1:]  # spliced, since a context can be large
        self.decisions = decisions_of(body) if action == "rank" else 1


@lru_cache(maxsize=4096)
def _place(action: Action, experiment: str) -> tuple[str, bytes]:
    """An item's own path, and how its JSON starts in a batch."""
    return f"{experiment_path(experiment)}/{action}", b'{"experiment":%b,' % encode(experiment)


@dataclass(slots=True)
class _Results:
    results: list[dict[str, Any]]


def how_many_fit(items: Sequence[Item]) -> int:
    """How many of the first items one request can carry."""
    slices = request_slices([item.in_batch for item in items], [item.decisions for item in items])
    return len(items[next(slices)])


def send_together(items: Sequence[Item], deadline: float) -> Steps[list[Outcome] | Reply]:
    """Send items of one action once, in one request. Return the outcome that each would have had by itself.

    If the batch as a whole is refused, return that one reply. Nothing has changed then, and the items may
    fare better by themselves: a public key may send no batch, and one item can spoil the JSON of all.
    """
    if len(items) == 1:
        return [(yield from attempt(items[0], deadline))]
    body = ENVELOPE % b",".join([item.in_batch for item in items])
    outcome = yield from attempt(Request("POST", f"/batch/{items[0].action}", body), deadline)
    if isinstance(outcome, Reply):
        if httpx.codes.is_success(outcome.status):
            return _split(outcome, len(items))
        if httpx.codes.is_client_error(outcome.status) and outcome.status != httpx.codes.TOO_MANY_REQUESTS:
            return outcome
    return [outcome] * len(items)


def _split(reply: Reply, count: int) -> list[Outcome]:
    try:
        results = decode(_Results, reply.content).results
        if len(results) != count:
            raise PolyarmError(f"the reply to a batch of {count} items has {len(results)} results")
    except PolyarmError as error:
        return [error] * count
    return [
        Reply(problem["status"], encode(problem))
        if (problem := result.get("error"))
        else Reply(200, encode(result))
        for result in results
    ]


def cut_off() -> Exception:
    """The outcome of a request that was abandoned while it was under way."""
    return httpx.ReadError("the request was cancelled")
