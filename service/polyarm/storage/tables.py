"""The schema. Keys start with the experiment, and times are microseconds since the Unix epoch.

Most columns are explained by the class that holds a row of their table, which the comments here name.
"""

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
    false,
    text,
)

# The migration that leads to these tables. Revisions are numbered, so that a newer one can be told as such.
REVISION = "0005"
# Alembic's table has a name of our own, so that the database can be shared with an application that uses it.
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


def _optional(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names.split()]


def _key(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True) for name in names.split()]


def _owner() -> Column[int]:
    return Column(
        "experiment", BigInteger, ForeignKey("experiments.serial", ondelete="CASCADE"), primary_key=True
    )


# rows.ExperimentRow
experiments = Table(
    "experiments",
    metadata,
    Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text, unique=True),
    *_required(BigInteger, "version decisions rewarded updates last_event_at closed_through"),
    *_required(BigInteger, "period period_full_at"),
    *_required(Text, "period_offers"),
    *_required(BigInteger, "last_decided_at usual_gap alarm_at decisions_at_alarm"),
    *_required(BigInteger, "updates_at_shift analyse_after generation"),
    *_optional(Text, "rebuild"),
    *_optional(BigInteger, "feed"),
    *_required(Boolean, "uses_context"),
    *_optional(BigInteger, "model_stamp"),
    Column("late_rewards", BigInteger, nullable=False, server_default="0"),
    *_optional(Text, "excluded"),
    Column("ranked", Boolean, nullable=False, server_default=false()),
    sqlite_autoincrement=True,
)

# What seldom changes about an experiment. JSON is kept as text, as JSON columns reorder keys and alter
# numbers.
definitions = Table(
    "definitions",
    metadata,
    _owner(),
    *_required(BigInteger, "created_at"),
    *_required(Text, "definition"),
    *_optional(Text, "analysis"),
    *_optional(BigInteger, "ended_at"),
    # Copies from the definition, for filtering lists: the id and description as in searching.py, and the pin.
    *_required(Text, "search_text"),
    *_required(Boolean, "pinned"),
    # rows.Retention
    *_required(BigInteger, "trimmed erased erased_feed_position"),
    # Lists of counting.metrics.Series and of counting.exclusions.Rule, and counting.state.Incidents.
    *_optional(Text, "series exclusions incidents"),
    # Also for filtering lists; see counting/status.py.
    Column("needs_attention", Boolean, nullable=False, server_default=false()),
)

# rows.ArmRow. A removed arm keeps its row, which names it in the log.
arms = Table(
    "arms",
    metadata,
    _owner(),
    *_key(Integer, "arm"),
    *_required(Text, "name"),
    *_required(Boolean, "active"),
    *_optional(Text, "history payload features change"),
    *_required(BigInteger, "added_at"),
    *_optional(Double, "max_share"),
    *_optional(Text, "stopped_by"),
    *_optional(BigInteger, "switched_at"),
)

# stats.arm_stats.ArmStats. A removed arm has no row here.
arm_stats = Table(
    "arm_stats",
    metadata,
    _owner(),
    *_key(BigInteger, "generation"),
    *_key(Integer, "arm"),
    *_required(BigInteger, "n"),
    *_required(Double, "q"),
    *_required(BigInteger, "selections pending"),
    *_required(Double, "weight mean spread awaited not_due as_of assumed_delay learns_since"),
    *_required(BigInteger, "delays"),
    *_required(Double, "log_delays squared_log_delays"),
    *_required(BigInteger, "last_offered"),
    sqlite_with_rowid=False,
)

# rows.DecisionRow. Where decisions of one commit share a long `eligible`, as those of a ranked list do, only
# the last stores it, and the others store that one's number there. Retention erases the last one last.
#
# The large tables have no foreign key: it would cost a look-up for each row, and they are
# purged in chunks before their experiment goes. On SQLite, decisions keep their rowid: rows then lie in the
# order of arrival, and a batch over many experiments changes few pages.
decisions = Table(
    "decisions",
    metadata,
    *_key(BigInteger, "experiment"),
    *_required(BigInteger, "token"),
    *_required(Integer, "arm"),
    *_optional(Double, "probability divergence"),
    *_optional(Text, "eligible key"),
    *_optional(Double, "predicted"),
    *_optional(Integer, "position"),
    *_key(BigInteger, "number"),
    *_required(BigInteger, "decided_at period"),
    *_optional(BigInteger, "offer given_at"),
    *_required(Text, "outcome"),
    *_optional(Double, "reward"),
    *_optional(Text, "events"),
    *_optional(BigInteger, "rewarded_at first_rewarded_at"),
    *_optional(Text, "credits_to credited_events"),
    *_optional(BigInteger, "feed_position"),
    *_optional(Text, "metrics credited_metrics excluded_by"),
)


def _partial_index(name: str, columns: str, condition: str) -> Index:
    where = text(condition)
    return Index(name, *decisions.c[tuple(columns.split())], sqlite_where=where, postgresql_where=where)


# The key comes first, so that a visitor's decisions are found without a look-up in every experiment.
_partial_index("ix_decisions_key", "key experiment", "key IS NOT NULL")
_partial_index("ix_decisions_pending", "experiment arm number", "outcome = 'pending'")
_partial_index("ix_decisions_change", "experiment feed_position", "feed_position IS NOT NULL")

# A decision's context is kept apart from it, so that a reward neither reads nor rewrites it.
contexts = Table("contexts", metadata, *_key(BigInteger, "experiment number"), *_required(Text, "context"))

# rows.PeriodRow, for each period but the open one.
periods = Table(
    "periods",
    metadata,
    _owner(),
    *_key(BigInteger, "started_at"),
    *_required(BigInteger, "ended_at"),
    *_required(Boolean, "merged"),
    *_optional(Text, "dropped_offers"),
    sqlite_with_rowid=False,
)

# stats.sums.Sums
period_sums = Table(
    "period_sums",
    metadata,
    *_key(BigInteger, "experiment generation"),
    *_key(Integer, "metric"),
    *_key(BigInteger, "period offer"),
    *_key(Integer, "arm"),
    *_required(BigInteger, "selections pending rewards"),
    *_required(Double, "reward_total"),
    *_required(BigInteger, "awaited credits"),
    *_required(Double, "credit_total credit_squares weights squared_weights weighted_total weighted_squares"),
    *_required(
        Double, "gain_weights gain_total squared_gain_weights squared_gain_total squared_gain_squares"
    ),
    *_required(Double, "divergence"),
    *_required(BigInteger, "predictions"),
    *_required(Double, "predicted_total"),
    sqlite_with_rowid=False,
)

# counting.state.ChangePoint, for every change that has been found in an arm's rewards.
change_points = Table(
    "change_points",
    metadata,
    _owner(),
    *_key(BigInteger, "found_at"),
    *_required(Integer, "arm"),
    *_required(Text, "change"),
)

revisions = Table(
    "revisions",
    metadata,
    _owner(),
    *_key(BigInteger, "number"),
    *_required(BigInteger, "made_at from_decision"),
    *_required(Text, "author change"),
)

# The keys that exclusions name. They are stored nowhere else, so that one statement can forget a key.
excluded_keys = Table(
    "excluded_keys",
    metadata,
    _owner(),
    *_key(Text, "key"),
    *_key(Integer, "exclusion"),
    Index("ix_excluded_keys_key", "key"),
    sqlite_with_rowid=False,
)

# notices.NoticeRow. There is no foreign key, so that a notice is still posted if its experiment is deleted.
notices = Table(
    "notices",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    *_required(BigInteger, "at"),
    *_required(Text, "experiment_id kind"),
    *_optional(Text, "arm"),
    *_required(Text, "text"),
    *_required(Integer, "attempts"),
    *_required(BigInteger, "experiment"),
    *_optional(BigInteger, "post_at"),
    Index("ix_notices_experiment", "experiment", "number"),
    Index("ix_notices_post_at", "post_at"),
    sqlite_autoincrement=True,
)

# The context model, the sample of the log that it was fitted on, and what the report says of it.
models = Table(
    "models",
    metadata,
    _owner(),
    *_optional(Text, "model"),
    *_required(LargeBinary, "sample"),
    *_optional(Text, "findings"),
)

# jobs.Schedule, and the lease of the replica that is running the job. There is no foreign key, so that
# scheduling a job never waits for an experiment's lock.
jobs = Table(
    "jobs",
    metadata,
    *_key(BigInteger, "experiment"),
    *_key(Text, "job"),
    *_required(BigInteger, "at at_decision_count at_update_count at_if_updated updates_seen released_at"),
    *_optional(Text, "note"),
    *_optional(BigInteger, "lease leased_until"),
    sqlite_with_rowid=False,
)

# While an export is under way, the decisions after its `read_through` are not erased.
exports = Table(
    "exports",
    metadata,
    _owner(),
    *_key(BigInteger, "token"),
    *_required(BigInteger, "read_through expires_at"),
)

# Aliases hold in every experiment. A visitor goes by one of its keys.
visitor_keys = Table(
    "visitor_keys",
    metadata,
    *_key(Text, "key"),
    *_required(Text, "visitor"),
    Index("ix_visitor_keys_visitor", "visitor"),
    sqlite_with_rowid=False,
)
