"""What `corral queue` and `corral node` change, and each user's recent use of GPUs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "adjustments",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("keys", sa.Text, nullable=False),
    )
    op.create_table(
        "usage",
        sa.Column("user", sa.Text, primary_key=True),
        sa.Column("average", sa.Double, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("gpus", sa.Integer, nullable=False),
    )
