"""The report, the timeline and the log."""

import csv
import io
from collections.abc import AsyncIterator, Callable
from dataclasses import fields
from typing import Annotated

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter
from pydantic_core import to_json

from polyarm.api.access import allow
from polyarm.api.routes.routing import Id, RunningEngine, guarded_router
from polyarm.schemas.replies import LoggedDecision, Report, Timeline

router = guarded_router("Results")

After = Annotated[str, Query(description="Start after this decision_id")]
_DECISION, _DECISIONS = TypeAdapter(LoggedDecision), TypeAdapter(list[LoggedDecision])


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


class Csv(StreamingResponse):
    media_type = "text/csv"


@router.get("/experiments/{id}/report")
@allow("read")
async def read_report(engine: RunningEngine, id: Id) -> Report:
    """Which arm won, if that is known. It stays valid however often it is read."""
    return await engine.read_report(id)


@router.get("/experiments/{id}/timeline")
@allow("read")
async def read_timeline(engine: RunningEngine, id: Id) -> Timeline:
    """Each arm's traffic and mean reward, period by period."""
    return await engine.read_timeline(id)


@router.get("/experiments/{id}/decisions.jsonl", response_class=JsonLines)
@allow("read")
async def export_jsonl(engine: RunningEngine, id: Id, after: After = "") -> JsonLines:
    """The log, oldest first, with a JSON object on each line."""
    pages = await engine.open_log(id, after or None)
    return JsonLines(_stream(b"", pages, _as_json_lines))


@router.get("/experiments/{id}/decisions.csv", response_class=Csv)
@allow("read")
async def export_csv(engine: RunningEngine, id: Id, after: After = "") -> Csv:
    """The log, oldest first. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    pages = await engine.open_log(id, after or None)
    header = ",".join(field.name for field in fields(LoggedDecision)) + "\r\n"
    return Csv(_stream(header.encode(), pages, _as_csv))


async def _stream(
    header: bytes, pages: AsyncIterator[list[LoggedDecision]], render: Callable[[list[LoggedDecision]], bytes]
) -> AsyncIterator[bytes]:
    yield header
    async for page in pages:
        yield render(page)


def _as_json_lines(page: list[LoggedDecision]) -> bytes:
    return b"\n".join(map(_DECISION.dump_json, page)) + b"\n"


def _as_csv(page: list[LoggedDecision]) -> bytes:
    rows = _DECISIONS.dump_python(page, mode="json")
    for row in rows:
        row["key"], row["arm"] = _never_a_formula(row["key"]), _never_a_formula(row["arm"])
        for nested in "eligible", "events":
            row[nested] = row[nested] and to_json(row[nested]).decode()
        row["decided_at"], row["rewarded_at"] = _in_full(row["decided_at"]), _in_full(row["rewarded_at"])
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(row.values() for row in rows)
    return text.getvalue().encode()


def _in_full(time: str | None) -> str | None:
    """pandas leaves a whole column as text if one time in it has no fraction of a second."""
    return time.replace("Z", ".000000Z") if time and "." not in time else time


def _never_a_formula(text: str | None) -> str | None:
    return f"'{text}" if text and text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text
