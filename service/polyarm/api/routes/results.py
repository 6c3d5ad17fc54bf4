"""The endpoints that read results: the report, the gain, the timeline and the decision log."""

from typing import Annotated

from fastapi import Query

from polyarm import limits
from polyarm.api.access import allow
from polyarm.api.exports import Csv, JsonLines, as_csv, as_json_lines
from polyarm.api.routes.routing import Id, RunningEngine, Search, guarded_router
from polyarm.clock import as_moment
from polyarm.errors import ApiError
from polyarm.fields import NO_CONTROL_CHARACTERS, MetricName, Time
from polyarm.results.breakdown import Question
from polyarm.schemas.replies import Breakdown, Checkpoint, Gains, ListState, Report, Timeline, TotalGain

router = guarded_router("Results")

After = Annotated[str, Query(description="Start after this decision_id")]
Versus = Annotated[
    str, Query(description="An arm to measure the gain against", max_length=limits.NAME_LENGTH)
]
OfKey = Annotated[
    str | None,
    Query(
        description="Only the decisions of the visitor with this key",
        min_length=1,
        max_length=limits.NAME_LENGTH,
        pattern=NO_CONTROL_CHARACTERS,
    ),
]


@router.get("/experiments/{id}/report")
@allow("read")
async def read_report(engine: RunningEngine, id: Id, versus: Versus = "") -> Report:
    """Report which arm won, if that is known, and the gain. It stays valid however often it is read."""
    return await engine.read_report(id, versus or None)


@router.get("/experiments/{id}/breakdown")
@allow("read")
async def read_breakdown(
    engine: RunningEngine,
    id: Id,
    by: Annotated[str, Query(description="A field of the context", max_length=limits.CONTEXT_BYTES)] = "",
    metric: Annotated[MetricName | None, Query(description="Compare this, and not the reward")] = None,
    since: Annotated[Time | None, Query(description="Decisions made at this time or later")] = None,
    until: Annotated[Time | None, Query(description="Decisions made before this time")] = None,
) -> Breakdown:
    """Compare the arms within each group of visitors, or within a stretch of time."""
    if since and until and since >= until:
        raise ApiError("invalid_request", "since must be before until.")
    times = (None if time is None else as_moment(time) for time in (since, until))
    return await engine.read_breakdown(id, Question(by or None, metric, *times))


@router.get("/gain")
@allow("read")
async def read_gain(engine: RunningEngine, q: Search = "", versus: Versus = "") -> TotalGain:
    """Add up the gains of the experiments that match."""
    return await engine.add_up_gains(q, versus or None)


@router.get("/gains")
@allow("read")
async def read_gains(
    engine: RunningEngine, q: Search = "", state: ListState | None = None, versus: Versus = ""
) -> Gains:
    """Add up the gains of the experiments that match, with a total for each kind of reward."""
    return await engine.add_up_gains_by_kind(q, state, versus or None)


@router.get("/experiments/{id}/timeline")
@allow("read")
async def read_timeline(engine: RunningEngine, id: Id) -> Timeline:
    """Read each arm's traffic and mean reward, period by period."""
    return await engine.read_timeline(id)


@router.get("/experiments/{id}/decisions.jsonl", response_class=JsonLines)
@allow("read")
async def export_jsonl(engine: RunningEngine, id: Id, after: After = "", key: OfKey = None) -> JsonLines:
    """Export the decision log, oldest first, with a JSON object on each line."""
    return as_json_lines(await engine.open_log(id, after or None, key))


@router.get("/experiments/{id}/decisions.csv", response_class=Csv)
@allow("read")
async def export_csv(engine: RunningEngine, id: Id, after: After = "", key: OfKey = None) -> Csv:
    """Export the decision log as CSV, oldest first.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    return as_csv(await engine.open_log(id, after or None, key))


@router.get("/experiments/{id}/changes.jsonl", response_class=JsonLines)
@allow("read")
async def export_changes(
    engine: RunningEngine,
    id: Id,
    cursor: Annotated[str, Query(description="The `cursor` of the last row that you stored")] = "",
) -> JsonLines:
    """Export the log's rows that are new or have changed since the cursor. Upsert them by `decision_id`."""
    return as_json_lines(await engine.open_feed(id, cursor or None))


@router.get("/experiments/{id}/checkpoint")
@allow("read")
async def read_checkpoint(engine: RunningEngine, id: Id) -> Checkpoint:
    """Read the totals of the decisions that have left the log because of `keep_seconds`."""
    return await engine.read_checkpoint(id)
