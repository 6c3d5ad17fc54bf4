"""The process that fits models. It reads a request from each line of its input, and replies with a line.

On a thread of the service, a fit would hold up requests. Here it can also crash or hang without harm.
"""

import os
import sys
import traceback

from pydantic import BaseModel, ConfigDict

from polyarm.counting.state import ExperimentState, state_of
from polyarm.errors import PolyarmError
from polyarm.learning.context_model import features_of
from polyarm.learning.sample import Bookmark, Sample
from polyarm.stats.arrays import ratio
from polyarm.stats.context.fitting import fit
from polyarm.stats.context.model import Model
from polyarm.storage import models, statements
from polyarm.storage.database import Database

NICENESS = 5
DATABASE_VARIABLE = "POLYARM_DATABASE_URL"
# A file of rewards, a new cap or a mended typo can leave the last model far off. So a fit starts from that
# model only while the spread of the rewards has changed by less than this factor.
WARM_START_FACTOR = 1.5


class FitRequest(BaseModel):
    serial: int
    now: int
    cold_start: bool  # do not start from the last model, which may be why a fit has just failed


class Fit(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    model: str | None
    serves: bool  # whether the model should be used in place of the plain estimates
    sample: bytes
    decisions: int


class FitReply(BaseModel):
    fit: Fit | None = None
    failure: str = ""


def fit_experiment(database: Database, request: FitRequest) -> Fit:
    with database.reading() as session:
        [stored] = statements.load_experiments(session, [request.serial])
        if not isinstance(state := state_of(stored), ExperimentState):
            raise state
        features = features_of(session, state)
        previous, packed = (
            models.load_model(session, request.serial),
            models.load_sample(session, request.serial),
        )
    sample, last = Sample(database, state, request.now), Bookmark.unpack(packed) if packed else None
    bookmark, rows = sample.catch_up(last), sample.rows()
    mean = ratio(float(rows.weight @ rows.reward), float(rows.weight.sum()))
    bookmark.spread = float(rows.weight @ (rows.reward - mean) ** 2)
    is_near = last and last.spread / WARM_START_FACTOR <= bookmark.spread <= last.spread * WARM_START_FACTOR
    start = Model.from_json(previous) if previous and is_near and not request.cold_start else None
    model = fit(rows, features, state.rules, state.active, start)
    return Fit(
        model=model.to_json() if model else None,
        serves=bool(model and model.matters),
        sample=bookmark.pack(),
        decisions=state.row.decisions,
    )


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
