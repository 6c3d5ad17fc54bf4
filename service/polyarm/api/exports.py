"""Streams the decision log as JSON lines or as CSV, one page of rows at a time."""

import csv
import io
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import fields
from typing import Any

from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter
from pydantic_core import to_json

from polyarm.files.cells import with_formula_guard
from polyarm.schemas.replies import ChangedDecision, LoggedDecision

Pages = AsyncIterator[Sequence[LoggedDecision]]

_ROWS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in (LoggedDecision, ChangedDecision)}
_DECISIONS = TypeAdapter(list[LoggedDecision])


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


class Csv(StreamingResponse):
    media_type = "text/csv"


def as_json_lines(pages: Pages) -> JsonLines:
    return JsonLines(_stream(b"", pages, _json_lines))


def as_csv(pages: Pages) -> Csv:
    header = ",".join(field.name for field in fields(LoggedDecision)) + "\r\n"
    # Without a byte order mark, Excel reads the file in the computer's own code page.
    return Csv(_stream(header.encode("utf-8-sig"), pages, _csv_rows))


async def _stream(
    header: bytes, pages: Pages, render: Callable[[Sequence[LoggedDecision]], bytes]
) -> AsyncIterator[bytes]:
    yield header
    async for page in pages:
        yield render(page)


def _json_lines(page: Sequence[LoggedDecision]) -> bytes:
    return b"".join([_ROWS[type(row)].dump_json(row) + b"\n" for row in page])


def _csv_rows(page: Sequence[LoggedDecision]) -> bytes:
    rows = _DECISIONS.dump_python(list(page), mode="json")
    for row in rows:
        row["key"] = row["key"] and with_formula_guard(row["key"])
        row["arm"] = with_formula_guard(row["arm"])
        for nested in "eligible", "events", "context", "metrics":
            row[nested] = row[nested] and to_json(row[nested]).decode()
        row["decided_at"] = _with_fraction(row["decided_at"])
        row["rewarded_at"] = _with_fraction(row["rewarded_at"])
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(row.values() for row in rows)
    return text.getvalue().encode()


def _with_fraction(time: str | None) -> str | None:
    """Give a timestamp a fraction of a second. If only some have one, pandas reads the column as text."""
    return time.replace("Z", ".000000Z") if time and "." not in time else time
