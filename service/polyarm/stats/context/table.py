"""Reads JSON contexts into a sparse table of numbers.

The table's columns are called inputs. Each common field has an input, and so does each of that field's common
texts. For example, {"cart": 83.5, "device": "ios"} sets three of them:

    ("cart", None)      83.5
    ("device", None)    NON_NUMERIC
    ("device", "ios")   NON_NUMERIC

Rare fields and texts get no input, so ids and one-off field names take up no room.
"""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polyarm.stats.arrays import Array, Flags, Index

type Context = dict[str, Any]
type InputKey = tuple[str, str | None]  # a field, and one of its texts or None for the field itself

LARGEST_NUMBER = 1e307  # a number beyond this, in either direction, counts as missing
NON_NUMERIC = 1e308  # the value of an input that is present but holds no number

# Limits on what gets an input. They keep the number of inputs within the 16 bits that index them.
MAX_FIELDS = 600
MAX_TEXTS_PER_FIELD = 24
MAX_TEXT_LENGTH = 300

# Which fields and texts are common is judged from a random subset of the contexts, up to this size.
SURVEYED_ROWS = 10_000
SURVEYED_BYTES = 2_000_000

CONTEXTS_AT_ONCE = 100  # parsed contexts are large, so only this many are in memory at a time


class InputReader:
    """Extracts the values of a fixed list of inputs from contexts."""

    def __init__(self, inputs: Sequence[InputKey]) -> None:
        self.inputs = list(inputs)
        by_field: dict[str, dict[str | None, int]] = defaultdict(dict)
        for index, (field, text) in enumerate(inputs):
            by_field[field][text] = index
        # For each field: the index of its own input, if that is wanted, and the indices of its texts' inputs.
        self._fields = {field: (indices.pop(None, None), indices) for field, indices in by_field.items()}

    def read_sparse(self, contexts: Iterable[Context | None]) -> tuple[list[int], list[int], list[float]]:
        """Read contexts as compressed sparse rows, with an entry for each input that is present.

        Returns where each context's entries end, each entry's index in `inputs`, and each entry's value.
        """
        ends: list[int] = []
        indices: list[int] = []
        values: list[float] = []
        fields = self._fields
        for context in contexts:
            for field, value in context.items() if context else ():
                if field not in fields or value is None:
                    continue
                field_index, text_indices = fields[field]
                if (kind := type(value)) is float or kind is int:
                    if field_index is not None and -LARGEST_NUMBER <= value <= LARGEST_NUMBER:
                        indices.append(field_index)
                        values.append(value)
                    continue
                if field_index is not None:
                    indices.append(field_index)
                    values.append(NON_NUMERIC)
                for text in (value,) if kind is str else texts_of(value):
                    if text in text_indices:
                        indices.append(text_indices[text])
                        values.append(NON_NUMERIC)
            ends.append(len(indices))
        return ends, indices, values

    def read_dense(self, contexts: Sequence[Context | None]) -> Array:
        """Read contexts into an array with the axes (input, context). A missing input is NaN."""
        ends, indices, values = self.read_sparse(contexts)
        dense = np.empty((len(self.inputs), len(contexts)))
        dense.fill(np.nan)
        if len(contexts) == 1:  # a shortcut for a lone select
            dense.put(indices, np.array(values, float))
        else:
            context_of_entry = np.searchsorted(ends, np.arange(len(indices)), "right")
            dense[indices, context_of_entry] = values
        return dense


def texts_of(value: object) -> Iterable[str]:
    """The texts in a field's value. A flag is "true" or "false", a list has several, and a number none."""
    if type(value) is str:
        return (value,)
    if type(value) is bool:
        return ("true",) if value else ("false",)
    return set(value) if type(value) is list else ()


@dataclass(frozen=True)
class ContextTable:
    """A sparse table of contexts, with a row for each context and a column for each input.

    Row i has the entries `starts[i]:ends[i]` of `indices` and `values`. So `take` can pick and reorder rows
    without copying their entries.
    """

    inputs: list[InputKey]
    blank: Flags  # for each row, whether its context is absent or empty
    starts: Index
    ends: Index
    indices: NDArray[np.uint16]  # into `inputs`
    values: Array

    @classmethod
    def parse(cls, documents: Sequence[str | None]) -> Self:
        """Build a table from contexts in JSON, with inputs for their common fields and texts."""
        inputs = common_inputs(_parse_each(_survey(documents)))
        return cls.of(_parse_each(documents), inputs)

    @classmethod
    def of(cls, contexts: Iterable[Context | None], inputs: list[InputKey]) -> Self:
        """Build a table with the given inputs from contexts that are already parsed."""
        reader, blank = InputReader(inputs), []
        ends, indices, values = array("q", [0]), array("H"), array("d")  # these grow without being copied
        remaining = iter(contexts)
        while chunk := list(islice(remaining, CONTEXTS_AT_ONCE)):
            blank += [not context for context in chunk]
            new_ends, new_indices, new_values = reader.read_sparse(chunk)
            ends.fromlist([end + len(indices) for end in new_ends])
            indices.fromlist(new_indices)
            values.fromlist(new_values)
        edges = np.asarray(ends)
        return cls(
            inputs, np.array(blank, bool), edges[:-1], edges[1:], np.asarray(indices), np.asarray(values)
        )

    def __len__(self) -> int:
        return len(self.blank)

    def take(self, rows: Index | slice) -> Self:
        """A table of just these rows, in this order."""
        return replace(self, blank=self.blank[rows], starts=self.starts[rows], ends=self.ends[rows])

    def counts(self) -> Index:
        """For each input, the number of rows that have it."""
        return np.bincount(self.indices[self._entries()], minlength=len(self.inputs))

    def to_dense(self, inputs: Sequence[InputKey]) -> Array:
        """The values of the given inputs, with the axes (input, row). A missing input is NaN."""
        # Other inputs are written to a spare place at the end, which is then cut off.
        places, spare = {key: place for place, key in enumerate(inputs)}, len(inputs)
        place_of_input = np.array([places.get(key, spare) for key in self.inputs], np.int64)
        entries = self._entries()
        row_of_entry = np.arange(len(self)).repeat(self.ends - self.starts)
        flat_positions = (place_of_input * len(self)).take(self.indices[entries]) + row_of_entry
        dense = np.full((len(inputs) + 1, len(self)), np.nan)
        dense.ravel()[flat_positions] = self.values[entries]
        return dense[:-1]

    def _entries(self) -> Index:
        """The positions of this table's entries in `indices` and `values`, row after row."""
        sizes = self.ends - self.starts
        entries: Index = np.arange(sizes.sum()) + (self.ends - sizes.cumsum()).repeat(sizes)
        return entries


def common_inputs(contexts: Iterable[Context | None]) -> list[InputKey]:
    """Choose the inputs for a table: each of the commonest fields, followed by its commonest texts."""
    fields: Counter[str] = Counter()
    texts: dict[str, list[str]] = defaultdict(list)
    for context in filter(None, contexts):
        fields.update(context.keys())
        for field, value in context.items():
            if found := texts_of(value):
                texts[field].extend(found)
    inputs: list[InputKey] = []
    for field in _commonest(fields, MAX_FIELDS):
        short_texts = Counter(text for text in texts[field] if len(text) <= MAX_TEXT_LENGTH)
        inputs.append((field, None))
        inputs += [(field, text) for text in _commonest(short_texts, MAX_TEXTS_PER_FIELD)]
    return inputs


def _commonest(counts: Counter[str], limit: int) -> list[str]:
    """The commonest names among those that occur more than once. Ties are in alphabetical order."""
    repeated = sorted((-count, name) for name, count in counts.items() if count > 1)
    return [name for _, name in repeated[:limit]]


def _survey(documents: Sequence[str | None]) -> list[str]:
    """A random subset of the contexts that is large enough to tell which fields and texts are common."""
    sent = [document for document in documents if document]
    chosen = [sent[row] for row in np.random.default_rng(0).permutation(len(sent))[:SURVEYED_ROWS]]
    size_so_far = np.cumsum([len(document) for document in chosen])
    return chosen[: size_so_far.searchsorted(SURVEYED_BYTES) + 1]


def _parse_each(documents: Iterable[str | None]) -> Iterator[Context | None]:
    decode = json.JSONDecoder(parse_int=float).decode  # int() refuses a number with thousands of digits
    return (decode(document) if document else None for document in documents)
