"""The process that fits models. It reads a request from each line of its input, and replies with a line.

On a thread of the service, a fit would hold up requests. Here it can also crash or hang without harm.
"""

import os
import sys
import traceback

import numpy as np
from pydantic import BaseModel, ConfigDict

from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState, history_of, state_of
from polyarm.errors import PolyarmError
from polyarm.learning.context_model import features_of
from polyarm.learning.evidence import evidence_on
from polyarm.learning.sample import Bookmark, Sample
from polyarm.stats.context.columns import Context
from polyarm.stats.context.fitting import Arm, fit
from polyarm.stats.context.model import Tally
from polyarm.storage import models, statements
from polyarm.storage.database import Database

NICENESS = 5
DATABASE_VARIABLE = "POLYARM_DATABASE_URL"


class FitRequest(BaseModel):
    serial: int
    now: int


class StoredFit(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    model: str | None  # None if the plain estimates should serve
    findings: str
    sample: bytes
    decisions: int


class FitReply(BaseModel):
    fit: StoredFit | None = None
    failure: str = ""


def fit_experiment(database: Database, request: FitRequest) -> StoredFit:
    with database.reading() as session:
        [stored] = statements.load_experiments(session, [request.serial])
        if not isinstance(state := state_of(stored), ExperimentState):
            raise state
        features = features_of(session, state, state.arms)
        packed = models.load_sample(session, request.serial)
    sample = Sample(database, state, request.now)
    bookmark = sample.catch_up(Bookmark.unpack(packed) if packed else None)
    arms = {number: _arm(state, number, features.get(number), request.now) for number in state.arms}
    fitted = fit(sample.rows(), arms, state.rules, bookmark.since)
    bookmark.since = fitted.since
    if fitted.model and not state.rules.step_size:  # a step size keeps no total of the rewards
        tally = Tally.of(evidence_on([state], request.now))
        fitted.model.tallies = dict(zip(state.arms, np.transpose(tally).tolist(), strict=True))
    return StoredFit(
        model=fitted.model and fitted.model.model_dump_json(),
        findings=fitted.findings.model_dump_json(),
        sample=bookmark.pack(),
        decisions=state.row.decisions,
    )


def _arm(state: ExperimentState, number: int, features: Context | None, now: int) -> Arm:
    """An arm's history fades as its rewards do, and says nothing of an arm that has since changed."""
    arm, history = state.arms[number], history_of(state.arms[number])
    weight = history.n * state.rules.decay(max(now - arm.added_at, 0) / SECOND)
    return Arm(features, arm.active, 0 if arm.change else weight, min(history.q, state.rules.cap))


def main() -> None:
    """The process ends with its input, and so with the service, however that ends."""
    os.nice(NICENESS)
    database = Database(os.environ[DATABASE_VARIABLE])
    for line in sys.stdin.buffer:
        request = FitRequest.model_validate_json(line)
        try:
            reply = FitReply(fit=fit_experiment(database, request))
        except Exception as error:
            reply = FitReply(failure=_describe(error))
        sys.stdout.buffer.write(reply.model_dump_json().encode() + b"\n")
        sys.stdout.buffer.flush()


def _describe(error: Exception) -> str:
    """Say where the fit failed. The error's own message might quote a context."""
    if isinstance(error, PolyarmError | FloatingPointError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {place.name}, line {place.lineno} of {place.filename}"


if __name__ == "__main__":
    main()
