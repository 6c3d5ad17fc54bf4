"""Lists the fields and values that a model can read, so that a person can choose a visitor from them.

They come from the survey's columns, so they hold only what a crowd of visitors share.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from polyarm.stats.context.columns import Categories, Column, Component, Ranges, Tag

type KnownValues = tuple[str, Literal["category", "number", "list", "presence"], list[str]]

MAX_FIELDS = 20  # every report carries them


def known_fields(columns: Iterable[Column], first: Iterable[str] = ()) -> list[KnownValues]:
    """Each field's name, kind and values. The fields in `first` lead, and the commonest follow.

    Vectors are left out, as nobody could choose one.
    """
    by_field = defaultdict[str, list[Column]](list, {field: [] for field in first})
    for column in columns:
        if not isinstance(column, Component):
            by_field[column.field].append(column)
    return [_known(field, own) for field, own in by_field.items() if own][:MAX_FIELDS]


def _known(field: str, columns: list[Column]) -> KnownValues:
    if tags := [column.label for column in columns if isinstance(column, Tag)]:
        return field, "list", tags
    labels = [label for column in columns if isinstance(column, Categories) for label in column.labels]
    if any(isinstance(column, Ranges) for column in columns):
        return field, "number", labels
    return field, "category" if labels else "presence", labels
