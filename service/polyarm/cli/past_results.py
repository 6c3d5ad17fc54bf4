"""Earlier results: each arm's impressions and clicks, summed over a report's rows."""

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
from polyarm.files.cells import parse_count
from polyarm.files.table import Layout, TableFile, open_table, patterns_for, quoted_list

ADVICE = "Name the three with --columns ARM,IMPRESSIONS,CLICKS; with IMPRESSIONS left empty, each row is one"
USUAL_NAMES = {
    "arm": [
        "arm",
        r"(arm|variant|variation|version|option|treatment|group|creative|ad|headline)s?( ?name)?|name",
        r"campaign( ?name)?",
    ],
    "impressions": [
        "impressions",
        r"(total |unique )?(impressions?|impr|(page ?)?views|visitors|visits|users|sessions|trials|sent)",
    ],
    "clicks": [
        "clicks",
        r"(total |unique )?(link )?(clicks?|conversions?|conv|successes|orders|purchases|sign ?ups)( all)?",
    ],
}
TOTAL = re.compile(r"(((grand|sub)\W?)?totals?|sum|overall|average)(\s*[:(].*|\s+[-\u2013\u2014]\s.*)?", re.I)
NO_NAME = re.compile(r"[-\u2013\u2014]*")
MAYBE_A_TOTAL = re.compile(r"\b(totals?|all)\b", re.IGNORECASE)

_looks = lru_cache(limits.ARMS)(looks)
_arm_name = TypeAdapter[str](ArmName)


@dataclass(slots=True)
class PastResult:
    arm: str
    impressions: int = 0
    clicks: int = 0
    line: int = field(default=0, compare=False)  # the first with this name


def read_past_results(path: str | Path, columns: str | None = None) -> list[PastResult]:
    """The file's arms in order. What was read is printed, and what is wrong or ambiguous raises."""
    with file_progress("Reading") as opener, open_table(path, _layout(columns), opener) as table:
        sums, left_out = _add_up(table)
        arms = _without_totals(sums)
        _check(arms)
    each_row = "" if "impressions" in table.indexes else " Each row is one impression."
    no_arms = quoted_list([each.arm for each in sums if each not in arms] + left_out)
    typer.echo(table.describe() + each_row + (no_arms and f" Left out: {no_arms}."), err=True)
    return arms


def _layout(columns: str | None) -> Layout:
    if columns is None:
        return Layout(USUAL_NAMES, list(USUAL_NAMES), ADVICE)
    names = [name.strip() for name in next(csv.reader(columns.splitlines(), skipinitialspace=True), [])]
    if len(names) != len(USUAL_NAMES) or not (names[0] and names[2]):
        raise PolyarmError(f"--columns takes ARM,IMPRESSIONS,CLICKS or ARM,,CLICKS, not {columns!r}")
    patterns = {field: patterns_for(name) for field, name in zip(USUAL_NAMES, names, strict=True) if name}
    return Layout(patterns, list(patterns), ADVICE)


def _add_up(table: TableFile) -> tuple[list[PastResult], list[str]]:
    """The rows summed by name, and the names of some that are surely no arms."""
    sums: dict[str, PastResult] = {}
    left_out: dict[str, None] = {}
    for line, row in table.rows:
        try:
            if isinstance(row, ValueError):
                raise row
            name = "" if row["arm"] is None else str(row["arm"])
            total = TOTAL.fullmatch(first_cell := row.get("first_cell", ""))
            # A total that names no arm need not add up: it may be of more than the file shows.
            if (total and NO_NAME.fullmatch(name)) or _is_a_note(row):
                if len(left_out) < limits.ARMS:
                    left_out[first_cell if total else name or first_cell] = None
                continue
            name = first_cell if total else name
            result = sums.setdefault(_looks(name), PastResult(name, line=line))
            result.impressions += parse_count(row.get("impressions", 1), "impressions")
            result.clicks += (clicks := parse_count(row["clicks"], "clicks"))
            if clicks and row.get("impressions") == "":
                raise ValueError("it has clicks, but its impressions are blank")
            if len(sums) > 2 * limits.ARMS:  # which leaves room for a subtotal of each
                raise ValueError(f"there are over {limits.ARMS:,} arms; is the right column read for them?")
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    return list(sums.values()), list(left_out)


def _is_a_note(row: dict[str, Any]) -> bool:
    """Such as a footer. It has neither count, where an arm would have a 0 or a dash."""
    return row.get("impressions", row["arm"]) in ("", None) and row["clicks"] in ("", None)


def _without_totals(sums: list[PastResult]) -> list[PastResult]:
    """Drops totals if names and numbers both say that there are some. If only one does, the user must say."""
    totals = [each for each in sums if TOTAL.fullmatch(each.arm) or NO_NAME.fullmatch(each.arm)]
    arms = [each for each in sums if each not in totals]
    impressions, clicks = sum(arm.impressions for arm in arms), sum(arm.clicks for arm in arms)
    if totals := [total for total in totals if total.impressions or total.clicks]:
        # A day's totals and the grand total may share a name, and then count everything twice.
        whole = [(times * impressions, times * clicks) for times in (1, 2)]
        if not any((total.impressions, total.clicks) in whole for total in totals):
            raise _row_error(totals[0], "looks like a total but is not the arms' sum; rename or delete it")
        return arms
    for arm in arms:
        if len(arms) > 2 and impressions and (2 * arm.impressions, 2 * arm.clicks) == (impressions, clicks):
            if not MAYBE_A_TOTAL.search(arm.arm):
                raise _row_error(arm, "is the sum of the other rows; name it Total, or add a Total row")
            return [other for other in arms if other is not arm]
    return arms


def _check(arms: list[PastResult]) -> None:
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
