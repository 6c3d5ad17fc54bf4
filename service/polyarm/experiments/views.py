"""Experiments as callers see them.

They are returned as JSON, so that payloads and features pass through as stored: parsed, they take more room.
"""

from collections.abc import Iterator
from typing import NamedTuple, NewType

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from polyarm.clock import as_datetime
from polyarm.counting.state import (
    State,
    no_such_experiment,
    state_of,
    unreadable,
)
from polyarm.errors import ApiError
from polyarm.learning.context_model import personal_of
from polyarm.learning.evidence import by_kind, chances, evidence_on
from polyarm.schemas.replies import Arm, ArmHistory, Experiment, Revision, RevisionPage
from polyarm.stats.evidence import Evidence
from polyarm.storage import catalog, revisions, statements
from polyarm.storage.session import Session

ExperimentJson = NewType("ExperimentJson", bytes)
PageJson = NewType("PageJson", bytes)

# A page ends with the experiment that reaches either, or it would outlast its deadline and fill the memory.
ARMS_PER_PAGE = 10_000
BYTES_PER_PAGE = 4 * 1024 * 1024

_EXPERIMENT = TypeAdapter(Experiment)
_NO_ATTACHMENTS = (
    b',"payload":null,"features":null'  # no string can hold this, as its quotes would be escaped
)


class Outlook(NamedTuple):
    estimates: list[float]
    probabilities: dict[int, float]  # of the arms that can be drawn


def find_state(session: Session, id: str) -> State:
    for _, serial, _ in statements.find_experiments(session, statements.FIND, [id]):
        [stored] = statements.load_experiments(session, [serial])
        if isinstance(state := state_of(stored), ApiError):
            raise state
        return state
    raise no_such_experiment(id)


def read_experiment(session: Session, id: str) -> ExperimentJson:
    return describe(session, find_state(session, id), session.now())


def list_experiments(
    session: Session, text: str, pinned: bool | None, after: int | None, limit: int
) -> PageJson:
    """Those that cannot be read are left out, and named in the log."""
    serials = [serial for serial, _ in catalog.search(session, text, pinned, after, limit + 1)]
    loaded = statements.load_experiments(session, serials[:limit], ARMS_PER_PAGE)
    states = [state for state in map(state_of, loaded) if isinstance(state, State)]
    outlooks = dict(_outlooks(session, states, session.now()))
    page: list[bytes] = []
    size, last = 0, loaded[-1].row.serial if loaded else None
    for state in states:
        try:
            page.append(_as_json(session, state, outlooks[state]))
        except (TypeError, ValueError) as error:
            unreadable(state.row.id, error)
            continue
        if (size := size + len(page[-1])) >= BYTES_PER_PAGE:
            last = state.row.serial
            break
    cursor = str(last) if serials and last != serials[-1] else None
    return PageJson(b'{"experiments":[%b],"next":%b}' % (b",".join(page), to_json(cursor)))


def list_revisions(session: Session, id: str, after: int | None, limit: int) -> RevisionPage:
    rows = revisions.newest(session, find_state(session, id).row.serial, after, limit + 1)
    page = [
        Revision(as_datetime(at), by, first, from_json(change)) for _, at, by, first, change in rows[:limit]
    ]
    return RevisionPage(page, str(rows[limit - 1][0]) if len(rows) > limit else None)


def describe(session: Session, state: State, now: int) -> ExperimentJson:
    [(_, outlook)] = _outlooks(session, [state], now)
    return _as_json(session, state, outlook)


def _weighed(session: Session, states: list[State], now: int) -> Iterator[tuple[list[State], Evidence]]:
    """Groups of experiments, with a row of evidence for each. With a model, it is an average visitor's."""
    plain = []
    for state in states:
        if personal := personal_of(session, state):
            yield [state], personal.predictor.evidence([None], evidence_on([state], now))
        else:
            plain.append(state)
    for alike in by_kind(plain):
        yield alike, evidence_on(alike, now)


def _outlooks(session: Session, states: list[State], now: int) -> Iterator[tuple[State, Outlook]]:
    for alike, evidence in _weighed(session, states, now):
        probabilities = chances(alike[0], evidence, alike[0].candidates)
        for state, estimates, row in zip(
            alike, evidence.estimate.tolist(), probabilities.tolist(), strict=True
        ):
            yield state, Outlook(estimates, dict(zip(state.candidates, row, strict=True)))


def _as_json(session: Session, state: State, outlook: Outlook) -> ExperimentJson:
    attached = {}
    if state.row.fitted is not None or state.has_payloads:
        attached = {
            arm: texts for arm, *texts in session.lookup(statements.ATTACHMENTS, [(state.row.serial,)])
        }
    start, *after_each = _EXPERIMENT.dump_json(_without_attachments(state, outlook)).split(_NO_ATTACHMENTS)
    pieces = [start]
    for arm, following in zip(state.arms, after_each, strict=True):
        payload, features = attached.pop(arm, (None, None))
        pieces += f',"payload":{payload or "null"},"features":{features or "null"}'.encode(), following
    return ExperimentJson(b"".join(pieces))


def _expected_reward(arms: list[Arm], default: float | None) -> float | None:
    tried = [arm for arm in arms if arm.n or (default is not None and arm.pending)]
    share = sum(arm.probability for arm in tried)
    return sum(arm.probability * arm.estimate for arm in tried) / share if share else None


def _without_attachments(state: State, outlook: Outlook) -> Experiment:
    assert state.row.id is not None
    arms = [
        Arm(
            name=arm.name,
            payload=None,
            active=arm.active,
            history=ArmHistory(**from_json(arm.history)) if arm.history else None,
            features=None,
            n=int(stats.n),
            q=stats.q,
            selections=int(stats.selections),
            pending=int(stats.pending),
            estimate=state.shown(outlook.estimates[state.columns[number]]),
            probability=outlook.probabilities.get(number, 0.0),
        )
        for number, arm in state.arms.items()
        for stats in [state.stats[number]]
    ]
    return _EXPERIMENT.validate_python(
        {
            "id": state.row.id,
            **state.definition.model_dump(),
            "arms": arms,
            "created_at": as_datetime(state.created_at),
            "ended_at": None if state.life.ended_at is None else as_datetime(state.life.ended_at),
            "expected_reward": _expected_reward(arms, state.rules.default),
        }
    )
