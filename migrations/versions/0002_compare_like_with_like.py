"""Add events, aliases, and sums for each set of choices

It reads no decisions. It marks each experiment for a recount, which the service does beside its traffic.
A replica of the version before cannot load an experiment from these tables, and so answers 503.
"""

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
    op.execute("UPDATE experiments SET version = version + 1, changes = decisions")
    op.execute("""UPDATE experiments SET recount = '{"edition": 1}' WHERE decisions > 0""")

    op.add_column("definitions", sa.Column("analysis", sa.Text()))
    op.add_column("definitions", sa.Column("leased_until", sa.BigInteger()))
    op.add_column("arms", sa.Column("added_at", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute(
        "UPDATE arms SET added_at = (SELECT created_at FROM definitions WHERE experiment = arms.experiment)"
    )
    op.add_column("decisions", sa.Column("choices", sa.BigInteger()))
    for name in "events", "credits_to", "credit":
        op.add_column("decisions", sa.Column(name, sa.Text()))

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
        "experiment, period, 0, 0, arm, selections, pending, n, total, n, total, 0, 0, 0, 0",
        *_required(sa.BigInteger, "experiment period edition choices"),
        *_required(sa.Integer, "arm"),
        *_required(sa.BigInteger, "selections pending n"),
        *_required(sa.Double, "total"),
        *_required(sa.BigInteger, "credits"),
        *_required(sa.Double, "credit_total weights squared_weights weighted_total weighted_squares"),
        sa.PrimaryKeyConstraint(
            "experiment", "period", "edition", "choices", "arm", name=op.f("pk_period_sums")
        ),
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
