"""Takes the decisions that are older than `keep_seconds` out of the log, in two stages.

A decision is first trimmed: it is counted into the checkpoint, and no request finds it any more. It is erased
from the disk after a grace period, in which those who follow the change feed can still see how it ended.
"""

from dataclasses import asdict, replace
from functools import partial
from itertools import takewhile

from pydantic import BaseModel

from polyarm.clock import SECOND
from polyarm.counting import rebuild
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.scheduling.job import Job, Run
from polyarm.storage import catalog, exports, statements
from polyarm.storage.jobs import AT_ONCE, Schedule

LONGEST_GRACE = 3600 * SECOND  # it is never longer than the decisions were kept
# Between runs the job waits a hundredth of `keep_seconds`, within these bounds.
SHORTEST_PAUSE, LONGEST_PAUSE = SECOND // 2, 60 * SECOND


class _Mark(BaseModel):
    """How far trimming and the change feed had come at some moment."""

    at: int = 0
    trimmed: int = 0
    feed: int = 0


class _Marks(BaseModel):
    """The job's note."""

    erasable: _Mark = _Mark()  # at least a grace period old, so all that lies within it may be erased
    waiting: _Mark = _Mark()  # it takes the place of `erasable` once it is that old


def _when(state: ExperimentState) -> Schedule | None:
    has_rows_to_erase = state.retention.erased < state.retention.trimmed
    return AT_ONCE if state.definition.keep_seconds or has_rows_to_erase else None


async def _run(run: Run) -> Schedule | None:
    async def step() -> Schedule | None:
        schedule, marks = await run.write(partial(_retain_some, _Marks.model_validate_json(run.note or "{}")))
        run.note = marks.model_dump_json()
        return schedule

    return await run.repeat(step)


def _retain_some(marks: _Marks, unit: UnitOfWork, chunk: int) -> tuple[Schedule | None, _Marks]:
    state, retention = unit.state, unit.state.retention
    if _when(state) is None:
        return None, marks
    keep, before = round((state.definition.keep_seconds or 0) * SECOND), replace(retention)
    # A rebuild starts from the checkpoint, which must stand still meanwhile. A sweep cannot reach into it.
    if keep and not (state.rebuild or state.sweep):
        _trim(unit, unit.now - keep, chunk)
    marks = _advance_marks(marks, unit, grace=0 if state.row.feed is None else min(keep, LONGEST_GRACE))
    _erase(unit, marks.erasable, chunk)
    if retention != before:
        unit.update_definition(**asdict(retention))

    if max(retention.trimmed - before.trimmed, retention.erased - before.erased) >= chunk:
        return AT_ONCE, marks
    pause = min(max(keep // 100, SHORTEST_PAUSE), LONGEST_PAUSE)
    return Schedule(at=max(unit.now + pause, _oldest_on_disk(unit) + keep)), marks


def _trim(unit: UnitOfWork, until: int, chunk: int) -> None:
    """Count the oldest settled decisions that were made by the time `until` into the checkpoint."""
    row, retention = unit.state.row, unit.state.retention
    last = min(retention.trimmed + chunk, row.closed_through)
    oldest = statements.decisions_between(unit.session, row.serial, retention.trimmed, last)
    if old_enough := list(takewhile(lambda decision: decision.decided_at <= until, oldest)):
        rebuild.add_to_checkpoint(unit, old_enough)
        retention.trimmed = old_enough[-1].number


def _advance_marks(marks: _Marks, unit: UnitOfWork, grace: int) -> _Marks:
    """Let the waiting mark become the erasable one once it has had its grace period."""
    retention = unit.state.retention
    marks.waiting.at = min(marks.waiting.at, unit.now)  # the clock may have been put back
    present = _Mark(at=unit.now, trimmed=retention.trimmed, feed=unit.state.row.feed or 0)
    if not grace:
        return _Marks(erasable=present, waiting=present)
    if marks.waiting.at + grace <= unit.now:
        return _Marks(erasable=marks.waiting, waiting=present)
    has_rows_waiting = marks.waiting.trimmed > retention.erased
    return marks if has_rows_waiting else _Marks(erasable=marks.erasable, waiting=present)


def _erase(unit: UnitOfWork, erasable: _Mark, chunk: int) -> None:
    """Erase the oldest trimmed decisions, up to one that is in its grace period or being exported."""
    session, serial, retention = unit.session, unit.state.row.serial, unit.state.retention
    last = min(retention.erased + chunk, erasable.trimmed)
    if (exported := exports.least_read_through(session, serial, unit.now)) is not None:
        last = min(last, exported)
    oldest = statements.decisions_between(session, serial, retention.erased, last)
    if erased := list(takewhile(lambda decision: (decision.feed_position or 0) <= erasable.feed, oldest)):
        catalog.erase_decisions(session, serial, retention.erased, erased[-1].number)
        retention.erased = erased[-1].number
        retention.erased_feed_position = max(
            retention.erased_feed_position, *(each.feed_position or 0 for each in erased)
        )


def _oldest_on_disk(unit: UnitOfWork) -> int:
    """When the oldest decision that is left was made. If none is left, the next cannot be older than now."""
    erased = unit.state.retention.erased
    oldest = statements.decisions_between(unit.session, unit.state.row.serial, erased, erased + 1)
    return oldest[0].decided_at if oldest else unit.now


JOB = Job("retain", _run, _when)
