"""Experiments as callers see them.

They are returned as JSON, so that payloads and features can pass through as they are stored. Parsed, those
can take twenty times the room.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, NewType

import orjson
from pydantic_core import from_json

from polyarm.clock import as_datetime
from polyarm.counting.state import ExperimentState, find_state, state_of, unreadable
from polyarm.counting.status import status_of
from polyarm.learning.context_model import context_model_of
from polyarm.learning.evidence import as_shown, by_shape, evidence_on, probabilities_of
from polyarm.schemas.replies import Arm, ArmHistory, Revision, RevisionPage
from polyarm.stats.evidence import Evidence
from polyarm.storage import catalog, revisions, statements
from polyarm.storage.session import Session

ExperimentJson = NewType("ExperimentJson", bytes)  # a replies.Experiment
PageJson = NewType("PageJson", bytes)  # a replies.ExperimentPage

# A page ends with the experiment that reaches either, or it would outlast its deadline and fill the memory.
ARMS_PER_PAGE = 10_000
BYTES_PER_PAGE = 4 * 1024 * 1024


class _NextSelect(NamedTuple):
    """What a select without `eligible` or a context would be drawn by, by arm."""

    estimates: dict[int, float]
    probabilities: dict[int, float]  # of the arms that can be drawn


def read_experiment(session: Session, id: str) -> ExperimentJson:
    return describe(session, find_state(session, id), session.now())


def describe(session: Session, state: ExperimentState, now: int) -> ExperimentJson:
    return _as_json(session, state, _next_selects(session, [state], now)[state])


def list_experiments(session: Session, wanted: catalog.Filter, after: int | None, limit: int) -> PageJson:
    """A page of experiments. Those that cannot be read are left out, and named in the service's log."""
    serials = [serial for serial, _ in catalog.search(session, wanted, after, limit + 1)]
    loaded = statements.load_experiments(session, serials[:limit], ARMS_PER_PAGE)
    states = [state for state in map(state_of, loaded) if isinstance(state, ExperimentState)]
    next_selects = _next_selects(session, states, session.now())
    page: list[bytes] = []
    size, last = 0, loaded[-1].row.serial if loaded else None
    for state in states:
        try:
            page.append(_as_json(session, state, next_selects[state]))
        except (TypeError, ValueError) as error:
            unreadable(state.row.id, error)
            continue
        size += len(page[-1])
        if size >= BYTES_PER_PAGE:
            last = state.row.serial
            break
    cursor = str(last) if serials and last != serials[-1] else None
    return PageJson(orjson.dumps({"experiments": list(map(orjson.Fragment, page)), "next": cursor}))


def list_revisions(session: Session, id: str, after: int | None, limit: int) -> RevisionPage:
    rows = revisions.newest(session, find_state(session, id).row.serial, after, limit + 1)
    page = [
        Revision(as_datetime(at), by, first, from_json(change)) for _, at, by, first, change in rows[:limit]
    ]
    return RevisionPage(page, str(rows[limit - 1][0]) if len(rows) > limit else None)


def _next_selects(
    session: Session, states: list[ExperimentState], now: int
) -> dict[ExperimentState, _NextSelect]:
    found = {}
    for alike, evidence in _evidence_by_group(session, states, now):
        probabilities = probabilities_of(alike[0], evidence, alike[0].candidates)
        for state, estimates, row in zip(
            alike, evidence.estimate.tolist(), probabilities.tolist(), strict=True
        ):
            found[state] = _NextSelect(
                dict(zip(state.arms, estimates, strict=True)), dict(zip(state.candidates, row, strict=True))
            )
    return found


def _evidence_by_group(
    session: Session, states: list[ExperimentState], now: int
) -> Iterator[tuple[list[ExperimentState], Evidence]]:
    """Groups of experiments, with a row of evidence for each.

    Under a context model it is an average visitor's.
    """
    plain = []
    for state in states:
        if model := context_model_of(session, state):
            yield [state], model.evidence([None], evidence_on([state], now))
        else:
            plain.append(state)
    for alike in by_shape(plain):
        yield alike, evidence_on(alike, now)


def _as_json(session: Session, state: ExperimentState, next_select: _NextSelect) -> ExperimentJson:
    arms = _arms(session, state, next_select)
    experiment = {
        "id": state.row.id,
        **state.definition.model_dump(),
        "arms": arms,
        "created_at": as_datetime(state.created_at),
        "ended_at": None if state.ended_at is None else as_datetime(state.ended_at),
        "expected_reward": _expected_reward(arms, state.rules.default),
        "revision": state.revision,
        "status": status_of(state),
        "ranked": bool(state.row.ranked),
    }
    return ExperimentJson(orjson.dumps(experiment, option=orjson.OPT_UTC_Z))


def _arms(session: Session, state: ExperimentState, next_select: _NextSelect) -> list[Arm]:
    stored: dict[int, list[Any]] = {}
    if state.row.uses_context or state.has_payloads:
        for number, *texts in session.lookup(statements.ATTACHMENTS, [(state.row.serial,)]):
            stored[number] = [text and orjson.Fragment(text.encode()) for text in texts]
    arms = []
    for number, arm in state.arms.items():
        stats, (payload, features) = state.live.stats[number], stored.get(number, (None, None))
        arms.append(
            Arm(
                name=arm.name,
                payload=payload,
                features=features,
                active=arm.active,
                history=ArmHistory(**from_json(arm.history)) if arm.history else None,
                n=int(stats.n),
                q=stats.q,
                selections=int(stats.selections),
                pending=int(stats.pending),
                estimate=as_shown(state, next_select.estimates[number]),
                probability=next_select.probabilities.get(number, 0.0),
                id=number,
                max_share=arm.max_share,
                stopped_by=arm.stopped_by,
                rewards=int(stats.delays),  # each first reward has a delay
            )
        )
    return arms


def _expected_reward(arms: list[Arm], default: float | None) -> float | None:
    tried = [arm for arm in arms if arm.n or (default is not None and arm.pending)]
    share = sum(arm.probability for arm in tried)
    return sum(arm.probability * arm.estimate for arm in tried) / share if share else None
