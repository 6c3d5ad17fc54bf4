"""Reading the decision log, and the checkpoint of what has left it."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, Self

from pydantic_core import from_json

from polyarm.clock import as_datetime
from polyarm.counting.events import by_metric, total
from polyarm.counting.state import ExperimentState, find_state, no_such_experiment, starting_stats
from polyarm.errors import ApiError
from polyarm.results.paging import Pager, Span
from polyarm.schemas.replies import Checkpoint, CheckpointArm, LoggedDecision
from polyarm.serving.reader import Reader
from polyarm.serving.writer import Writer
from polyarm.stats.context.vectors import sent_context
from polyarm.storage import statements, sums, visitors
from polyarm.storage.rows import DecisionRow, number_in
from polyarm.storage.session import Session


@dataclass(frozen=True, slots=True)
class OpenLog:
    """An experiment's log, as far as it went when it was opened."""

    state: ExperimentState
    names: dict[int, str]  # by number, those of removed arms too

    @classmethod
    def open(cls, id: str, session: Session) -> Self:
        state = find_state(session, id)
        return cls(state, dict(session.lookup(statements.NAMES, [(state.row.serial,)])))

    def between(self, start: int, end: int, session: Session) -> list[DecisionRow]:
        rows = statements.decisions_between(session, self.state.row.serial, start, end)
        if len(rows) < end - start:  # it is being purged; a log that is cut short must not look whole
            raise no_such_experiment(str(self.state.row.id))
        return rows

    def values(self, rows: list[DecisionRow], session: Session) -> list[tuple[Any, ...]]:
        """For each row, the fields of a LoggedDecision."""
        names, contexts = self.names, {}
        if self.state.row.uses_context:
            contexts = statements.load_contexts(session, self.state.row.serial, (row.number for row in rows))
        return [
            (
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
                sent_context(contexts[row.number]) if row.number in contexts else None,
                row.position,
                row.arm,
                row.excluded_by is not None,
                {name: total(events) for name, events in by_metric(row.metrics).items()} or None,
            )
            for row in rows
        ]


async def open_log(
    reader: Reader, writer: Writer, id: str, after: str | None, key: str | None
) -> AsyncIterator[list[LoggedDecision]]:
    """Pages of the decisions that exist now. An unknown experiment or cursor is refused before the first."""
    pager, find_start = Pager(reader, writer, id), partial(_find_start, id, after)
    log, start = await reader.run(find_start)
    if key is not None:
        return _only_page(await reader.run(partial(_read_visitor, log, key, start)))
    if await pager.protect(log.state, log.state.row.decisions - start, start):
        log, start = await reader.run(find_start)
    return pager.pages(Span(partial(_read_page, log), start, log.state.row.decisions))


async def _only_page(page: list[LoggedDecision]) -> AsyncIterator[list[LoggedDecision]]:
    yield page


def read_checkpoint(session: Session, id: str) -> Checkpoint:
    state = find_state(session, id)
    stored, arms = sums.checkpoint_stats(session, state.row.serial), []
    for number, arm in state.arms.items():
        stats = stored.get(number) or starting_stats(arm, state.rules)
        arms.append(CheckpointArm(arm.name, int(stats.n), stats.q, int(stats.selections)))
    excluded = state.row.decisions - state.counted_decisions
    return Checkpoint(state.retention.trimmed, arms, in_log=len(state.logged), excluded=excluded)


def _find_start(id: str, after: str | None, session: Session) -> tuple[OpenLog, int]:
    """Open the log, and find the number of the decision that the export starts after."""
    log = OpenLog.open(id, session)
    trimmed = log.state.retention.trimmed
    number = number_in(after or "")
    if after is None or 0 < number == trimmed:
        return log, trimmed
    if 0 < number < trimmed:
        raise ApiError(
            "cursor_expired", "after: decisions that followed this one have left the log; start without it."
        )
    for decision in statements.load_decisions(
        session, statements.BY_NUMBER, [(log.state.row.serial, number)]
    ):
        if decision.id == after:
            return log, number
    raise ApiError("decision_not_found", "after: this experiment has no such decision_id.")


def _read_page(log: OpenLog, start: int, end: int, session: Session) -> list[LoggedDecision]:
    return [LoggedDecision(*values) for values in log.values(log.between(start, end, session), session)]


def _read_visitor(log: OpenLog, key: str, start: int, session: Session) -> list[LoggedDecision]:
    wanted = [(log.state.row.serial, each) for each in visitors.keys_of(session, key)]
    rows = sorted(statements.load_decisions(session, statements.BY_KEY, wanted), key=attrgetter("number"))
    rows = [row for row in rows if start < row.number <= log.state.row.decisions]
    return [LoggedDecision(*values) for values in log.values(rows, session)]
