"""The statements that store an experiment's context model, and read what it is fitted on."""

from sqlalchemy import delete, insert, select

from polyarm.storage.session import Lookup, Session
from polyarm.storage.statements import OFFER_COLUMN
from polyarm.storage.tables import contexts, models

_CANDIDATES = (
    f"SELECT number, token, probability, decided_at, arm, {OFFER_COLUMN}, reward, credited_events, "
    "coalesce((SELECT length(context) FROM contexts "
    "WHERE contexts.experiment = decisions.experiment AND contexts.number = decisions.number), 0) AS size "
    "FROM decisions WHERE experiment = ? AND"
)
# The last three values are the default reward, and two cut-offs for token times probability: one for
# decisions that have the default, and one for the others. See stats/context/sampling.py.
_IS_DEFAULT = "credited_events IS NULL AND coalesce(reward = ?, reward IS NULL)"
_WITHIN_BOUNDS = f"token * probability <= CASE WHEN {_IS_DEFAULT} THEN ? ELSE ? END"
_SPAN = ("bigint", "bigint", "bigint", "float8", "float8", "float8")

SAMPLED = Lookup(f"{_CANDIDATES} number = ?", ("bigint", "bigint"))
NEW = Lookup(f"{_CANDIDATES} number > ? AND number <= ? AND {_WITHIN_BOUNDS}", _SPAN)
CHANGED = Lookup(f"{_CANDIDATES} feed_position > ? AND feed_position <= ? AND {_WITHIN_BOUNDS}", _SPAN)


def load_model(session: Session, serial: int) -> str | None:
    return session.execute(select(models.c.model).where(models.c.experiment == serial)).scalar()


def load_sample(session: Session, serial: int) -> bytes | None:
    return session.execute(select(models.c.sample).where(models.c.experiment == serial)).scalar()


def save(session: Session, serial: int, model: str | None, sample: bytes) -> None:
    """Replace the model of a locked experiment."""
    session.execute(delete(models).where(models.c.experiment == serial))
    session.execute(insert(models).values(experiment=serial, model=model, sample=sample))


def has_contexts(session: Session, serial: int) -> bool:
    query = select(contexts.c.number).where(contexts.c.experiment == serial).limit(1)
    return session.execute(query).first() is not None
