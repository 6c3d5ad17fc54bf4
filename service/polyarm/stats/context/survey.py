"""Chooses the columns to read contexts into, from the contexts of some visitors.

All that a stored model knows of contexts comes from here. It keeps only what several visitors share, so that
it never holds one person's email address or exact number.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from polyarm.stats.arrays import Array
from polyarm.stats.context.columns import (
    Categories,
    Column,
    Component,
    Context,
    Presence,
    Ranges,
    Tag,
    label_of,
    number_of,
    tags_of,
)
from polyarm.stats.context.vectors import principal_axes, vector_of

# Limits on the size of the table.
MAX_COLUMNS = 500
MAX_LABELS = 120
MAX_LABEL_LENGTH = 300
MAX_EDGES = 64
MAX_COMPONENTS = 24

# A field's commonest labels must cover this share of its values. Otherwise it is an id or free text, and the
# few values that repeat may belong to a visitor who comes often.
MIN_COVERAGE = 0.2

HARDLY_REPEATS = "its values hardly ever repeat"
NEVER_VARIES = "it has the same value for everyone"
NO_ROOM = "there are too many commoner fields"


def survey(contexts: Iterable[Context], crowd: int) -> tuple[list[Column], dict[str, str]]:
    """Returns the columns, those of the commonest fields first, and why any other field is of no use.

    No two `contexts` may be of one visitor. Whatever is kept must be shared by a `crowd` of them.
    """
    values_by_field, visitors = defaultdict(list), 0
    for context in contexts:
        visitors += 1
        for field, value in context.items():
            if value is not None:
                values_by_field[field].append(value)
    common = [field for field, values in values_by_field.items() if len(values) >= crowd]
    common.sort(key=lambda field: (-len(values_by_field[field]), field))

    columns: list[Column] = []
    unused = {}
    for field in common[: 2 * MAX_COLUMNS]:
        values = values_by_field[field]
        if len(columns) >= MAX_COLUMNS:
            unused[field] = NO_ROOM
        elif values.count(values[0]) == visitors:
            unused[field] = NEVER_VARIES
        elif found := list(_columns_of(field, values, crowd)):
            columns += found
        else:
            if values.count(values[0]) < len(values):
                unused[field] = HARDLY_REPEATS
            if len(values) < visitors:  # whether a user id is sent at all still tells something
                columns.append(Presence(field=field))
    return columns[:MAX_COLUMNS], unused


def _columns_of(field: str, values: list[Any], crowd: int) -> Iterator[Column]:
    if labels := _common_labels(Counter(map(label_of, values)), crowd):
        yield Categories(field=field, labels=labels)
    if edges := _edges([number for number in map(number_of, values) if number is not None], crowd):
        yield Ranges(field=field, edges=edges)
    lists = [value for value in values if type(value) in (list, dict)]
    for label in _common_labels(Counter(tag for each in lists for tag in tags_of(each)), crowd):
        yield Tag(field=field, label=label)
    yield from _components(field, [vector for vector in map(vector_of, lists) if vector is not None], crowd)


def _common_labels(counts: Counter[Any], crowd: int) -> list[str]:
    """The labels that are worth a bin, commonest first."""
    del counts[None]
    shared = [label for label, count in counts.items() if count >= crowd and len(label) <= MAX_LABEL_LENGTH]
    labels = sorted(shared, key=lambda label: (-counts[label], label))[:MAX_LABELS]
    return labels if sum(counts[label] for label in labels) >= MIN_COVERAGE * counts.total() else []


def _edges(numbers: list[float], crowd: int) -> list[float]:
    """Cut the sorted numbers into runs of at least a crowd each, and take the roundest number in each run."""
    numbers = sorted(numbers)
    if len(numbers) < crowd:
        return []
    cuts = np.linspace(0, len(numbers) - 1, min(len(numbers) // crowd, MAX_EDGES) + 1).astype(int)
    edges = {_roundest(numbers[start], numbers[end]) for start, end in pairwise(cuts)}
    return sorted(edges - {numbers[-1]})


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to, but not including, `high`."""
    if low < high:
        coarsest = math.ceil(math.log10(max(-low, high)))
        for exponent in range(coarsest, max(coarsest - 17, -300), -1):
            candidate = float(f"{math.ceil(low / 10.0**exponent)}e{exponent}")
            if low <= candidate < high:
                return candidate
    return low


def _components(field: str, vectors: list[Array], crowd: int) -> Iterator[Component]:
    """The principal components of the vectors that have the commonest length."""
    [(length, count)] = Counter(map(len, vectors)).most_common(1) or [(0, 0)]
    if count < crowd:
        return
    matrix = np.array([vector for vector in vectors if len(vector) == length], float)
    centred = matrix - matrix.mean(axis=0)
    for axis in principal_axes(centred, min(count // crowd, MAX_COMPONENTS)):
        squares = (centred @ axis) ** 2
        if crowd * squares.max() < squares.sum():  # otherwise the axis is little but one visitor's vector
            ranges = Ranges(field=field, edges=_edges((matrix @ axis).tolist(), crowd))
            yield Component(field=field, axis=axis, ranges=ranges)
