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
    LargeBinary,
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
    Column("divergence", Double, nullable=False),
    Column("feed", BigInteger),
    Column("fitted", BigInteger),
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
    # Copies from the definition, for lists: the id and description in lower case, and the pin.
    Column("searched", Text, nullable=False),
    Column("pinned", Boolean, nullable=False),
    # These are explained in rows.Life.
    Column("ended_at", BigInteger),
    *_required(BigInteger, "trimmed erased erased_change"),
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
    Column("features", Text),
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

# The large tables have no foreign key: it would cost a look-up for each row, and they are purged in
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
    Column("position", Integer),
    Column("change", BigInteger),
)

# Apart from the decisions, so that a reward neither reads nor rewrites one.
contexts = Table(
    "contexts",
    metadata,
    Column("experiment", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("context", Text, nullable=False),
)


def _partial_index(name: str, columns: str, condition: str) -> Index:
    where = text(condition)
    return Index(name, *decisions.c[tuple(columns.split())], sqlite_where=where, postgresql_where=where)


_partial_index("ix_decisions_key", "experiment key", "key IS NOT NULL")
_partial_index("ix_decisions_pending", "experiment arm number", "outcome = 'pending'")
_partial_index("ix_decisions_change", "experiment change", "change IS NOT NULL")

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
    *_required(Double, "tilts tilted_total squared_tilts squared_tilted_total squared_tilted_squares"),
    sqlite_with_rowid=False,
)

revisions = Table(
    "revisions",
    metadata,
    _owner(),
    Column("number", BigInteger, primary_key=True),
    *_required(BigInteger, "made_at from_decision"),
    *_required(Text, "author change"),
)

# The context model, and the sample of the log that it was fitted on.
models = Table(
    "models",
    metadata,
    _owner(),
    Column("model", Text),
    Column("sample", LargeBinary, nullable=False),
)

# When a job is next due for an experiment. Its columns are explained in alarms.Alarm.
alarms = Table(
    "alarms",
    metadata,
    _owner(),
    Column("job", Text, primary_key=True),
    *(Column(name, BigInteger) for name in ("due_at", "decisions", "if_active_at", "activity")),
    Column("note", Text),
    Column("leased_until", BigInteger),
)

# While an export runs, the decisions after `position` are not erased.
holds = Table(
    "holds",
    metadata,
    _owner(),
    Column("token", BigInteger, primary_key=True),
    *_required(BigInteger, "position held_until"),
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
