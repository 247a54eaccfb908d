"""The server's identity, submissions, jobs and tasks."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    server = op.create_table(
        "server",
        sa.Column("installation", sa.Text, primary_key=True),
        sa.Column("epoch", sa.BigInteger, nullable=False),
        sa.Column("last_job", sa.BigInteger, nullable=False),
        sa.Column("last_serial", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(server, [{"installation": uuid.uuid4().hex, "epoch": 0, "last_job": 0, "last_serial": 0}])
    op.create_table(
        "submissions",
        sa.Column("job", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("user", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("submitted_at", sa.Double, nullable=False),
        sa.Column("spec", sa.Text, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
    )
    op.create_index("submissions_by_key", "submissions", ["idempotency_key"])
    op.create_index("submissions_by_name", "submissions", ["name"])
    op.create_table(
        "jobs",
        sa.Column("job", sa.BigInteger, sa.ForeignKey("submissions.job"), primary_key=True),
        sa.Column("element", sa.Integer, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("progress", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("jobs_by_end", "jobs", ["ended_at"])
    op.create_index("jobs_by_state", "jobs", ["state", "element", "job"])
    op.create_table(
        "tasks",
        sa.Column("job", sa.BigInteger, sa.ForeignKey("submissions.job"), primary_key=True),
        sa.Column("element", sa.Integer, primary_key=True),
        sa.Column("attempt", sa.Integer, primary_key=True),
        sa.Column("role", sa.Text, primary_key=True),
        sa.Column("index", sa.Integer, primary_key=True),
        sa.Column("run", sa.Integer, primary_key=True),
        sa.Column("serial", sa.BigInteger, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("tasks_in_order", "tasks", ["job", "serial"])
