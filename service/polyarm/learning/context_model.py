"""The context model that an experiment is served with. Each is read once, however often its state is."""

import logging
import threading
from dataclasses import dataclass

from cachetools import LRUCache, cached
from pydantic_core import from_json

from polyarm.counting.state import State
from polyarm.learning.evidence import evidence_on
from polyarm.outages import log_now_and_then
from polyarm.schemas.replies import ContextField, ContextFindings, Segment
from polyarm.stats.context.model import Model, Predictor
from polyarm.stats.context.table import Context
from polyarm.storage import models, statements
from polyarm.storage.session import Session

CACHED_COEFFICIENTS = 1_000_000


@dataclass(frozen=True, slots=True)
class Personal:
    predictor: Predictor
    averages: list[float]  # each arm's estimate for an average visitor


def personal_of(session: Session, state: State) -> Personal | None:
    """None while neither context nor features help. The plain estimates then serve, and move at once."""
    return _load(session, state) if state.row.fitted else None


def features_of(session: Session, state: State) -> dict[int, Context | None]:
    stored: dict[int, str] = dict(session.lookup(statements.FEATURES, [(state.row.serial,)]))
    return {arm: from_json(stored[arm]) if arm in stored else None for arm in state.arms}


def findings_of(session: Session, state: State) -> ContextFindings | None:
    if state.row.fitted is None:
        return None
    personal = personal_of(session, state)
    if not (personal and (model := personal.predictor.model).fields):
        return ContextFindings([], []) if models.has_contexts(session, state.row.serial) else None
    return ContextFindings(
        [ContextField(*field) for field in model.fields],
        [
            Segment(when, share, state.arms[arm].name)
            for when, share, arm in model.segments
            if arm in state.active
        ],
    )


@cached(
    LRUCache(
        CACHED_COEFFICIENTS,
        getsizeof=lambda found: 2_000 + (found.predictor.coefficients.size if found else 0),
    ),
    key=lambda _, state: (state.row.fitted, state.next_arm, len(state.arms)),  # the last two tell the arms
    lock=threading.Lock(),
)
def _load(session: Session, state: State) -> Personal | None:
    text, features = models.load_model(session, state.row.serial), features_of(session, state)
    try:
        predictor = Model.from_json(text or "").for_arms(features)
        average = predictor.evidence([None], evidence_on([state], session.now()))
    except (ValueError, LookupError, TypeError):
        log_now_and_then(logging.ERROR, f"The model of {state.row.id!r} cannot be read; serving without it")
        return None
    return Personal(predictor, average.estimate[0].tolist())
