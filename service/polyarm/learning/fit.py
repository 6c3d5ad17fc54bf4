"""Fitting one experiment's context model. It runs in one of the processes of `fitters`."""

from typing import NamedTuple

import numpy as np

from polyarm.counting.state import ExperimentState, state_of
from polyarm.learning.context_model import features_of
from polyarm.learning.evidence import evidence_on, history_left
from polyarm.learning.sample import Bookmark, Sample
from polyarm.stats.context.fitting import Arm, fit
from polyarm.stats.context.model import Tally
from polyarm.storage import models, statements
from polyarm.storage.database import Database


class StoredFit(NamedTuple):
    model: str | None  # None if the plain estimates should serve
    findings: str
    sample: bytes
    decisions: int


def fit_experiment(database: Database, serial: int, now: int) -> StoredFit:
    with database.reading() as session:
        [stored] = statements.load_experiments(session, [serial])
        if not isinstance(state := state_of(stored), ExperimentState):
            raise state
        features = features_of(session, state, state.arms)
        packed = models.load_sample(session, serial)
    sample = Sample(database, state, now)
    bookmark = sample.catch_up(Bookmark.unpack(packed) if packed else None)
    arms = {
        number: Arm(features.get(number), arm.active, *history_left(state, number, now))
        for number, arm in state.arms.items()
    }
    fitted = fit(sample.rows(), arms, state.rules, bookmark.since)
    bookmark.since = fitted.since
    if fitted.model and not state.rules.step_size:  # a step size keeps no total of the rewards
        tally = Tally.of(evidence_on([state], now))
        fitted.model.tallies = dict(zip(state.arms, np.transpose(tally).tolist(), strict=True))
    return StoredFit(
        model=fitted.model.model_dump_json() if fitted.model else None,
        findings=fitted.findings.model_dump_json(),
        sample=bookmark.pack(),
        decisions=state.row.decisions,
    )
