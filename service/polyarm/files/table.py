"""Streaming the rows of a CSV or JSON lines file, as spreadsheets and analytics tools save them.

A caller describes the fields that it wants in a `Layout`. `open_table` finds the header, the delimiter
and the column that holds each field.
"""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from polyarm import limits
from polyarm.errors import PolyarmError
from polyarm.files.cells import TOTAL, without_formula_guard

HEADER_WITHIN_LINES = 100
DELIMITERS = "\t;,|"  # in order of preference: a column's name is likelier to hold a comma than a tab
MOST_NAMES_LISTED = 40

# A row's values by field, or the error that says what is wrong with it. CSV gives text, None past the end of
# a short row. The extra "whole" is the row as it was written: a list of cells, or a JSON object.
type Row = dict[str, Any] | ValueError
type Opener = Callable[[Path], TextIO]


@dataclass(frozen=True)
class Layout:
    """The fields to read from a file, and how to recognise each one's column by its name."""

    patterns: Mapping[str, Sequence[str]]  # by field: regular expressions for `normalised_name`, best first
    required: Sequence[str]  # fields, or alternatives such as "key or decision_id"
    advice: str  # ends the error message when the columns cannot be found
    hints: str  # a regular expression for parts of the names that such a message should list first

    def find(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Return the indexes of the columns that could hold each field, by the first pattern that matches."""
        normalised = list(enumerate(map(normalised_name, names)))
        found: dict[str, list[int]] = {}
        for field, patterns in self.patterns.items():
            for pattern in patterns:
                if indexes := [index for index, name in normalised if re.fullmatch(pattern, name)]:
                    found.setdefault(field, indexes)
        return found

    def missing(self, names: Sequence[str]) -> list[str]:
        """Return the required fields that none of these columns could hold."""
        found = self.find(names)
        return [
            alternatives
            for alternatives in self.required
            if found.keys().isdisjoint(alternatives.split(" or "))
        ]

    def indexes(self, names: Sequence[str]) -> dict[str, int]:
        """Return each field's column index. Raise ValueError if a field is missing or ambiguous."""
        if missing := self.missing(names):
            raise self._error(f"found no column for {', nor for '.join(missing)}", names)
        found = self.find(names)
        for field, indexes in found.items():
            if len(indexes) > 1:
                rivals = " or ".join(repr(names[index]) for index in indexes[:MOST_NAMES_LISTED])
                raise self._error(f"the column for {field} is ambiguous: it could be {rivals}", names)
        return {field: index for field, [index] in found.items()}

    def listed(self, names: Sequence[str]) -> str:
        """List columns for a message. If they are too many to show, the likely ones come first."""
        if len(names) > MOST_NAMES_LISTED:
            names = sorted(names, key=self._likelihood, reverse=True)
        return quoted_list(names)

    def _likelihood(self, name: str) -> tuple[bool, float]:
        """Score a column by the share of its name that hints cover, so "Total" beats "Total tax 2 name"."""
        normalised = normalised_name(name)
        hinted = sum(len(match[0]) for match in re.finditer(self.hints, normalised))
        return bool(self.find([name])), hinted / max(len(normalised), 1)

    def _error(self, cause: str, names: Sequence[str]) -> ValueError:
        return ValueError(f"{cause}. The columns are {self.listed(names)}. {self.advice}")


@dataclass(frozen=True)
class TableFile:
    """An open file, whose header has been read and whose rows have not."""

    layout: Layout
    names: list[str]  # every column's name; in JSON lines, the keys of an early row
    indexes: dict[str, int]  # each field's column
    delimiter: str | None  # None for JSON lines
    rows: Iterator[tuple[int, Row]]  # each with the number of its line

    def column(self, field: str) -> str:
        """Return the name of the column that a field is read from, or "" if there is none."""
        return self.names[self.indexes[field]] if field in self.indexes else ""

    def describe(self) -> str:
        """Tell the user which columns are read, and which are not."""
        read = ", ".join(f"{field} from {self.column(field)!r}" for field in self.indexes)
        unread = [
            name for index, name in enumerate(self.names) if name and index not in self.indexes.values()
        ]
        return f"Read {read}." + (f" Not read: {self.layout.listed(unread)}." if unread else "")


def normalised_name(name: str) -> str:
    """Put a column's name in lower case, with spaces for punctuation: "User_ID" gives "user id"."""
    return re.sub(r"(?:[^\w%]|_)+", " ", name).strip().casefold()


def patterns_for(name: str) -> list[str]:
    """Return the patterns that match only the column with this name."""
    return [re.escape(normalised_name(name))]


def quoted_list(names: Sequence[str]) -> str:
    """List names for a message, cut short if they are many or long."""
    more = f" and {len(names) - MOST_NAMES_LISTED:,} more" if len(names) > MOST_NAMES_LISTED else ""
    return ", ".join(repr(name[:60]) for name in names[:MOST_NAMES_LISTED]) + more


def total_label(row: dict[str, Any]) -> str | None:
    """Return the label of a row of totals, which reports put in its first or its last cell."""
    ends = (row["whole"][0], row["whole"][-1]) if isinstance(row["whole"], list) else ()
    return next(filter(TOTAL.fullmatch, map(str.strip, ends)), None)


def open_utf8(path: Path) -> TextIO:
    return path.open(encoding="utf-8", newline="")


@contextmanager
def open_table(path: str | Path, layout: Layout, opener: Opener) -> Iterator[TableFile]:
    """Open a file as text with `opener`, and read its header.

    A ValueError raised inside the `with` block becomes a PolyarmError that names the file.
    """
    try:
        with _opened(Path(path), opener) as file:
            # Files that were joined have a byte order mark at the start of each part.
            yield _read_header((line.removeprefix("\ufeff") for line in file), layout)
    except UnicodeError:
        raise PolyarmError(f'{path}: it cannot be read as text; save it as "CSV UTF-8"') from None
    except ValueError as error:
        raise PolyarmError(f"{path}: {error}") from None


def _opened(path: Path, opener: Opener) -> TextIO:
    try:
        return opener(path)
    except OSError as error:
        raise ValueError(error.strerror) from None


def _read_header(lines: Iterator[str], layout: Layout) -> TableFile:
    """Tell JSON lines from CSV, and find the columns among the first lines."""
    head = list(islice(lines, HEADER_WITHIN_LINES))
    if not (start := "".join(head).strip()):
        raise ValueError("it is empty")
    if "\0" in start[:32]:  # as in a workbook or an archive
        raise UnicodeError
    if re.match(r"\[\s*\{|\{\s*\n", start):
        raise ValueError("it looks like one JSON document; give JSON lines, with an object on each line")
    if objects := [list(fields) for fields in map(_json_object, head) if fields]:
        names = min(objects, key=partial(_distance_from_header, layout))
        return TableFile(layout, names, layout.indexes(names), None, _json_rows(chain(head, lines), layout))

    # Try each early line with each delimiter. If none has all the columns, the closest one is reported.
    splits = [
        (number, delimiter, _split(line, delimiter))
        for number, line in enumerate(head, 1)
        for delimiter in DELIMITERS
    ]
    number, delimiter, names = min(splits, key=lambda split: _distance_from_header(layout, split[2]))
    indexes = layout.indexes(names)
    rows = _csv_rows(chain(head[number:], lines), number, delimiter, names, indexes)
    return TableFile(layout, names, indexes, delimiter, rows)


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _distance_from_header(layout: Layout, names: list[str]) -> tuple[int, int]:
    """Score a line as the header, for `min`. Fewer missing fields is better.

    Among lines that miss none, more fields found is better. Among the others, more cells is better.
    """
    missing = len(layout.missing(names))
    if missing:
        return missing, -sum(1 for name in names if name)
    return 0, -len(layout.find(names))


def _csv_rows(
    lines: Iterator[str], header_line: int, delimiter: str, names: list[str], indexes: dict[str, int]
) -> Iterator[tuple[int, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.BODY_BYTES))  # a log's `eligible` can be long
    # Without `strict`, a quote that is never closed would silently swallow the rest of the file.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    last_read = max(indexes.values())
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            # An unquoted delimiter, as in 1,234, shifts the cells after it. But Google Analytics labels its
            # total in a cell of its own, past the last column.
            if len(cells) > len(names) and any(cells[last_read + 1 :]) and not TOTAL.fullmatch(cells[-1]):
                advice = f"put quotes around any that holds {delimiter!r}"
                yield line, ValueError(f"it has more cells than the header; {advice}")
            elif any(cells) and cells != names:  # files that were joined repeat their header
                values = {
                    field: without_formula_guard(cells[index]) if index < len(cells) else None
                    for field, index in indexes.items()
                }
                yield line, values | {"whole": row}
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: its quotes do not pair up ({error})") from None


def _json_rows(lines: Iterator[str], layout: Layout) -> Iterator[tuple[int, Row]]:
    indexes_of = lru_cache(layout.indexes)  # rows need not have the same fields
    for line, text in enumerate(lines, start=1):
        if fields := _json_object(text):
            values = list(fields.values())
            try:
                found = {field: values[index] for field, index in indexes_of(tuple(fields)).items()}
                yield line, found | {"whole": fields}
            except ValueError as error:
                yield line, error
        elif text.strip():
            yield line, ValueError(f"each line must be one JSON object, not {text.strip()[:40]!r}")


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        fields = json.loads(text)
    except ValueError, RecursionError:
        return None
    return fields if isinstance(fields, dict) else None
