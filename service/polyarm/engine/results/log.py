"""The decision log, read a page at a time so that no transaction stays open."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial

from pydantic_core import from_json

from polyarm.engine.clock import as_datetime
from polyarm.engine.experiments.views import find_state
from polyarm.engine.reader import Reader
from polyarm.engine.state import State, no_such_experiment
from polyarm.engine.writer import Writer
from polyarm.errors import ApiError
from polyarm.schemas.replies import LoggedDecision
from polyarm.storage import statements
from polyarm.storage.rows import number_in
from polyarm.storage.session import Session


async def open_log(
    reader: Reader, writer: Writer, id: str, after: str | None
) -> AsyncIterator[list[LoggedDecision]]:
    """Pages of the decisions that exist now. An unknown experiment or cursor is refused before the first."""
    state, names, first = await reader.run(partial(_find_start, id, after))

    async def pages() -> AsyncIterator[list[LoggedDecision]]:
        start = first
        while start < state.row.decisions:
            end, began = min(start + writer.chunk, state.row.decisions), time.monotonic()
            yield await reader.run(partial(_read_page, id, state, names, start, end))
            start = end
            if writer.busy:  # leave live traffic at least half of the process
                await asyncio.sleep(min(time.monotonic() - began, 0.05))

    return pages()


def _find_start(id: str, after: str | None, session: Session) -> tuple[State, dict[int, str], int]:
    state = find_state(session, id)
    names: dict[int, str] = dict(
        session.lookup(statements.NAMES, [(state.row.serial,)])
    )  # of removed arms too
    if after is None:
        return state, names, 0
    for decision in statements.load_decisions(
        session, statements.BY_NUMBER, [(state.row.serial, number_in(after))]
    ):
        if decision.id == after:
            return state, names, decision.number
    raise ApiError("decision_not_found", "after: this experiment has no such decision_id.")


def _read_page(
    id: str, state: State, names: dict[int, str], start: int, end: int, session: Session
) -> list[LoggedDecision]:
    rows = statements.load_decisions(session, statements.BETWEEN, [(state.row.serial, start, end)])
    if len(rows) < end - start:  # it is being purged; a log that is cut short must not look whole
        raise no_such_experiment(id)
    return [
        LoggedDecision(
            row.id,
            row.key,
            names[row.arm],
            row.probability,
            None if row.eligible is None else [names[arm] for arm in from_json(row.eligible)],
            as_datetime(row.decided_at),
            row.outcome,
            row.reward,
            None if row.rewarded_at is None else as_datetime(row.rewarded_at),
            None if row.events is None else from_json(row.events),
            None,
            None,
        )
        for row in rows
    ]
