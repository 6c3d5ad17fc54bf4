"""The statements that store an experiment's context model, and read what it is fitted on."""

from sqlalchemy import delete, insert, select

from polyarm.storage.session import Lookup, Session
from polyarm.storage.statements import OFFER_COLUMN
from polyarm.storage.tables import contexts, models

_OF_DECISION = "WHERE contexts.experiment = decisions.experiment AND contexts.number ="
# The number of the decision that holds this one's context. See `statements.load_contexts`.
_HOLDER = (
    "CASE WHEN position > 1 THEN coalesce((SELECT CAST(context AS bigint) FROM contexts "
    f"{_OF_DECISION} decisions.number AND substr(context, 1, 1) <> '{{'), decisions.number) "
    "ELSE decisions.number END"
)
_CANDIDATES = (
    f"SELECT number, token, probability, decided_at, arm, {OFFER_COLUMN}, {_HOLDER} AS holder, "
    f"coalesce((SELECT length(context) FROM contexts {_OF_DECISION} {_HOLDER}), 0) AS size, "
    "coalesce((SELECT visitor FROM visitor_keys WHERE visitor_keys.key = decisions.key), key) AS visitor, "
    "reward, nullif(credited_events, '{}') AS credit "
    "FROM decisions WHERE experiment = ? AND excluded_by IS NULL AND"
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


def load_findings(session: Session, serial: int) -> str | None:
    return session.execute(select(models.c.findings).where(models.c.experiment == serial)).scalar()


def save(session: Session, serial: int, model: str | None, sample: bytes, findings: str) -> None:
    """Replace the model of a locked experiment."""
    session.execute(delete(models).where(models.c.experiment == serial))
    session.execute(insert(models).values(experiment=serial, model=model, sample=sample, findings=findings))


def any_was_dropped(session: Session) -> bool:
    """Whether some experiment has not been fitted since a migration dropped its model."""
    return session.execute(select(models.c.experiment).where(models.c.findings.is_(None))).first() is not None


def has_contexts(session: Session, serial: int) -> bool:
    query = select(contexts.c.number).where(contexts.c.experiment == serial).limit(1)
    return session.execute(query).first() is not None
