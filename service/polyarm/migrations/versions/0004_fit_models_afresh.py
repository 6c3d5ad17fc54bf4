"""Drop the context models, to have them fitted afresh, and store the report's findings beside each

The new model is of another kind, and an old one may hold values that belong to a single visitor. The samples
are kept, so each new model learns from the same decisions.
"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("UPDATE experiments SET model_stamp = NULL WHERE model_stamp IS NOT NULL")
    op.add_column("models", sa.Column("findings", sa.Text()))
    op.execute("UPDATE models SET model = NULL")
    op.execute("UPDATE jobs SET at = 0 WHERE job = 'fit'")
