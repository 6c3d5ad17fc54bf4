"""The process that fits models. It reads an order on each line of its input, and answers on a line.

On a thread of the service, a fit would hold up requests. Here it can also crash or hang without harm.
"""

import os
import sys
import traceback
from functools import cache

from pydantic import BaseModel, ConfigDict

from polyarm.counting.state import State, state_of
from polyarm.errors import PolyarmError
from polyarm.learning.context_model import features_of
from polyarm.learning.sample import Bookmark, Sample
from polyarm.stats.arrays import ratio
from polyarm.stats.context.fitting import fit
from polyarm.stats.context.model import Model
from polyarm.storage import models, statements
from polyarm.storage.database import Database

NICENESS = 5
NEAR = 1.5


class Order(BaseModel):
    database_url: str
    serial: int
    now: int
    afresh: bool  # not from the last model, which may be why the fit has just failed


class Fit(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    model: str | None
    matters: bool
    sample: bytes
    decisions: int
    activity: int


class Answer(BaseModel):
    fit: Fit | None = None
    failure: str = ""


def fit_experiment(database: Database, order: Order) -> Fit:
    with database.reading() as session:
        [stored] = statements.load_experiments(session, [order.serial])
        if not isinstance(state := state_of(stored), State):
            raise state
        features = features_of(session, state)
        previous, packed = models.load_model(session, order.serial), models.load_sample(session, order.serial)
    sample, last = Sample(database, state, order.now), Bookmark.unpack(packed) if packed else None
    bookmark, rows = sample.catch_up(last), sample.rows()
    mean = ratio(float(rows.weight @ rows.reward), float(rows.weight.sum()))
    bookmark.scatter = float(rows.weight @ (rows.reward - mean) ** 2)
    # A file of rewards, a new cap or a mended typo can leave the last model's scales far off.
    is_near = last is not None and last.scatter / NEAR <= bookmark.scatter <= last.scatter * NEAR
    start = Model.from_json(previous) if previous and is_near and not order.afresh else None
    model = fit(rows, features, state.rules, state.active, start)
    return Fit(
        model=model.to_json() if model else None,
        matters=bool(model and model.matters),
        sample=bookmark.pack(),
        decisions=state.row.decisions,
        activity=state.row.activity,
    )


def main() -> None:
    """It ends with its input, and so with the service, however that ends."""
    os.nice(NICENESS)
    connect = cache(Database)
    for line in sys.stdin.buffer:
        order = Order.model_validate_json(line)
        try:
            answer = Answer(fit=fit_experiment(connect(order.database_url), order))
        except Exception as error:
            answer = Answer(failure=_describe(error))
        sys.stdout.buffer.write(answer.model_dump_json().encode() + b"\n")
        sys.stdout.buffer.flush()


def _describe(error: Exception) -> str:
    """Where it failed, and not a message that might quote a context."""
    if isinstance(error, PolyarmError | FloatingPointError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {place.name}, line {place.lineno} of {place.filename}"


if __name__ == "__main__":
    main()
