"""A queue of future events for the offline simulator, which adds and removes whole arrays of them."""

import numpy as np

from polyarm.stats.arrays import Array


class Agenda:
    """A priority queue whose events are the columns of an array. The first row says when each is due.

    Events are kept in a few sorted piles. A new pile is merged into the one before once it is as large, so
    adding and taking cost about the same however many events are waiting.
    """

    def __init__(self, rows: int) -> None:
        self._no_events = np.empty((rows, 0))
        self._piles: list[Array] = []

    def add(self, events: Array) -> None:
        while self._piles and self._piles[-1].shape[1] <= events.shape[1]:
            events = np.hstack([self._piles.pop(), events])
        self._piles.append(_in_order(events))

    def take_due(self, now: float) -> Array:
        """Remove the events that are due by `now`, and return them in order."""
        ends = [(pile, pile[0].searchsorted(now, side="right")) for pile in self._piles]
        self._piles = [pile[:, end:] for pile, end in ends if end < pile.shape[1]]
        return _in_order(np.hstack([self._no_events, *(pile[:, :end] for pile, end in ends)]))


def _in_order(events: Array) -> Array:
    return events[:, events[0].argsort(kind="stable")]
