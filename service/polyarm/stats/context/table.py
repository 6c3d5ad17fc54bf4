"""Contexts, read into a sparse table of numbers.

Each field has an input, which holds its number or `NO_NUMBER`. Each common text has one more. Whatever else
a context holds is left unread, so ids and ever new field names take up no room.
"""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polyarm.stats.arrays import Array, Flags, Index

Context: TypeAlias = dict[str, Any]
Input: TypeAlias = tuple[str, str | None]  # a field, and one of its texts or None for the field itself

LARGEST = 1e307  # a number past this is as good as infinite, and counts as missing
NO_NUMBER = 1e308
MOST_FIELDS, TEXTS_PER_FIELD, LONGEST_TEXT = 600, 24, 300
SURVEYED_ROWS, SURVEYED_BYTES = 10_000, 2_000_000
READ_AT_ONCE = 100


class Reader:
    """Finds some inputs in contexts."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = list(inputs)
        texts: dict[str, dict[str | None, int]] = defaultdict(dict)
        for slot, (field, text) in enumerate(inputs):
            texts[field][text] = slot
        self._fields = {field: (slots.pop(None, None), slots) for field, slots in texts.items()}

    def read(self, contexts: Iterable[Context | None]) -> tuple[list[int], list[int], list[float]]:
        """Where each context's entries end, and the slot and value of every entry."""
        ends: list[int] = []
        slots: list[int] = []
        values: list[float] = []
        fields = self._fields
        for context in contexts:
            for field, value in context.items() if context else ():
                if field not in fields or value is None:
                    continue
                own, texts = fields[field]
                if (kind := type(value)) is float or kind is int:
                    if own is not None and -LARGEST <= value <= LARGEST:
                        slots.append(own)
                        values.append(value)
                    continue
                if own is not None:
                    slots.append(own)
                    values.append(NO_NUMBER)
                for text in (value,) if kind is str else texts_of(value):
                    if text in texts:
                        slots.append(texts[text])
                        values.append(NO_NUMBER)
            ends.append(len(slots))
        return ends, slots, values

    def grid(self, contexts: Sequence[Context | None]) -> Array:
        """The axes (input, context), with NaN for what is missing."""
        ends, slots, values = self.read(contexts)
        grid = np.empty((len(self.inputs), len(contexts)))
        grid.fill(np.nan)
        if len(contexts) == 1:
            grid.put(slots, np.array(values, float))
        else:
            grid[slots, np.searchsorted(ends, np.arange(len(slots)), "right")] = values
        return grid


def texts_of(value: object) -> Iterable[str]:
    if type(value) is str:
        return (value,)
    if type(value) is bool:
        return ("true",) if value else ("false",)
    return set(value) if type(value) is list else ()


@dataclass(frozen=True)
class Table:
    """A row for each context, whose entries lie from its start to its end in `slots` and `values`."""

    inputs: list[Input]
    blank: Flags  # no context was sent
    starts: Index
    ends: Index
    slots: NDArray[np.uint16]
    values: Array

    @classmethod
    def parse(cls, texts: Sequence[str | None]) -> Self:
        """From JSON, with only a few contexts in memory at a time."""
        return cls.of(_parsed(texts), common_inputs(_parsed(_survey(texts))))

    @classmethod
    def of(cls, contexts: Iterable[Context | None], inputs: list[Input]) -> Self:
        reader, blank = Reader(inputs), []
        ends, slots, values = array("q", [0]), array("H"), array("d")  # these grow without being copied
        remaining = iter(contexts)
        while some := list(islice(remaining, READ_AT_ONCE)):
            blank += [not context for context in some]
            new_ends, new_slots, new_values = reader.read(some)
            ends.fromlist([end + len(slots) for end in new_ends])
            slots.fromlist(new_slots)
            values.fromlist(new_values)
        edges = np.asarray(ends)
        return cls(
            inputs, np.array(blank, bool), edges[:-1], edges[1:], np.asarray(slots), np.asarray(values)
        )

    def __len__(self) -> int:
        return len(self.blank)

    def take(self, rows: Index | slice) -> Self:
        return replace(self, blank=self.blank[rows], starts=self.starts[rows], ends=self.ends[rows])

    def counts(self) -> Index:
        """How many rows have each input."""
        return np.bincount(self.slots[self._entries()], minlength=len(self.inputs))

    def grid(self, inputs: Sequence[Input]) -> Array:
        """Like `Reader.grid`, for some of the table's inputs."""
        wanted = {key: line for line, key in enumerate(inputs)}
        lines = np.array([wanted.get(key, len(inputs)) for key in self.inputs], np.int64)
        entries, rows = self._entries(), np.arange(len(self)).repeat(self.ends - self.starts)
        grid = np.full((len(inputs) + 1, len(self)), np.nan)  # the last line takes what is not wanted
        grid.ravel()[(lines * len(self)).take(self.slots[entries]) + rows] = self.values[entries]
        return grid[:-1]

    def _entries(self) -> Index:
        sizes = self.ends - self.starts
        entries: Index = np.arange(sizes.sum()) + (self.ends - sizes.cumsum()).repeat(sizes)
        return entries


def common_inputs(contexts: Iterable[Context | None]) -> list[Input]:
    """The commonest fields and their commonest texts, of those that come more than once."""
    fields: Counter[str] = Counter()
    texts: dict[str, list[str]] = defaultdict(list)
    for context in filter(None, contexts):
        fields.update(context.keys())
        for field, value in context.items():
            if found := texts_of(value):
                texts[field].extend(found)
    inputs: list[Input] = []
    for field in _commonest(fields, MOST_FIELDS):
        short = Counter(text for text in texts[field] if len(text) <= LONGEST_TEXT)
        inputs += [(field, text) for text in (None, *_commonest(short, TEXTS_PER_FIELD))]
    return inputs


def _commonest(counts: Counter[str], most: int) -> list[str]:
    repeated = sorted((-count, name) for name, count in counts.items() if count > 1)
    return [name for _, name in repeated[:most]]


def _survey(texts: Sequence[str | None]) -> list[str]:
    """Enough of the contexts to tell what is common."""
    sent = [text for text in texts if text]
    chosen = [sent[row] for row in np.random.default_rng(0).permutation(len(sent))[:SURVEYED_ROWS]]
    return chosen[: np.cumsum([len(text) for text in chosen]).searchsorted(SURVEYED_BYTES) + 1]


def _parsed(texts: Iterable[str | None]) -> Iterator[Context | None]:
    decode = json.JSONDecoder(parse_int=float).decode  # Python refuses the longest whole numbers
    return (decode(text) if text else None for text in texts)
