"""What kinds of payload an experiment's arms have."""

from collections.abc import Collection

from sqlalchemy import select

from polyarm.storage.session import Session
from polyarm.storage.tables import arms, experiments

_FLOAT = "^-?[0-9]+[.eE]"  # JSON text that is a number with a fraction or an exponent


def experiments_with_floats(session: Session, ids: Collection[str]) -> set[str]:
    """Those of these experiments in which some arm's payload is a float, whether or not it is active."""
    floats = select(arms).where(
        arms.c.experiment == experiments.c.serial, arms.c.payload.regexp_match(_FLOAT)
    )
    query = select(experiments.c.id).where(experiments.c.id.in_(ids), floats.exists())
    return set(session.execute(query).scalars())
