"""Reads contexts into a table of small whole numbers. Each column sorts one field's values into bins.

A field can have several columns. The text "12" is both a category and a number, and the rewards decide which
reading matters.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from polyarm import limits
from polyarm.stats.arrays import Array
from polyarm.stats.context.stored import StoredArray
from polyarm.stats.context.vectors import vector_of

type Context = dict[str, Any]
type Bins = NDArray[np.uint8]  # the axes (column, context)

# In every column, BLANK is for no context at all, and MISSING for no value that the column can read. The
# column's own bins start at FIRST.
BLANK, MISSING, FIRST = range(3)

LARGEST_NUMBER = 1e300  # a number beyond this counts as missing
LARGEST_CODE = 2**53
_NUMBER = re.compile(r"\s*[-+]?(?!0\d)(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)  # "01234" is a code


def label_of(value: Any) -> str | None:
    """The category that a value names. A whole number names one too, as it may be a code."""
    kind = type(value)
    if kind is str:
        return str(value)
    if kind is bool:
        return "true" if value else "false"
    is_whole = kind is int or (kind is float and value.is_integer())
    return str(int(value)) if is_whole and abs(value) <= LARGEST_CODE else None


def number_of(value: Any) -> float | None:
    kind = type(value)
    if kind is str and _NUMBER.fullmatch(value):
        value = float(value)
    elif kind is not float and kind is not int:
        return None
    return float(value) if abs(value) <= LARGEST_NUMBER else None


def tags_of(value: Any) -> frozenset[str]:
    """The categories in a list. A long list of numbers is only a vector."""
    if type(value) is not list or (len(value) > limits.SHORT_LIST and type(value[0]) is not str):
        return frozenset()
    return frozenset(label for item in value if (label := label_of(item)) is not None)


class Categories(BaseModel):
    """Has a bin for each common category of a field, and then one for all the others."""

    kind: Literal["categories"] = "categories"
    field: str
    labels: list[str]

    read: ClassVar = staticmethod(label_of)

    @property
    def size(self) -> int:
        return FIRST + len(self.labels) + 1

    @cached_property
    def _bin_of_label(self) -> dict[str | None, int]:
        return {None: MISSING} | {label: bin for bin, label in enumerate(self.labels, FIRST)}

    def bins(self, labels: list[str | None]) -> list[int]:
        known, other = self._bin_of_label, self.size - 1
        return [known.get(label, other) for label in labels]


class Presence(BaseModel):
    """Tells only whether a field was sent."""

    kind: Literal["presence"] = "presence"
    field: str

    read: ClassVar = staticmethod(lambda value: value is not None)

    @property
    def size(self) -> int:
        return FIRST + 1

    def bins(self, is_sent: list[bool]) -> list[int]:
        return [FIRST if each else MISSING for each in is_sent]


class Tag(BaseModel):
    """Tells whether a field's list has one category."""

    kind: Literal["tag"] = "tag"
    field: str
    label: str

    read: ClassVar = staticmethod(tags_of)

    @property
    def size(self) -> int:
        return FIRST + 1

    def bins(self, lists: list[frozenset[str]]) -> list[int]:
        label = self.label
        return [FIRST if label in tags else MISSING for tags in lists]


class Ranges(BaseModel):
    """Has a bin for the numbers up to each edge, and then one for those above the last."""

    kind: Literal["ranges"] = "ranges"
    field: str
    edges: list[float]

    read: ClassVar = staticmethod(number_of)

    @property
    def size(self) -> int:
        return FIRST + len(self.edges) + 1

    def bins(self, numbers: list[float | None]) -> list[int]:
        edges = self.edges
        return [MISSING if number is None else FIRST + bisect_left(edges, number) for number in numbers]


class Component(BaseModel):
    """Sorts a field's vectors by how far they lie along one of their principal axes."""

    kind: Literal["component"] = "component"
    field: str
    axis: StoredArray
    ranges: Ranges

    read: ClassVar = staticmethod(vector_of)

    @property
    def size(self) -> int:
        return self.ranges.size

    def bins(self, vectors: list[Array | None]) -> list[int]:
        axis = self.axis
        return self.ranges.bins(
            [None if vector is None or len(vector) != len(axis) else vector @ axis for vector in vectors]
        )


type Column = Annotated[Categories | Presence | Tag | Ranges | Component, Field(discriminator="kind")]


def read_bins(columns: Sequence[Column], contexts: Sequence[Context | None]) -> Bins:
    """The bin of each context in each column."""
    rows = list(_rows_of_bins(columns, [context or {} for context in contexts]))
    bins = np.frombuffer(b"".join(rows), np.uint8).reshape(len(columns), len(contexts))
    return bins if all(contexts) else np.where(list(map(bool, contexts)), bins, BLANK)


def _rows_of_bins(columns: Sequence[Column], contexts: list[Context]) -> Iterator[bytes]:
    """Columns of one field and kind lie together, so that each value is read once for all of them."""
    for (field, read), alike in groupby(columns, lambda column: (column.field, column.read)):
        values: list[Any] = [read(context.get(field)) for context in contexts]
        for column in alike:
            yield bytes(column.bins(values))
