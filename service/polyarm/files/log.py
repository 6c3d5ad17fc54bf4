"""An exported log, read back for an evaluation."""

import json
import marshal
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from polyarm import limits
from polyarm.files.cells import is_missing, parse_amount, parse_flag, parse_time
from polyarm.files.table import Layout, Opener, TableFile, open_table, open_utf8, patterns_for, total_label
from polyarm.files.temporary import temporary_database
from polyarm.schemas.replies import Outcome

NUMBERS = "probability", "reward", "position"
NESTED = "eligible", "context"
COLUMNS = "arm", *NUMBERS, *NESTED, "outcome", "decided_at", "excluded", "cursor"
LAYOUT = Layout(
    {name: patterns_for(name) for name in COLUMNS},
    required=["arm", "probability", "reward"],
    advice="Give a file from `polyarm experiments export`",
    hints="arm|variant|action|prob|propensity|reward",
)


@dataclass(slots=True)
class LogRow:
    """The part of a logged decision that an evaluation needs."""

    arm: Annotated[str, Field(coerce_numbers_to_str=True)]
    probability: float | None = None
    reward: Annotated[float, Field(ge=-limits.REWARD_SIZE, le=limits.REWARD_SIZE)] | None = None
    outcome: Outcome = "rewarded"
    eligible: list[str] | None = None
    context: dict[str, Any] | None = None
    position: int | None = None
    decided_at: datetime | None = None


_log_row = TypeAdapter(LogRow)


def read_log(path: str | Path, opener: Opener = open_utf8) -> Iterator[LogRow]:
    """Yield the decisions of an export, in JSON lines or CSV, except those that are excluded.

    They come oldest first, as an evaluation needs them, however the file has been sorted.
    The file is in UTF-8, unless `opener` opens it in another encoding.
    """
    with open_table(path, LAYOUT, opener) as table:
        if "cursor" in table.indexes:
            raise ValueError("it is a change feed, in which a decision may stand many times; give an export")
        for line, row in _oldest_first(table):
            try:
                if not (parse_flag(row.get("excluded"), "excluded") or _is_a_total(row)):
                    yield _parse_row(row, table.delimiter)
            except ValidationError as error:
                first = error.errors()[0]
                raise ValueError(f"line {line}: {first['loc'][0]}: {first['msg']}") from None
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None


def _oldest_first(table: TableFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row with its line. Rows without a time keep their order."""
    with temporary_database() as database:
        database.execute("CREATE TABLE rows (time, line, row)")
        for line, row in table.rows:
            if isinstance(row, ValueError):
                raise ValueError(f"line {line}: {row}")
            time = _time_or_none(str(row.get("decided_at")))
            database.execute(
                "INSERT INTO rows VALUES (?, ?, ?)", (time and time.timestamp(), line, marshal.dumps(row))
            )
        for line, stored in database.execute("SELECT line, row FROM rows ORDER BY time, line"):
            yield line, marshal.loads(stored)


def _is_a_total(row: dict[str, Any]) -> bool:
    is_no_decision = row["arm"] == "" or is_missing(row["probability"])
    return is_no_decision and total_label(row) is not None


def _parse_row(row: dict[str, Any], delimiter: str | None) -> LogRow:
    if delimiter and row["reward"] is None:
        raise ValueError("the row ends before its reward")
    if row["arm"] in ("", None):  # but an arm may be named NA or None
        raise ValueError("it has no arm")
    fields = {"arm": row["arm"]}
    for name in *NUMBERS, *NESTED, "outcome", "decided_at":
        if not is_missing(value := row.get(name)):
            fields[name] = _parse_cell(value, name, delimiter) if isinstance(value, str) else value
    decision = _log_row.validate_python(fields)
    if decision.probability is not None and not 0 < decision.probability <= 1:
        raise ValueError(
            "probability must be the chance that the arm had when it was drawn, above 0 and at most 1, "
            f"not {decision.probability:g}"
        )
    return decision


def _parse_cell(text: str, name: str, delimiter: str | None) -> object:
    if name == "probability" and text.endswith("%"):
        return parse_amount(text.removesuffix("%"), name, delimiter) / 100
    if name in NUMBERS:
        return parse_amount(text, name, delimiter)
    if name in NESTED:
        return _from_json(text, name)
    return _time_or_none(text) if name == "decided_at" else text.lower()


def _from_json(text: str, name: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        raise ValueError(f"{name} must be JSON, not {text[:40]!r}") from None


def _time_or_none(text: str) -> datetime | None:
    """Parse a time, or return None if a spreadsheet has reformatted it. Most evaluations need no times."""
    try:
        return parse_time(text)
    except ValueError:
        return None
