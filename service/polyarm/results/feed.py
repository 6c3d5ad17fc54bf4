"""The change feed: the rows of the log that are new, or have changed, since a cursor.

Decisions and changes are each numbered under their experiment's lock, so they are committed in that order,
and a cursor need only say how many of each its holder has seen.
"""

import re
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

from polyarm.counting.state import ExperimentState
from polyarm.errors import ApiError
from polyarm.results.log import OpenLog
from polyarm.results.paging import Pager, Span
from polyarm.schemas.replies import ChangedDecision
from polyarm.serving.reader import Reader
from polyarm.serving.transaction import Transaction
from polyarm.serving.writer import Writer
from polyarm.storage import statements
from polyarm.storage.session import Row, Session

_CURSOR = re.compile(r"([0-9a-f]{1,16})-([0-9]{1,18})-([0-9]{1,18})")


class Seen(NamedTuple):
    """How many decisions, and how many changes to them, a cursor's holder has seen."""

    decisions: int
    feed_position: int


async def open_feed(
    reader: Reader, writer: Writer, id: str, cursor: str | None
) -> AsyncIterator[list[ChangedDecision]]:
    pager, open_log = Pager(reader, writer, id), partial(OpenLog.open, id)
    log = await reader.run(open_log)
    while log.state.row.feed is None:  # numbering changes has a cost, so it starts with the first poll
        await writer.run(partial(_start_feed, id))
        log = await reader.run(open_log)
    seen, latest = _parse(log.state, cursor), _latest(log.state)
    has_changes = seen.feed_position < latest.feed_position  # they may be to any row
    read_through = 0 if has_changes else seen.decisions
    if await pager.protect(log.state, sum(latest) - sum(seen), read_through):
        log = await reader.run(open_log)
        seen, latest = _parse(log.state, cursor), _latest(log.state)
    return pager.pages(
        Span(
            partial(_read_changed, log, seen.decisions),
            seen.feed_position,
            latest.feed_position,
            by_number=False,
        ),
        Span(partial(_read_new, log), seen.decisions, latest.decisions),
    )


def _start_feed(id: str, transaction: Transaction) -> None:
    row = transaction.lock_one(id).state.row
    row.feed = row.feed or 0


def _latest(state: ExperimentState) -> Seen:
    return Seen(state.row.decisions, state.row.feed or 0)


def _cursor(state: ExperimentState, seen: Seen) -> str:
    """A cursor starts with the time of creation, to tell the experiment from an earlier one of its id."""
    return f"{state.created_at + state.row.serial:x}-{seen.decisions}-{seen.feed_position}"


def _parse(state: ExperimentState, cursor: str | None) -> Seen:
    retention, latest = state.retention, _latest(state)
    if cursor is None:
        return Seen(retention.trimmed, latest.feed_position)
    if not (match := _CURSOR.fullmatch(cursor)):
        raise ApiError("invalid_request", "cursor: give the cursor of a row of this feed, or none.")
    seen = Seen(int(match[2]), int(match[3]))
    if (
        cursor != _cursor(state, seen)
        or seen.decisions > latest.decisions
        or seen.feed_position > latest.feed_position
    ):
        reason = "is not from this experiment, which may have been created again or restored from a backup"
    elif seen.decisions < retention.erased or seen.feed_position < retention.erased_feed_position:
        reason = "is too old: rows that it has not seen are past the experiment's keep_seconds"
    else:
        return seen
    raise ApiError("cursor_expired", f"This cursor {reason}. Poll without one to start again.")


def _read_changed(
    log: OpenLog, decisions: int, start: int, end: int, session: Session
) -> list[ChangedDecision]:
    """A page of the changes to the first `decisions` decisions. Later decisions are sent as new ones."""
    rows = statements.load_decisions(session, statements.CHANGED, [(log.state.row.serial, start, end)])
    rows = [row for row in rows if row.number <= decisions]
    cursors = [_cursor(log.state, Seen(decisions, row.feed_position or 0)) for row in rows]
    return _with_cursors(log.values(rows, session), cursors)


def _read_new(log: OpenLog, start: int, end: int, session: Session) -> list[ChangedDecision]:
    rows, feed_position = log.between(start, end, session), _latest(log.state).feed_position
    cursors = [_cursor(log.state, Seen(row.number, feed_position)) for row in rows]
    return _with_cursors(log.values(rows, session), cursors)


def _with_cursors(rows: list[Row], cursors: list[str]) -> list[ChangedDecision]:
    whole: list[Row] = [(*values, cursor) for values, cursor in zip(rows, cursors, strict=True)]
    return [ChangedDecision(*values) for values in whole]
