"""The context model that an experiment is served with, and what the report says of it.

Each model is parsed once, however often its experiment's state is loaded.
"""

import logging
import threading
from collections.abc import Collection

from cachetools import RRCache, cached
from pydantic_core import from_json

from polyarm.counting.state import ExperimentState
from polyarm.outages import log_now_and_then
from polyarm.schemas.replies import ContextField, ContextFindings, KnownField, Segment, UnusedField
from polyarm.stats.context.columns import Context
from polyarm.stats.context.describing import Findings
from polyarm.stats.context.model import Model, Predictor
from polyarm.storage import models, statements
from polyarm.storage.session import Session

CACHED_BYTES = 32 * 1024 * 1024  # of models as they are stored; in memory they take about three times that
OVERHEAD_BYTES = 4 * 1024


def context_model_of(session: Session, state: ExperimentState) -> Predictor | None:
    """None while there is nothing to tell visitors or arms apart by. The plain estimates then serve."""
    return None if state.row.model_stamp is None else _load(session, state)[0]


def features_of(session: Session, state: ExperimentState, arms: Collection[int]) -> dict[int, Context]:
    """The `features` objects of those of these arms that have one."""
    stored = session.lookup(statements.FEATURES, [(state.row.serial, arm) for arm in arms])
    return {arm: from_json(features) for arm, features in stored}


def findings_of(session: Session, state: ExperimentState) -> ContextFindings | None:
    """What the report says about context. That is None for an experiment that has not been sent any."""
    if not state.row.uses_context:
        return None
    found = Findings.model_validate_json(models.load_findings(session, state.row.serial) or "{}")
    if not (found.fields or models.has_contexts(session, state.row.serial)):
        return None
    return ContextFindings(
        [ContextField(*field) for field in found.fields],
        [
            Segment(when, share, state.arms[arm].name)
            for when, share, arm in found.segments
            if arm in state.active
        ],
        [UnusedField(*field) for field in found.unused.items()],
        [KnownField(*field) for field in found.known],
    )


def _cache_key(_: Session, state: ExperimentState) -> tuple[int | None, int, int]:
    """A predictor is for one list of arms, and adding or removing an arm changes one of these counts."""
    return state.row.model_stamp, state.next_arm, len(state.arms)


# Evicting at random slows down gently when more models are in use than fit, even if they are used in a cycle.
@cached(RRCache(CACHED_BYTES, getsizeof=lambda loaded: loaded[1]), key=_cache_key, lock=threading.Lock())
def _load(session: Session, state: ExperimentState) -> tuple[Predictor | None, int]:
    """The predictor, and the room that it takes in the cache."""
    text = models.load_model(session, state.row.serial) or ""
    try:
        model = Model.model_validate_json(text)
        features = features_of(session, state, state.arms.keys() - model.arms)
        return model.for_arms(list(state.arms), features), OVERHEAD_BYTES + len(text)
    except ValueError, LookupError, TypeError:
        log_now_and_then(logging.ERROR, f"The model of {state.row.id!r} cannot be read; serving without it")
        return None, OVERHEAD_BYTES
