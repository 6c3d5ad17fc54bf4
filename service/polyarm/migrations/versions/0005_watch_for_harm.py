"""Make room for metrics, guardrails, limits on arms' traffic, exclusions and notices

No row of the log is rewritten. Each experiment is reviewed after its recount, or once it next has traffic.
"""

import sqlalchemy as sa
from alembic import op

from polyarm.storage.searching import folded

revision = "0005"
down_revision = "0004"

NEVER = 2**62
SECOND_POSITION = 2**45  # the lowest code of an offer below the top of a ranked list
NEW_TEXT_COLUMNS = {
    "experiments": ["excluded"],
    "definitions": ["series", "exclusions", "incidents"],
    "arms": ["stopped_by"],
    "decisions": ["metrics", "credited_metrics", "excluded_by"],
}


def upgrade() -> None:
    op.add_column(
        "experiments", sa.Column("late_rewards", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.add_column("arms", sa.Column("max_share", sa.Double()))
    for table, names in NEW_TEXT_COLUMNS.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text()))
    op.add_column("arms", sa.Column("switched_at", sa.BigInteger()))
    for table, name in ("experiments", "ranked"), ("definitions", "needs_attention"):
        op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute(
        "UPDATE experiments SET ranked = true "
        f"WHERE serial IN (SELECT experiment FROM period_sums WHERE offer >= {SECOND_POSITION})"
    )
    _fold_search_texts()

    op.create_table(
        "excluded_keys",
        sa.Column("experiment", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("exclusion", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment"], ["experiments.serial"], name="fk_excluded_keys_experiment", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("experiment", "key", "exclusion", name="pk_excluded_keys"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_excluded_keys_key", "excluded_keys", ["key"])

    op.create_table(
        "notices",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("experiment_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("arm", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("experiment", sa.BigInteger(), nullable=False),
        sa.Column("post_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("number", name="pk_notices"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_notices_experiment", "notices", ["experiment", "number"])
    op.create_index("ix_notices_post_at", "notices", ["post_at"])

    op.execute(
        "INSERT INTO jobs "
        "(experiment, job, at, at_decision_count, at_update_count, at_if_updated, updates_seen, released_at) "
        f"SELECT serial, 'review', {NEVER}, {NEVER}, {NEVER}, 0, updates, 0 FROM experiments "
        "WHERE id IS NOT NULL"
    )


def _fold_search_texts() -> None:
    connection = op.get_bind()
    rewrite = sa.text("UPDATE definitions SET search_text = :text WHERE experiment = :serial")
    for serial, text in connection.execute(sa.text("SELECT experiment, search_text FROM definitions")).all():
        if folded(text) != text:
            connection.execute(rewrite, {"text": folded(text), "serial": serial})
