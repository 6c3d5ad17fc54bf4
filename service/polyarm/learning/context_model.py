"""The context model that an experiment is served with.

Each is parsed once, however often its state is loaded.
"""

import logging
import threading
from dataclasses import dataclass

from cachetools import LRUCache, cached
from pydantic_core import from_json

from polyarm.counting.state import ExperimentState
from polyarm.learning.evidence import evidence_on
from polyarm.outages import log_now_and_then
from polyarm.schemas.replies import ContextField, ContextFindings, Segment
from polyarm.stats.context.model import Model, Predictor
from polyarm.stats.context.table import Context
from polyarm.storage import models, statements
from polyarm.storage.session import Session

CACHED_COEFFICIENTS = 1_000_000
OVERHEAD_IN_COEFFICIENTS = 2_000  # the room that a model takes beside them


@dataclass(frozen=True, slots=True)
class ContextModel:
    predictor: Predictor
    average_estimates: list[float]  # each arm's estimate for an average visitor


def context_model_of(session: Session, state: ExperimentState) -> ContextModel | None:
    """None while neither context nor features help. The plain estimates then serve, and move at once."""
    return None if state.row.model_stamp is None else _load(session, state)


def features_of(session: Session, state: ExperimentState) -> dict[int, Context | None]:
    stored: dict[int, str] = dict(session.lookup(statements.FEATURES, [(state.row.serial,)]))
    return {arm: from_json(stored[arm]) if arm in stored else None for arm in state.arms}


def findings_of(session: Session, state: ExperimentState) -> ContextFindings | None:
    """What the report says about context. That is None for an experiment that has not been sent any."""
    if not state.row.uses_context:
        return None
    in_use = context_model_of(session, state)
    if in_use is None or not in_use.predictor.model.fields:
        return ContextFindings([], []) if models.has_contexts(session, state.row.serial) else None
    model = in_use.predictor.model
    fields = [ContextField(*field) for field in model.fields]
    segments = [
        Segment(when, share, state.arms[arm].name)
        for when, share, arm in model.segments
        if arm in state.active
    ]
    return ContextFindings(fields, segments)


def _cache_key(_: Session, state: ExperimentState) -> tuple[int | None, int, int]:
    """A predictor is for one list of arms, and adding or removing an arm changes one of these counts."""
    return state.row.model_stamp, state.next_arm, len(state.arms)


def _size(model: ContextModel | None) -> int:
    return OVERHEAD_IN_COEFFICIENTS + (model.predictor.coefficients.size if model else 0)


@cached(LRUCache(CACHED_COEFFICIENTS, getsizeof=_size), key=_cache_key, lock=threading.Lock())
def _load(session: Session, state: ExperimentState) -> ContextModel | None:
    text, features = models.load_model(session, state.row.serial), features_of(session, state)
    try:
        predictor = Model.from_json(text or "").for_arms(features)
        average = predictor.evidence([None], evidence_on([state], session.now()))
    except ValueError, LookupError, TypeError:
        log_now_and_then(logging.ERROR, f"The model of {state.row.id!r} cannot be read; serving without it")
        return None
    return ContextModel(predictor, average.estimate[0].tolist())
