"""Earlier results, one arm a row, from a CSV file as spreadsheets and analytics tools save it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from polyarm import limits
from polyarm.errors import PolyarmError
from polyarm.fields import ArmName

FILE_CHARACTERS = 1_000_000
HEADER_WITHIN_LINES = 100
COLUMN_NAMES = {
    "arm": r"(arm|variant|variation|version|option|treatment|group|creative|ad|headline)s?( ?name)?|name",
    "impressions": r"(total )?(impressions?|impr|(page ?)?views|visitors|visits|users|sessions|trials|sent)",
    "clicks": r"(total |link )?(clicks?|conversions?|conv|successes|orders|purchases|sign ?ups)",
}
# This leaves out 1.234, which is a whole number in some countries and a fraction in others.
COUNT = re.compile(
    r"(\d{1,15}|[1-9]\d{0,2}(([,\s'\u2019]\d{3}){1,4}|(,\d\d){1,5},\d{3}|(\.\d{3}){2,4}))([.,]00?)?"
)
NEVER_AN_ARM = re.compile(r"(((grand|sub)\W?)?totals?|sum|overall|average)\s*([:(].*)?|-*", re.IGNORECASE)
MAYBE_A_TOTAL = re.compile(r"\b(totals?|all)\b", re.IGNORECASE)

_arm_name = TypeAdapter[str](ArmName)


@dataclass(frozen=True, slots=True)
class PastResult:
    arm: str
    impressions: int
    clicks: int


def read_past_results(path: str | Path) -> list[PastResult]:
    """The file's arms in order. Whatever is wrong or ambiguous raises a PolyarmError that gives the line."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(FILE_CHARACTERS + 1)
        if len(text) > FILE_CHARACTERS:
            raise ValueError(f"it has over {FILE_CHARACTERS:,} characters; give one row for each arm")
        return _arms(dict(_rows(io.StringIO(text).readlines())))
    except OSError as error:
        raise PolyarmError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise PolyarmError(f'{path}: it is not UTF-8 text; save it as "CSV UTF-8"') from None
    except ValueError as error:
        raise PolyarmError(f"{path}: {error}") from None


def _rows(lines: list[str]) -> Iterator[tuple[int, PastResult]]:
    """Each row below the header that is not empty, with its line number."""
    header_line, delimiter, header = _find_header(lines)
    columns = [_column(role, header, header_line) for role in COLUMN_NAMES]
    reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True)
    line = header_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if len(cells) > len(header) and any(cells[max(columns) + 1 :]):
                raise ValueError(
                    f"it has more cells than the header; put quotes around any that holds {delimiter!r}"
                )
            if any(cells):
                arm, impressions, clicks = (cells[at] if at < len(cells) else "" for at in columns)
                yield line, PastResult(arm, _count(impressions, "impressions"), _count(clicks, "clicks"))
            line = header_line + reader.line_num + 1
    except (csv.Error, ValueError) as error:
        raise ValueError(f"line {line}: {error}") from None


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # A column's name is likelier to hold a comma than the others.
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], start=1):
        with suppress(csv.Error):
            delimiter = sniffer.sniff(line[:500], delimiters="\t;,|").delimiter
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [re.sub(r"[\W_]+", " ", cell).strip().lower() for cell in cells]
            if all(_candidates(role, header) for role in COLUMN_NAMES):
                return number, delimiter, header
    raise ValueError(
        "no line names the columns arm, impressions and clicks; add or rename them in the header"
    )


def _candidates(role: str, header: list[str]) -> list[int]:
    exact = [at for at, name in enumerate(header) if name == role]
    return exact or [at for at, name in enumerate(header) if re.fullmatch(COLUMN_NAMES[role], name)]


def _column(role: str, header: list[str], line: int) -> int:
    found = _candidates(role, header)
    if len(found) > 1:
        first, second = header[found[0]], header[found[1]]
        raise ValueError(
            f"line {line}: {first!r} or {second!r} could be meant; name just one column {role!r}"
        )
    return found[0]


def _count(cell: str, role: str) -> int:
    if not (match := COUNT.fullmatch(cell)):
        raise ValueError(f"{role} must be a whole number, written like 1234 or 1,234, not {cell[:40]!r}")
    return int(re.sub(r"\D", "", match[1]))


def _arms(rows: dict[int, PastResult]) -> list[PastResult]:
    arms = _without_totals(rows)
    if not 1 <= len(arms) <= limits.ARMS:
        raise ValueError(f"it must have 1 to {limits.ARMS:,} arms below the header, not {len(arms):,}")
    first_lines: dict[str, int] = {}
    for line, row in arms.items():
        try:
            _arm_name.validate_python(row.arm)
        except ValidationError:
            rule = f"at most {limits.NAME_LENGTH} characters, with no tab, line break or control code"
            raise ValueError(f"line {line}: an arm's name must be {rule}, and not '.' or '..'") from None
        if (first := first_lines.setdefault(row.arm, line)) != line:
            raise ValueError(f"line {line}: arm {row.arm!r} is also on line {first}; add its rows together")
        if row.clicks > row.impressions:
            raise ValueError(f"line {line}: {row.clicks:,} clicks exceed {row.impressions:,} impressions")
    return list(arms.values())


def _without_totals(rows: dict[int, PastResult]) -> dict[int, PastResult]:
    """Drops a row whose name and numbers both say that it is a total. If only one does, the user must say."""
    arms = {line: row for line, row in rows.items() if not NEVER_AN_ARM.fullmatch(row.arm)}
    sums = sum(row.impressions for row in arms.values()), sum(row.clicks for row in arms.values())
    for line, row in rows.items():
        place = f"line {line}: {repr(row.arm[:40]) if row.arm else 'a row with no arm name'}"
        if line not in arms:
            if (row.impressions, row.clicks) != sums:
                raise ValueError(f"{place} looks like a total but is not the arms' sum; rename or delete it")
        elif len(arms) == len(rows) > 2 and row.impressions and (2 * row.impressions, 2 * row.clicks) == sums:
            if not MAYBE_A_TOTAL.search(row.arm):
                raise ValueError(f"{place} is the sum of the other rows; name it Total, or add a Total row")
            del arms[line]
    return arms
