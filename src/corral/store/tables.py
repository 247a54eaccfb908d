"""The tables. A change here needs a migration in `migrations/versions`, and a new `HEAD` in `migrating.py`."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, MetaData, Table, Text

metadata = MetaData()
_Name = Text().with_variant(Text(collation="C"), "postgresql")  # it sorts by bytes on both databases

WHOLE_JOB = -1  # `element` of a row that is no array element: a primary key cannot hold NULL
OF_SERVERS = "servers"  # the kind of the entries that hold for one database alone, and not for a copy of it
# The kinds of the entries that tell of jobs and of the machine. A restore keeps the present ones.
TAGS, TAGGED, APPLIED, DELETED, ALERT, GPUS = "tags", "tagged:", "applied-job", "deleted-job", "alert", "gpus"
QUEUE, NODE = "queue", "node"  # the kinds of adjustments
SECRET, SUBSCRIPTION = "secret", "subscription"  # the kinds of belongings

server = Table(
    "server",
    metadata,
    Column("installation", Text, primary_key=True),
    Column("epoch", BigInteger, nullable=False),  # counts server starts; only the latest server may commit
    Column("last_job", BigInteger, nullable=False),
    Column("last_serial", BigInteger, nullable=False),
    Column("commits", BigInteger, nullable=False, server_default="0"),  # tells whether one without an answer was made
)

submissions = Table(  # what was submitted, as it may have been modified since; an array's elements share it
    "submissions",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    Column("idempotency_key", Text),
    Column("user", _Name, nullable=False),
    Column("name", _Name, nullable=False),
    Column("queue", _Name, nullable=False),
    Column("submitted_at", Double, nullable=False),
    Column("spec", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Index("submissions_by_key", "idempotency_key"),
    Index("submissions_by_name", "name"),
    # Each of these answers a list's filters alone: a row of the table fills a page or more.
    Index("submissions_in_order", "job", "user", "queue", "name"),
    Index("submissions_by_user", "user", "job", "queue", "name"),
    Index("submissions_by_queue", "queue", "job", "user", "name"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("job", BigInteger, ForeignKey("submissions.job"), primary_key=True),
    Column("element", Integer, primary_key=True),
    Column("state", _Name, nullable=False),
    Column("ended_at", Double),
    Column("progress", Text, nullable=False),
    Column("user", _Name, nullable=False, server_default=""),  # its submission's, for the index
    Index("jobs_by_end", "ended_at", "job"),
    Index("jobs_by_user", "user", "element", "ended_at", "job"),
    Index("jobs_by_state", "state", "element", "job"),
    sqlite_with_rowid=False,  # one page fewer to write in each commit
)

tasks = Table(  # every run of every task
    "tasks",
    metadata,
    Column("job", BigInteger, ForeignKey("submissions.job"), primary_key=True),
    Column("element", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("role", _Name, primary_key=True),
    Column("index", Integer, primary_key=True),
    Column("run", Integer, primary_key=True),
    Column("serial", BigInteger, nullable=False),  # rises in the order of placement, so a follower finds new tasks
    Column("record", Text, nullable=False),
    Index("tasks_in_order", "job", "serial"),
    sqlite_with_rowid=False,
)

adjustments = Table(  # what commands have changed, on top of corral.yaml
    "adjustments",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("keys", Text, nullable=False),
)

usage = Table(  # for fair share
    "usage",
    metadata,
    Column("user", Text, primary_key=True),
    Column("average", Double, nullable=False),
    Column("at", Double, nullable=False),
    Column("gpus", Integer, nullable=False),
)

belongings = Table(  # each user's secrets and subscription
    "belongings",
    metadata,
    Column("user", _Name, primary_key=True),
    Column("kind", _Name, primary_key=True),
    Column("name", _Name, primary_key=True),
    Column("record", Text, nullable=False),
)

outbox = Table(  # notifications, from the commit of their occasion until they are sent or given up
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("user", Text, nullable=False),
    Column("address", Text, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("record", Text, nullable=False),
    Index("outbox_by_address", "address", "due_at"),
)

entries = Table(  # the registers of users, groups, tokens and volumes
    "entries",
    metadata,
    Column("kind", _Name, primary_key=True),
    Column("name", _Name, primary_key=True),
    Column("record", Text, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("user", Text, nullable=False),
    Column("text", Text, nullable=False),
)
