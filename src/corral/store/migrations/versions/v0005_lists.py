"""Indexes for listing jobs by number, user and queue."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_index("submissions_in_order", "submissions", ["job", "user", "queue", "name"])
    op.create_index("submissions_by_user", "submissions", ["user", "job", "queue", "name"])
    op.create_index("submissions_by_queue", "submissions", ["queue", "job", "user", "name"])
