"""Reading earlier results for --from: each arm's impressions and clicks, summed over a file's rows."""

import csv
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import typer
from pydantic import TypeAdapter, ValidationError

from polyarm import limits
from polyarm.cli.progress import file_progress
from polyarm.errors import PolyarmError
from polyarm.fields import ArmName, looks
from polyarm.files.cells import DASHES, TOTAL, parse_count
from polyarm.files.table import Layout, TableFile, open_table, patterns_for, quoted_list, total_label

ADVICE = "Name the three with --columns ARM,IMPRESSIONS,CLICKS; with IMPRESSIONS left empty, each row is one"
USUAL_NAMES = {
    "arm": [
        "arm",
        r"(arm|variant|variation|version|option|treatment|group|creative|ad|headline)s?( ?name)?|name",
        r"campaign( ?name)?",
        r"subject( ?line)?",
    ],
    "impressions": [
        "impressions",
        r"(total |unique )?(impressions?|impr|(page ?)?views|visitors|visits|users|sessions|trials|sent)",
        r"active users|delivered|successful deliveries",
    ],
    "clicks": [
        "clicks",
        r"(total |unique )?(link )?(clicks?|conversions?|conv|successes|orders|purchases|sign ?ups)( all)?",
        r"key events",
    ],
}
HINTS = "variant|name|title|subject|impr|view|visit|user|session|recipients|deliver|click|conver|open|result"
NO_NAME = re.compile(f"[{DASHES}]*")
MAYBE_A_TOTAL = re.compile(r"\b(totals?|all)\b", re.IGNORECASE)
# Narrower than TOTAL, since "Average" is a common value in the other columns of an ad's row.
SUBTOTAL = re.compile(r"(?:sub)?total|gesamt|summe|ergebnis", re.IGNORECASE)
SUBTOTAL_ENDING = re.compile(rf"\s(?:{SUBTOTAL.pattern})$", re.IGNORECASE)  # as in "red Total"

_looks = lru_cache(limits.ARMS)(looks)
_arm_name = TypeAdapter[str](ArmName)


@dataclass(slots=True)
class PastResult:
    """The sums of the rows that share a name."""

    arm: str
    impressions: int = 0
    clicks: int = 0
    line: int = field(default=0, compare=False)  # the first line with this name
    rows: int = field(default=0, compare=False)
    total_of: str | None = None  # the arm that these rows name, if another of their cells says "Total"


def read_past_results(path: str | Path, columns: str | None = None) -> list[PastResult]:
    """Return the file's arms in order, and print which columns were read. Raise if anything is ambiguous."""
    with file_progress("Reading") as opener, open_table(path, _layout(columns), opener) as table:
        sums, skipped = _add_up(table)
        arms = _without_totals(_without_subtotals(sums), table.column("arm"))
        _check(arms)
    each_row = "" if "impressions" in table.indexes else " Each row is one impression."
    left_out = [each.arm for each in sums if each not in arms] + skipped
    note = f" Left out: {quoted_list(left_out)}." if left_out else ""
    typer.echo(table.describe() + each_row + note, err=True)
    return arms


def _layout(columns: str | None) -> Layout:
    """Look for the columns that --columns names, or else for their usual names."""
    if columns is None:
        return Layout(USUAL_NAMES, list(USUAL_NAMES), ADVICE, HINTS)
    names = [name.strip() for name in next(csv.reader(columns.splitlines(), skipinitialspace=True), [])]
    if len(names) != len(USUAL_NAMES) or not (names[0] and names[2]):
        raise PolyarmError(f"--columns takes ARM,IMPRESSIONS,CLICKS or ARM,,CLICKS, not {columns!r}")
    patterns = {field: patterns_for(name) for field, name in zip(USUAL_NAMES, names, strict=True) if name}
    return Layout(patterns, list(patterns), ADVICE, HINTS)


def _add_up(table: TableFile) -> tuple[list[PastResult], list[str]]:
    """Sum the rows by name. Also return the labels of the notes and nameless totals that were skipped."""
    sums: dict[str, PastResult] = {}
    skipped: dict[str, None] = {}  # an ordered set
    for line, row in table.rows:
        try:
            if isinstance(row, ValueError):
                raise row
            arm = "" if row["arm"] is None else str(row["arm"])
            label = total_label(row)
            name = label or arm
            # A total that names no arm is not checked, since it may cover more than the file shows.
            if (label and NO_NAME.fullmatch(arm)) or _is_a_note(row):
                if len(skipped) < limits.ARMS:
                    skipped[name or _first_cell(row)] = None
                continue
            total_of = arm if _is_a_subtotal(row, name) else None
            name = f"{arm} Total" if total_of else name
            result = sums.setdefault(_looks(name), PastResult(name, line=line, total_of=total_of))
            result.rows += 1
            result.impressions += parse_count(row.get("impressions", 1), "impressions", table.delimiter)
            clicks = parse_count(row["clicks"], "clicks", table.delimiter)
            result.clicks += clicks
            if clicks and row.get("impressions") == "":
                raise ValueError("it has clicks, but its impressions are blank")
            if len(sums) > 2 * limits.ARMS:  # twice, to leave room for a subtotal of each arm
                raise ValueError(f"there are over {limits.ARMS:,} arms; is the right column read for them?")
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    return list(sums.values()), list(skipped)


def _first_cell(row: dict[str, Any]) -> str:
    return row["whole"][0].strip() if isinstance(row["whole"], list) else ""


def _is_a_note(row: dict[str, Any]) -> bool:
    """Whether a row is a note, such as a footer. Its counts are blank, where an arm's are 0 or a dash."""
    return row.get("impressions", row["arm"]) in ("", None) and row["clicks"] in ("", None)


def _is_a_subtotal(row: dict[str, Any], name: str) -> bool:
    """Whether a row names an arm, and has "Total" in another cell, such as that of the day."""
    cells = row["whole"] if isinstance(row["whole"], list) else ()
    return not TOTAL.fullmatch(name) and any(map(SUBTOTAL.fullmatch, map(str.strip, cells)))


def _without_subtotals(sums: list[PastResult]) -> list[PastResult]:
    """Drop the rows that only repeat an arm's sum. If an arm has nothing but a subtotal, that is the arm."""
    by_name = {_looks(each.arm): each for each in sums}
    kept = []
    for each in sums:
        arm = by_name.get(_looks(SUBTOTAL_ENDING.sub("", each.arm)))
        if arm is None or arm is each:
            each.arm, each.total_of = each.total_of or each.arm, None
            kept.append(each)
        elif (each.impressions, each.clicks) != (arm.impressions, arm.clicks):
            if each.total_of:
                raise _row_error(
                    each, f"is not the sum of the other rows of {arm.arm!r}; delete one or the other"
                )
            kept.append(each)
    return kept


def _without_totals(sums: list[PastResult], column: str) -> list[PastResult]:
    """Drop the rows that are totals of the others.

    A total must be one both by its name and by its numbers. If it is by only one of them, raise ValueError,
    so that the user settles it.
    """
    totals = [each for each in sums if TOTAL.fullmatch(each.arm) or NO_NAME.fullmatch(each.arm)]
    arms = [each for each in sums if each not in totals]
    impressions, clicks = sum(arm.impressions for arm in arms), sum(arm.clicks for arm in arms)
    if totals := [total for total in totals if total.impressions or total.clicks]:
        # A day's totals and the grand total may share a name, and then count everything twice.
        whole = [(times * impressions, times * clicks) for times in (1, 2)]
        if not any((total.impressions, total.clicks) in whole for total in totals):
            _check_names_are_given(sums, column)
            raise _row_error(totals[0], "looks like a total but is not the arms' sum; rename or delete it")
        return arms
    for arm in arms:
        equals_the_rest = (arm.impressions, arm.clicks) == (
            impressions - arm.impressions,
            clicks - arm.clicks,
        )
        if len(arms) > 2 and impressions and equals_the_rest:
            if not MAYBE_A_TOTAL.search(arm.arm):
                raise _row_error(arm, "is the sum of the other rows; name it Total, or add a Total row")
            return [other for other in arms if other is not arm]
    return arms


def _check_names_are_given(sums: list[PastResult], column: str) -> None:
    """Raise ValueError if too many rows lack a name for them to be totals."""
    nameless = [each for each in sums if NO_NAME.fullmatch(each.arm)]
    blank, rows = sum(each.rows for each in nameless), sum(each.rows for each in sums)
    if blank > 1 or blank == rows:
        raise ValueError(
            f"the column {column!r} is {'mostly' if 2 * blank > rows else 'often'} blank: {blank:,} of "
            f"{rows:,} rows name no arm, from line {nameless[0].line} on. Fill it in, or name another column "
            "with --columns ARM,IMPRESSIONS,CLICKS"
        )


def _check(arms: list[PastResult]) -> None:
    """Raise ValueError unless the service would accept these arms and their counts."""
    if not 1 <= len(arms) <= limits.ARMS:
        raise ValueError(f"it must have 1 to {limits.ARMS:,} arms below the header, not {len(arms):,}")
    for arm in arms:
        try:
            _arm_name.validate_python(arm.arm)
        except ValidationError:
            rule = f"at most {limits.NAME_LENGTH} characters, with no tab, line break or control code"
            raise _row_error(arm, f"is no arm's name, which has {rule}, and is not '.' or '..'") from None
        if arm.clicks > arm.impressions:
            raise _row_error(
                arm, f"has {arm.clicks:,} clicks, which exceed its {arm.impressions:,} impressions"
            )


def _row_error(result: PastResult, what: str) -> ValueError:
    name = repr(result.arm[:40]) if result.arm else "a row with no arm name"
    return ValueError(f"line {result.line}: {name} {what}")
