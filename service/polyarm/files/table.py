"""The rows of a CSV or JSON lines file, as spreadsheets and analytics tools save it, one at a time."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from polyarm import limits
from polyarm.errors import PolyarmError
from polyarm.files.cells import without_formula_guard

HEADER_WITHIN_LINES = 100
DELIMITERS = "\t;,|"  # A column's name is likelier to hold a comma than a tab or a semicolon.
MOST_NAMES_LISTED = 40

# A row's values by role, or what is wrong with it. CSV gives text, and None past the end of a short row.
Row: TypeAlias = dict[str, Any] | ValueError
Opener: TypeAlias = Callable[[Path], Any]


@dataclass(frozen=True)
class Layout:
    """The columns to look for. Each role has patterns for its column's `plain` name, the preferred first."""

    patterns: Mapping[str, Sequence[str]]
    required: Sequence[str]  # roles, or alternatives such as "key or decision_id"
    advice: str  # what to do when the columns cannot be told

    def find(self, names: Sequence[str]) -> dict[str, list[int]]:
        """The places of the columns that could play each role."""
        plain_names = list(enumerate(map(plain, names)))
        found: dict[str, list[int]] = {}
        for role, patterns in self.patterns.items():
            for pattern in patterns:
                if places := [place for place, name in plain_names if re.fullmatch(pattern, name)]:
                    found.setdefault(role, places)
        return found

    def missing(self, names: Sequence[str]) -> list[str]:
        found = self.find(names)
        return [roles for roles in self.required if found.keys().isdisjoint(roles.split(" or "))]

    def places(self, names: Sequence[str]) -> dict[str, int]:
        if missing := self.missing(names):
            raise self._refusal(f"found no column for {', nor for '.join(missing)}", names)
        found = self.find(names)
        for role, places in found.items():
            if len(places) > 1:
                rivals = " or ".join(repr(names[place]) for place in places[:MOST_NAMES_LISTED])
                raise self._refusal(f"the column for {role} is ambiguous: it could be {rivals}", names)
        return {role: place for role, [place] in found.items()}

    def _refusal(self, cause: str, names: Sequence[str]) -> ValueError:
        return ValueError(f"{cause}. The columns are {listed(names)}. {self.advice}")


@dataclass(frozen=True)
class Table:
    names: list[str]  # of all the columns; in JSON lines, those of an early row
    places: dict[str, int]  # of those that are read, by role
    delimiter: str | None
    rows: Iterator[tuple[int, Row]]  # each with the number of its line

    def describe(self) -> str:
        read = ", ".join(f"{role} from {self.names[place]!r}" for role, place in self.places.items())
        unread = [name for place, name in enumerate(self.names) if name and place not in self.places.values()]
        return f"Read {read}." + (f" Not read: {listed(unread)}." if unread else "")


def plain(name: str) -> str:
    return re.sub(r"(?:[^\w%]|_)+", " ", name).strip().casefold()


def named(name: str) -> list[str]:
    """The patterns of a column that the user has named."""
    return [re.escape(plain(name))]


def listed(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > MOST_NAMES_LISTED else ""
    return ", ".join(repr(name[:60]) for name in names[:MOST_NAMES_LISTED]) + more


@contextmanager
def open_table(path: str | Path, layout: Layout, opener: Opener | None = None) -> Iterator[Table]:
    """A ValueError in the block becomes a PolyarmError that names the file. `opener` gives its bytes."""
    try:
        source = opener(Path(path)) if opener else Path(path).open("rb", buffering=0)  # noqa: SIM115
    except OSError as error:
        raise PolyarmError(f"{path}: {error.strerror}") from None
    with io.BufferedReader(source) as file:
        try:
            # JSON's rule tells UTF-8, UTF-16 and UTF-32 apart in any text, and guesses at nothing else.
            lines = io.TextIOWrapper(file, encoding=json.detect_encoding(file.peek(4)))
            yield _table(lines, layout)
        except UnicodeError:
            raise PolyarmError(f'{path}: it is not UTF-8 or UTF-16 text; save it as "CSV UTF-8"') from None
        except ValueError as error:
            raise PolyarmError(f"{path}: {error}") from None


def _table(lines: Iterator[str], layout: Layout) -> Table:
    head = list(islice(lines, HEADER_WITHIN_LINES))
    if not (start := "".join(head).strip()):
        raise ValueError("it is empty")
    if re.match(r"\[\s*\{|\{\s*\n", start):
        raise ValueError("it looks like one JSON document; give JSON lines, with an object on each line")
    if objects := [list(fields) for fields in map(_json_object, head) if fields]:
        names = min(objects, key=partial(_distance_from_header, layout))
        return Table(names, layout.places(names), None, _json_rows(chain(head, lines), layout))

    # The header is the first line that lacks no column. Failing that, the likeliest one gives the message.
    splits = [
        (number, mark, _split(line, mark)) for number, line in enumerate(head, 1) for mark in DELIMITERS
    ]
    number, delimiter, names = min(splits, key=lambda split: _distance_from_header(layout, split[2]))
    places = layout.places(names)
    rows = _csv_rows(chain(head[number:], lines), number, delimiter, names, places)
    return Table(names, places, delimiter, rows)


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _distance_from_header(layout: Layout, names: list[str]) -> tuple[int, int]:
    missing = len(layout.missing(names))
    return missing, -sum(map(bool, names)) if missing else -len(layout.find(names))


def _csv_rows(
    lines: Iterator[str], header_line: int, delimiter: str, names: list[str], places: dict[str, int]
) -> Iterator[tuple[int, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.BODY_BYTES))  # a log's `eligible` can be long
    # Without `strict`, a quote that is never closed would silently swallow the rest of the file.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line, last_read = header_line + 1, max(places.values())
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            if len(cells) > len(names) and any(cells[last_read + 1 :]):
                advice = f"put quotes around any that holds {delimiter!r}"
                yield line, ValueError(f"it has more cells than the header; {advice}")
            elif any(cells) and cells != names:  # files that were joined repeat their header
                values = {
                    role: without_formula_guard(cells[place]) if place < len(cells) else None
                    for role, place in places.items()
                }
                yield line, values | {"first_cell": cells[0]}
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: its quotes do not pair up ({error})") from None


def _json_rows(lines: Iterator[str], layout: Layout) -> Iterator[tuple[int, Row]]:
    places_of = lru_cache(layout.places)  # rows need not have the same fields
    for line, text in enumerate(lines, start=1):
        if fields := _json_object(text):
            values = list(fields.values())
            try:
                yield line, {role: values[place] for role, place in places_of(tuple(fields)).items()}
            except ValueError as error:
                yield line, error
        elif text.strip():
            yield line, ValueError(f"each line must be one JSON object, not {text.strip()[:40]!r}")


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None
