"""Sorting decisions into a few groups by one field of their context."""

import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable
from itertools import pairwise
from typing import Any, NamedTuple

from pydantic_core import from_json

MOST_GROUPS = 10
RANGES = 5  # of a number. With more, each would have too few decisions to tell anything.
REST = "(other)"


class Label(NamedTuple):
    value: Any
    is_rest: bool = False


class Grouping:
    """A field's commonest values and the rest, or ranges if it holds many numbers. A sample decides which."""

    def __init__(self, field: str | None, sample: list[str | None], *, is_whole: bool) -> None:
        self._field = field
        values = list(map(self._value_in, sample))
        numbers = [value for value in values if _is_number(value)]
        self._edges: list[float] = []
        if len(set(numbers)) >= MOST_GROUPS and 2 * len(numbers) > sum(value is not None for value in values):
            self._edges = _edges_of(numbers)
            values = [value for value in values if not _is_number(value)]
        self.labels = [Label(name) for name in _names_of_ranges(self._edges)]

        counts, examples = Counter(map(_identity, values)), {_identity(value): value for value in values}
        room = MOST_GROUPS - len(self.labels)
        self._groups: dict[Hashable, int] = {}
        for identity, _ in counts.most_common(room if is_whole and len(counts) <= room else room - 1):
            self._groups[identity] = len(self.labels)
            self.labels.append(Label(examples[identity]))
        self.labels.append(Label(REST, is_rest=True))

    def group_of(self, context: str | None) -> int:
        """The index in `labels` for a decision with this stored context."""
        value = self._value_in(context)
        if self._edges and _is_number(value):
            return bisect_right(self._edges, value)
        identity = _identity(value)
        if (group := self._groups.get(identity)) is not None:
            return group
        if len(self.labels) < MOST_GROUPS:  # a value that is too rare to be in the sample
            self._groups[identity] = len(self.labels)
            self.labels.append(Label(value))
            return self._groups[identity]
        return self.labels.index(Label(REST, is_rest=True))

    def _value_in(self, context: str | None) -> Any:
        value = from_json(context).get(self._field) if context else None
        return "(a vector)" if type(value) is dict else value


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and type(value) is not bool and abs(value) <= sys.float_info.max


def _identity(value: Any) -> Hashable:
    """Something that can be counted, and that tells true from 1."""
    return tuple(value) if type(value) is list else (value, type(value) is bool)


def _edges_of(numbers: list[float]) -> list[float]:
    """Where to split these numbers into ranges of about equal size. The edges are rounded if they can be."""
    in_order = sorted(numbers)
    edges = sorted({in_order[len(in_order) * part // RANGES] for part in range(1, RANGES)} - {in_order[0]})
    edges = edges or [next(number for number in in_order if number > in_order[0])]
    rounded = [float(f"{edge:.3g}") for edge in edges]
    return rounded if len(set(rounded)) == len(edges) and rounded[0] > in_order[0] else edges


def _names_of_ranges(edges: list[float]) -> list[str]:
    if not edges:
        return []
    shown = [f"{edge:.15g}" for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(shown)]
    return [f"under {shown[0]}", *between, f"{shown[-1]} or more"]
