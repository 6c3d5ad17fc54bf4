"""Add events, aliases, sums for each set of choices, contexts, and an experiment's life

It rewrites no decisions. It marks each experiment for a recount, which the service does beside its traffic.
A replica of the version before cannot load an experiment from these tables, and so answers 503.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # First, since every write starts here: the others are then free of replicas that are still running.
    for name, start in ("changes", "0"), ("analyse_after", "2100"), ("edition", "0"):
        op.add_column("experiments", sa.Column(name, sa.BigInteger(), nullable=False, server_default=start))
    op.add_column("experiments", sa.Column("period_choices", sa.Text(), nullable=False, server_default=""))
    op.add_column("experiments", sa.Column("analyse_at", sa.BigInteger()))
    op.add_column("experiments", sa.Column("recount", sa.Text()))
    op.add_column("experiments", sa.Column("divergence", sa.Double(), nullable=False, server_default="0"))
    for name in "feed", "fitted":
        op.add_column("experiments", sa.Column(name, sa.BigInteger()))
    op.execute("UPDATE experiments SET version = version + 1, changes = decisions")
    op.execute("""UPDATE experiments SET recount = '{"edition": 1}' WHERE decisions > 0""")

    op.add_column("definitions", sa.Column("analysis", sa.Text()))
    op.add_column("definitions", sa.Column("leased_until", sa.BigInteger()))
    op.add_column("definitions", sa.Column("searched", sa.Text(), nullable=False, server_default=""))
    op.add_column("definitions", sa.Column("pinned", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("definitions", sa.Column("ended_at", sa.BigInteger()))
    for name in "trimmed", "erased", "erased_change":
        op.add_column("definitions", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    _copy_for_lists()
    op.add_column("arms", sa.Column("added_at", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute(
        "UPDATE arms SET added_at = (SELECT created_at FROM definitions WHERE experiment = arms.experiment)"
    )
    op.add_column("arms", sa.Column("features", sa.Text()))
    op.add_column("decisions", sa.Column("choices", sa.BigInteger()))
    for name in "events", "credits_to", "credit":
        op.add_column("decisions", sa.Column(name, sa.Text()))
    op.add_column("decisions", sa.Column("position", sa.Integer()))
    op.add_column("decisions", sa.Column("change", sa.BigInteger()))
    changed = sa.text("change IS NOT NULL")
    op.create_index(
        "ix_decisions_change",
        "decisions",
        ["experiment", "change"],
        sqlite_where=changed,
        postgresql_where=changed,
    )

    op.create_table(
        "contexts",
        *_required(sa.BigInteger, "experiment number"),
        *_required(sa.Text, "context"),
        sa.PrimaryKeyConstraint("experiment", "number", name=op.f("pk_contexts")),
    )
    _create_owned(
        "revisions",
        ["number"],
        *_required(sa.BigInteger, "number made_at from_decision"),
        *_required(sa.Text, "author change"),
    )
    _create_owned("models", [], sa.Column("model", sa.Text()), *_required(sa.LargeBinary, "sample"))
    _create_owned(
        "alarms",
        ["job"],
        *_required(sa.Text, "job"),
        *(sa.Column(name, sa.BigInteger()) for name in ("due_at", "decisions", "if_active_at", "activity")),
        sa.Column("note", sa.Text()),
        sa.Column("leased_until", sa.BigInteger()),
    )
    _create_owned("holds", ["token"], *_required(sa.BigInteger, "token position held_until"))
    op.create_table(
        "visitor_keys",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("visitor", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_visitor_keys")),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_visitor_keys_visitor", "visitor_keys", ["visitor"])

    # Policies now act on `mean` alone, where they used q unless there was a half-life.
    _rebuild(
        "arm_stats",
        """experiment, 0, arm, n, q, selections, pending, weight,
        CASE WHEN n = 0 OR experiment IN (
            SELECT experiment FROM definitions WHERE definition LIKE '%"half_life_seconds"\\:null%'
        ) THEN q ELSE mean END,
        spread, waiting, fresh, as_of, delay, 0""",
        *_required(sa.BigInteger, "experiment edition"),
        *_required(sa.Integer, "arm"),
        *_required(sa.BigInteger, "n"),
        *_required(sa.Double, "q"),
        *_required(sa.BigInteger, "selections pending"),
        *_required(sa.Double, "weight mean spread waiting not_due as_of delay"),
        *_required(sa.BigInteger, "offered"),
        sa.ForeignKeyConstraint(
            ["experiment"], ["experiments.serial"], name=op.f("fk_arm_stats_experiment"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("experiment", "edition", "arm", name=op.f("pk_arm_stats")),
    )
    _rebuild(
        "period_sums",
        "experiment, period, 0, 0, arm, selections, pending, n, total, n, total, 0, 0, 0, 0, 0, 0, 0, 0, 0",
        *_required(sa.BigInteger, "experiment period edition choices"),
        *_required(sa.Integer, "arm"),
        *_required(sa.BigInteger, "selections pending n"),
        *_required(sa.Double, "total"),
        *_required(sa.BigInteger, "credits"),
        *_required(sa.Double, "credit_total weights squared_weights weighted_total weighted_squares"),
        *_required(sa.Double, "tilts tilted_total squared_tilts squared_tilted_total squared_tilted_squares"),
        sa.PrimaryKeyConstraint(
            "experiment", "period", "edition", "choices", "arm", name=op.f("pk_period_sums")
        ),
    )


def _copy_for_lists():
    connection = op.get_bind()
    stored = sa.text("SELECT serial, id, definition FROM experiments JOIN definitions ON experiment = serial")
    copy = sa.text("UPDATE definitions SET searched = :searched, pinned = :pinned WHERE experiment = :serial")
    for serial, id, text in connection.execute(stored).all():
        definition = json.loads(text)
        searched = f"{id}\n{definition['description']}".casefold()
        connection.execute(
            copy, {"serial": serial, "searched": searched, "pinned": definition["pinned_arm"] is not None}
        )


def _create_owned(table, key, *columns):
    op.create_table(
        table,
        *_required(sa.BigInteger, "experiment"),
        *columns,
        sa.ForeignKeyConstraint(
            ["experiment"], ["experiments.serial"], name=op.f(f"fk_{table}_experiment"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("experiment", *key, name=op.f(f"pk_{table}")),
    )


def _required(kind, names):
    return [sa.Column(name, kind(), nullable=False) for name in names.split()]


def _rebuild(table, values, *columns):
    """SQLite cannot change a primary key in place."""
    op.execute(f"CREATE TABLE polyarm_moving AS SELECT * FROM {table}")
    op.drop_table(table)
    op.create_table(table, *columns, sqlite_with_rowid=False)
    op.execute(f"INSERT INTO {table} SELECT {values} FROM polyarm_moving")
    op.drop_table("polyarm_moving")
