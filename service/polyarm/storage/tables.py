"""The schema. Keys start with the experiment, and times are microseconds since the Unix epoch."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)

# The migration that leads to these tables. Revisions are numbered, so that a newer one can be told as such.
REVISION = "0002"
# Its own table, so that Polyarm can share a database with an application that also uses Alembic.
VERSION_TABLE = "polyarm_version"

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
    }
)


def _required(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names.split()]


def _owner() -> Column[int]:
    return Column(
        "experiment", BigInteger, ForeignKey("experiments.serial", ondelete="CASCADE"), primary_key=True
    )


# The narrow row that every write locks. Its columns are explained in rows.ExperimentRow.
experiments = Table(
    "experiments",
    metadata,
    Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text, unique=True),
    *_required(BigInteger, "version decisions last_event_at period period_end closed_through"),
    Column("closes_at", BigInteger),
    Column("rewards", BigInteger, nullable=False),
    Column("total_delay", Double, nullable=False),
    *_required(BigInteger, "changes analyse_after edition"),
    Column("period_choices", Text, nullable=False),
    Column("analyse_at", BigInteger),
    Column("recount", Text),
    sqlite_autoincrement=True,
)

# JSON is kept as text, since JSON columns reorder keys and change numbers.
definitions = Table(
    "definitions",
    metadata,
    _owner(),
    Column("created_at", BigInteger, nullable=False),
    Column("definition", Text, nullable=False),
    Column("analysis", Text),
    Column("leased_until", BigInteger),  # while a replica works on the next analysis
)

arms = Table(
    "arms",
    metadata,
    _owner(),
    Column("arm", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("active", Boolean, nullable=False),
    Column("history", Text),
    Column("payload", Text),
    Column("added_at", BigInteger, nullable=False),
)

# A removed arm has no row here. It keeps its row above, which names it in the log.
arm_stats = Table(
    "arm_stats",
    metadata,
    _owner(),
    Column("edition", BigInteger, primary_key=True),
    Column("arm", Integer, primary_key=True),
    Column("n", BigInteger, nullable=False),
    Column("q", Double, nullable=False),
    *_required(BigInteger, "selections pending"),
    *_required(Double, "weight mean spread waiting not_due as_of delay"),
    Column("offered", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The two large tables have no foreign key: it would cost a look-up for each row, and they are purged in
# chunks before their experiment goes. On SQLite, decisions keep their rowid: rows then lie in the order of
# arrival, and a batch over many experiments changes few pages.
decisions = Table(
    "decisions",
    metadata,
    Column("experiment", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    *_required(BigInteger, "token decided_at period"),
    Column("arm", Integer, nullable=False),
    Column("probability", Double),
    Column("eligible", Text),
    Column("key", Text),
    Column("given_at", BigInteger),
    Column("outcome", Text, nullable=False),
    Column("reward", Double),
    Column("rewarded_at", BigInteger),
    Column("choices", BigInteger),
    Column("events", Text),
    Column("credits_to", Text),
    Column("credit", Text),
)


def _partial_index(name: str, columns: str, condition: str) -> Index:
    where = text(condition)
    return Index(name, *decisions.c[tuple(columns.split())], sqlite_where=where, postgresql_where=where)


_partial_index("ix_decisions_key", "experiment key", "key IS NOT NULL")
_partial_index("ix_decisions_pending", "experiment arm number", "outcome = 'pending'")

period_sums = Table(
    "period_sums",
    metadata,
    Column("experiment", BigInteger, primary_key=True),
    Column("period", BigInteger, primary_key=True),
    Column("edition", BigInteger, primary_key=True),
    Column("choices", BigInteger, primary_key=True),
    Column("arm", Integer, primary_key=True),
    *_required(BigInteger, "selections pending n"),
    Column("total", Double, nullable=False),
    Column("credits", BigInteger, nullable=False),
    *_required(Double, "credit_total weights squared_weights weighted_total weighted_squares"),
    sqlite_with_rowid=False,
)

# Aliases hold in every experiment. A visitor goes by one of its keys.
visitor_keys = Table(
    "visitor_keys",
    metadata,
    Column("key", Text, primary_key=True),
    Column("visitor", Text, nullable=False),
    Index("ix_visitor_keys_visitor", "visitor"),
    sqlite_with_rowid=False,
)
