"""The statements that create, edit, list and remove experiments."""

from collections.abc import Collection
from dataclasses import asdict
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, delete, func, insert, select, true, update
from sqlalchemy.dialects import postgresql, sqlite

from polyarm.schemas.replies import ListState
from polyarm.scope import Scope
from polyarm.storage import sums
from polyarm.storage.rows import ArmRow, ExperimentRow, Retention
from polyarm.storage.searching import pattern_for
from polyarm.storage.session import Session, Upsert
from polyarm.storage.tables import arms, contexts, decisions, definitions, experiments, jobs

_NEW_ARMS = Upsert(arms)
_EXISTS = experiments.c.id.is_not(None)
_IN_STATE: dict[ListState, ColumnElement[bool]] = {
    "running": ~definitions.c.pinned,
    "pinned": definitions.c.pinned,
    "needs_attention": definitions.c.needs_attention,
}


class Filter(NamedTuple):
    """Which experiments a list or a total is of."""

    text: str  # a part of the id or the description
    state: ListState | None
    scope: Scope | None


class NewArmRow(NamedTuple):
    arm: ArmRow
    payload: str | None
    features: str | None


class TrafficTotals(NamedTuple):
    id: str
    decisions: int
    rewarded: int
    pinned: bool


def insert_experiment(
    session: Session, id: str | None, created_at: int, **definition: Any
) -> ExperimentRow | None:
    """Returns None if the id is taken."""
    values = asdict(ExperimentRow(0, id, last_event_at=created_at))
    del values["serial"]
    dialect = sqlite if session.connection.dialect.name == "sqlite" else postgresql
    statement = dialect.insert(experiments).on_conflict_do_nothing().returning(*experiments.c)
    if not (row := session.execute(statement, [values]).one_or_none()):
        return None
    definition |= asdict(Retention()) | {"experiment": row.serial, "created_at": created_at}
    session.execute(insert(definitions), [definition])
    return ExperimentRow(**row._asdict())


def update_definition(session: Session, serial: int, **values: Any) -> None:
    session.execute(update(definitions).where(definitions.c.experiment == serial).values(values))


def insert_arms(session: Session, serial: int, new: dict[int, NewArmRow]) -> None:
    in_column_order = itemgetter(*arms.c.keys())
    rows = [
        in_column_order(
            asdict(arm) | {"experiment": serial, "arm": number, "payload": payload, "features": features}
        )
        for number, (arm, payload, features) in new.items()
    ]
    session.upsert({_NEW_ARMS: rows})


def update_arm(session: Session, serial: int, arm: int, **values: Any) -> None:
    session.execute(update(arms).where(arms.c.experiment == serial, arms.c.arm == arm).values(values))


def with_float_payloads(session: Session, serials: Collection[int]) -> set[int]:
    """Those of these experiments in which some arm's payload is a number with a fraction or an exponent."""
    is_float = arms.c.payload.regexp_match("^-?[0-9]+[.eE]")
    query = select(arms.c.experiment).where(arms.c.experiment.in_(serials), is_float).distinct()
    return set(session.execute(query).scalars())


def in_scope(scope: Scope | None) -> ColumnElement[bool]:
    """The condition that a row of `experiments` is in a scope. SQLite's LIKE would ignore case."""
    return true() if scope is None else experiments.c.id.regexp_match(scope.regex)


def search(
    session: Session, wanted: Filter, before: int | None = None, limit: int | None = None
) -> list[tuple[int, int]]:
    """The serials and versions of the experiments that pass a filter, newest first."""
    query = select(experiments.c.serial, experiments.c.version).join(definitions)
    query = query.where(_EXISTS, in_scope(wanted.scope))
    if wanted.text:
        query = query.where(definitions.c.search_text.regexp_match(pattern_for(wanted.text)))
    if wanted.state:
        query = query.where(_IN_STATE[wanted.state])
    if before is not None:
        query = query.where(experiments.c.serial < before)
    return list(map(tuple, session.execute(query.order_by(experiments.c.serial.desc()).limit(limit))))


def traffic(session: Session, scope: Scope | None) -> list[TrafficTotals]:
    query = select(*experiments.c["id", "decisions", "rewarded"], definitions.c.pinned).join(definitions)
    return list(map(TrafficTotals._make, session.execute(query.where(_EXISTS, in_scope(scope)))))


def ahead_of(session: Session, moment: int) -> list[int]:
    """The serials of the experiments that were created before this moment, and have an event after it."""
    # A clock that is behind even the creation has more likely been reset than set right.
    query = select(experiments.c.serial).join(definitions).where(_EXISTS)
    query = query.where(definitions.c.created_at <= moment, experiments.c.last_event_at > moment)
    return list(session.execute(query).scalars())


def rebuilds(session: Session) -> list[str]:
    """The progress of each rebuild that is under way, as JSON."""
    query = select(experiments.c.rebuild).where(_EXISTS, experiments.c.rebuild.is_not(None))
    return list(session.execute(query).scalars())


def mark_deleted(session: Session, serial: int) -> None:
    """Free the experiment's id. Its rows stay until they are purged."""
    session.execute(update(experiments).where(experiments.c.serial == serial).values(id=None))


def deleted(session: Session) -> list[int]:
    """The serials of the experiments that wait to be purged."""
    return list(session.execute(select(experiments.c.serial).where(~_EXISTS)).scalars())


def lock_if_free(session: Session, serial: int) -> bool:
    query = select(experiments.c.serial).where(experiments.c.serial == serial)
    return session.execute(query.with_for_update(skip_locked=True)).first() is not None


def erase_decisions(session: Session, serial: int, after: int, through: int) -> None:
    for table in decisions, contexts:
        session.execute(
            delete(table).where(table.c.experiment == serial, table.c.number.between(after + 1, through))
        )


def purge(session: Session, serial: int, chunk: int) -> bool:
    """Remove up to `chunk` rows of a locked experiment's log or sums, and say whether it has now gone."""
    newest = session.execute(
        select(func.max(decisions.c.number)).where(decisions.c.experiment == serial)
    ).scalar()
    if newest is not None:
        erase_decisions(session, serial, newest - chunk, newest)
    if newest is not None and newest > chunk:
        return False
    if not sums.drop_generations(session, serial, sums.CHECKPOINT, sums.LAST_GENERATION, chunk):
        return False
    session.execute(delete(jobs).where(jobs.c.experiment == serial))
    session.execute(delete(experiments).where(experiments.c.serial == serial))  # the other tables follow
    return True
