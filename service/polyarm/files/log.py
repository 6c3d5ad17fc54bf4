"""An exported log, read back for an evaluation."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from polyarm import limits
from polyarm.files.cells import parse_amount, parse_time
from polyarm.files.table import Layout, Opener, Row, open_table, patterns_for
from polyarm.schemas.replies import Outcome

NUMBERS = "probability", "reward", "position"
NESTED = "eligible", "context"
COLUMNS = "arm", *NUMBERS, *NESTED, "outcome", "decided_at", "cursor"
LAYOUT = Layout(
    {name: patterns_for(name) for name in COLUMNS},
    required=["arm", "probability", "reward"],
    advice="Give a file from `polyarm experiments export`",
)


@dataclass(slots=True)
class LogRow:
    """The part of a logged decision that an evaluation needs."""

    arm: Annotated[str, Field(coerce_numbers_to_str=True)]
    probability: Annotated[float, Field(gt=0, le=1)] | None = None
    reward: Annotated[float, Field(ge=-limits.REWARD_SIZE, le=limits.REWARD_SIZE)] | None = None
    outcome: Outcome = "rewarded"
    eligible: list[str] | None = None
    context: dict[str, Any] | None = None
    position: int | None = None
    decided_at: datetime | None = None


_log_row = TypeAdapter(LogRow)


def read_log(path: str | Path, opener: Opener | None = None) -> Iterator[LogRow]:
    """Yield the rows of an export, in JSON lines or CSV, one at a time."""
    with open_table(path, LAYOUT, opener) as table:
        if "cursor" in table.indexes:
            raise ValueError("it is a change feed, in which a decision may stand many times; give an export")
        for line, row in table.rows:
            try:
                yield _parse_row(row, table.delimiter)
            except ValidationError as error:
                first = error.errors()[0]
                raise ValueError(f"line {line}: {first['loc'][0]}: {first['msg']}") from None
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None


def _parse_row(row: Row, delimiter: str | None) -> LogRow:
    if isinstance(row, ValueError):
        raise row
    if delimiter and row["reward"] is None:
        raise ValueError("the row ends before its reward")
    fields = {name: value for name, value in row.items() if value not in ("", None)}
    for name, value in fields.items():
        if isinstance(value, str):
            if name in NUMBERS:
                fields[name] = parse_amount(value, name, delimiter)
            elif name in NESTED:
                fields[name] = _from_json(value, name)
            elif name == "decided_at":
                fields[name] = _time_or_none(value)
    return _log_row.validate_python(fields)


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
