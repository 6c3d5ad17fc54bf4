"""The statements that create, edit, list and remove experiments."""

from dataclasses import asdict, astuple
from operator import itemgetter
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from polyarm.storage.rows import ArmRow, DecisionRow, ExperimentRow, Life
from polyarm.storage.session import Session, Upsert
from polyarm.storage.tables import arms, contexts, decisions, definitions, experiments, period_sums

_NEW_ARMS = Upsert(arms, replace=["name"])
_ERASED_KEYS = Upsert(decisions, replace=["key", "given_at", "change"])
_DELETED = select(experiments.c.serial).where(experiments.c.id.is_(None)).limit(1)


def insert_experiment(
    session: Session, id: str | None, created_at: int, **definition: Any
) -> ExperimentRow | None:
    """None if the id is taken."""
    values = asdict(ExperimentRow(0, id, last_event_at=created_at))
    del values["serial"]
    dialect = sqlite if session.connection.dialect.name == "sqlite" else postgresql
    statement = dialect.insert(experiments).on_conflict_do_nothing().returning(*experiments.c)
    if not (row := session.execute(statement, [values]).one_or_none()):
        return None
    definition |= asdict(Life()) | {"experiment": row.serial, "created_at": created_at}
    session.execute(insert(definitions), [definition])
    return ExperimentRow(**row._asdict())


def update_definition(session: Session, serial: int, **values: Any) -> None:
    session.execute(update(definitions).where(definitions.c.experiment == serial).values(values))


def insert_arms(
    session: Session, serial: int, first: int, new: list[tuple[ArmRow, str | None, str | None]]
) -> None:
    """Add arms, each with its payload and features, numbered from `first`."""
    in_column_order = itemgetter(*arms.c.keys())
    rows = [
        in_column_order(
            asdict(arm) | {"experiment": serial, "arm": number, "payload": payload, "features": features}
        )
        for number, (arm, payload, features) in enumerate(new, first)
    ]
    session.upsert({_NEW_ARMS: rows})


def update_arm(session: Session, serial: int, arm: int, **values: Any) -> None:
    session.execute(update(arms).where(arms.c.experiment == serial, arms.c.arm == arm).values(values))


def search(
    session: Session, text: str, pinned: bool | None, before: int | None, limit: int | None
) -> list[tuple[int, int]]:
    """The serials and versions of the experiments whose id or description contains `text`, newest first."""
    query = (
        select(experiments.c.serial, experiments.c.version)
        .join(definitions)
        .where(experiments.c.id.is_not(None))
    )
    query = query.where(definitions.c.searched.contains(text.casefold(), autoescape=True))
    if pinned is not None:
        query = query.where(definitions.c.pinned == pinned)
    if before is not None:
        query = query.where(experiments.c.serial < before)
    return list(map(tuple, session.execute(query.order_by(experiments.c.serial.desc()).limit(limit))))


def traffic(session: Session) -> list[tuple[str, int, int, bool]]:
    """Each experiment's id, how many decisions it has made and had rewarded, and whether it is pinned."""
    query = select(*experiments.c["id", "decisions", "rewards"], definitions.c.pinned).join(definitions)
    return list(map(tuple, session.execute(query.where(experiments.c.id.is_not(None)))))


def with_windows_due(session: Session, now: int) -> list[str]:
    query = select(experiments.c.id).where(experiments.c.closes_at <= now, experiments.c.id.is_not(None))
    return list(session.execute(query).scalars())


def ahead_of(session: Session, moment: int) -> list[str]:
    """Ids of the experiments that were created before this moment, and have an event after it."""
    # A clock that is behind even the creation has more likely been reset than set right.
    query = select(experiments.c.id).join(definitions).where(experiments.c.id.is_not(None))
    query = query.where(definitions.c.created_at <= moment, experiments.c.last_event_at > moment)
    return list(session.execute(query).scalars())


def with_keys(session: Session, keys: set[str]) -> dict[str, int]:
    """Ids of the experiments whose log holds any of the keys, each with how many decisions do."""
    # A count needs only the key's index, so both planners use it, once for each experiment.
    logged = select(func.count()).where(
        decisions.c.experiment == experiments.c.serial, decisions.c.key.in_(keys)
    )
    count = logged.scalar_subquery()
    query = select(experiments.c.id, count).where(experiments.c.id.is_not(None), count > 0)
    return dict(map(tuple, session.execute(query)))


def being_recounted(session: Session) -> list[str]:
    """The shortest logs first."""
    query = select(experiments.c.id).where(experiments.c.id.is_not(None), experiments.c.recount.is_not(None))
    return list(session.execute(query.order_by(experiments.c.decisions)).scalars())


def with_analysis_due(session: Session, now: int) -> list[tuple[str, int]]:
    """The ids and serials of those that no replica is analysing, longest due first."""
    query = select(experiments.c.id, experiments.c.serial).join(definitions).where(_not_leased(now))
    query = query.where(experiments.c.id.is_not(None), experiments.c.analyse_at <= now)
    return list(map(tuple, session.execute(query.order_by(experiments.c.analyse_at))))


def lease(session: Session, serial: int, now: int, until: int) -> bool:
    """Claim an experiment's next analysis, unless another replica has."""
    free = select(definitions.c.experiment).where(definitions.c.experiment == serial, _not_leased(now))
    if session.execute(free.with_for_update(skip_locked=True)).first() is None:
        return False
    update_definition(session, serial, leased_until=until)
    return True


def _not_leased(now: int) -> ColumnElement[bool]:
    return func.coalesce(definitions.c.leased_until, 0) <= now


def erase_visitor(session: Session, serial: int, rows: list[DecisionRow]) -> None:
    """Take the keys and contexts off these decisions of a locked experiment."""
    if (feed := extend_feed(session, serial, len(rows))) is not None:
        for change, row in enumerate(rows, feed - len(rows) + 1):
            row.change = change
    for row in rows:
        row.key = row.given_at = None
    session.upsert({_ERASED_KEYS: [astuple(row) for row in rows]})
    erasure = delete(contexts).where(
        contexts.c.experiment == serial, contexts.c.number == bindparam("erased")
    )
    session.execute(erasure, [{"erased": row.number} for row in rows])


def extend_feed(session: Session, serial: int, changes: int) -> int | None:
    """Make room in an experiment's feed, if it has one, without loading it. Returns the last place."""
    values = {"feed": experiments.c.feed + changes, "version": experiments.c.version + 1}
    change = update(experiments).where(experiments.c.serial == serial).values(values)
    return session.execute(change.returning(experiments.c.feed)).scalar()


def mark_deleted(session: Session, serial: int) -> None:
    session.execute(update(experiments).where(experiments.c.serial == serial).values(id=None))


def any_deleted(session: Session) -> int | None:
    return session.execute(_DELETED).scalar()


def lock_any_deleted(session: Session) -> int | None:
    """One that nobody else has locked."""
    return session.execute(_DELETED.with_for_update(skip_locked=True)).scalar()


def erase_decisions(session: Session, serial: int, after: int, through: int) -> None:
    for table in decisions, contexts:
        session.execute(
            delete(table).where(table.c.experiment == serial, table.c.number.between(after + 1, through))
        )


def purge(session: Session, serial: int, chunk: int) -> None:
    """Remove a locked experiment's newest `chunk` decisions, and with the last of them all the rest."""
    this = experiments.c.serial == serial
    shrink = update(experiments).where(this).values(decisions=experiments.c.decisions - chunk)
    left = session.execute(shrink.returning(experiments.c.decisions)).scalar_one()
    logged = decisions.c.experiment == serial
    erase_decisions(session, serial, left, left + chunk)
    last_period = session.execute(
        select(decisions.c.period).where(logged, decisions.c.number == left)
    ).scalar()
    session.execute(
        delete(period_sums).where(
            period_sums.c.experiment == serial, period_sums.c.period > (last_period or -1)
        )
    )
    if (
        left
        <= session.execute(
            select(definitions.c.erased).where(definitions.c.experiment == serial)
        ).scalar_one()
    ):
        session.execute(delete(period_sums).where(period_sums.c.experiment == serial))
        session.execute(delete(experiments).where(this))
