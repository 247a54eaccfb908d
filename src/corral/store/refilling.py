"""Making a database hold what a backup holds, inside the caller's transaction."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from sqlalchemy import Connection, Table, and_, bindparam, func, select

from corral.model.errors import Refusal
from corral.model.job import State, Task
from corral.store import dumps, migrating, records
from corral.store.archive import Archive, Rows
from corral.store.dialects import lift_time_limits
from corral.store.tables import (
    ALERT,
    APPLIED,
    DELETED,
    GPUS,
    NODE,
    OF_SERVERS,
    TAGGED,
    TAGS,
    adjustments,
    audit,
    entries,
    jobs,
    outbox,
    server,
    submissions,
    tasks,
    usage,
)

_HISTORY = (server.name, audit.name, outbox.name, usage.name)  # like jobs, these tell what has happened
# So do the rows of these kinds, in tables that also have what a backup takes back.
_FACTS = {entries.name: (TAGS, TAGGED, APPLIED, DELETED, ALERT, GPUS), adjustments.name: (NODE,)}
_OF_JOBS = entries.c.kind.in_((TAGS, APPLIED, DELETED)) | entries.c.kind.startswith(TAGGED)  # named by the job's number
_OF_SERVERS = entries.c.kind == OF_SERVERS
_UNFINISHED = jobs.c.ended_at.is_(None)


def refill(connection: Connection, backup: Archive, sequel: Archive | None) -> set[int]:
    """`sequel` is a later state of the same site, whose word on jobs, nodes, GPUs and alerts stands.

    Returns the unfinished jobs of which only the backup tells.
    """
    lift_time_limits(connection)
    of_servers = _empty(connection) if migrating.revision_of(connection) else []
    tables = _tables_for(connection, backup)
    for one in reversed(tables.values()):  # a migration may have put rows in
        connection.execute(one.delete())
    for rows in _checked(backup, tables):
        dumps.insert(connection, tables[rows.table], rows)
    unfinished = set(connection.scalars(select(jobs.c.job).where(_UNFINISHED)))
    if sequel:
        unfinished -= _carry_over(connection, sequel, unfinished, backup.label.standing.last_job)
    migrating.migrate(connection)
    connection.execute(entries.delete().where(_OF_SERVERS))
    if of_servers:
        connection.execute(entries.insert(), of_servers)
    return unfinished


def _empty(connection: Connection) -> list[dict[str, str]]:
    """Returns what says which servers may use this database, since that is no part of a site."""
    tables = dumps.own_tables(connection)
    rows = connection.execute(select(entries).where(_OF_SERVERS)) if entries.name in map(str, tables) else ()
    of_servers = [row._asdict() for row in rows]
    for one in reversed(tables):
        one.drop(connection)
    migrating.forget_revision(connection)
    return of_servers


def _tables_for(connection: Connection, archive: Archive) -> dict[str, Table]:
    migrating.migrate(connection, archive.label.standing.schema)
    return {one.name: one for one in dumps.own_tables(connection)}


def _checked(archive: Archive, tables: dict[str, Table]) -> Iterator[Rows]:
    for rows in archive.rows():
        if rows.table not in tables or set(rows.columns) != set(tables[rows.table].c.keys()):
            raise Refusal(f"{archive.path} has a table that its version never had. Use another backup.")
        yield rows


def _carry_over(connection: Connection, sequel: Archive, unfinished: set[int], last_job: int) -> set[int]:
    """Returns those of `unfinished` that the sequel knows."""
    tables, known = _tables_for(connection, sequel), set[int]()
    of_jobs = [one for one in reversed(tables.values()) if "job" in one.c]
    # The marks of the jobs that the sequel does not know, as after a rewind, stay with them.
    marks = defaultdict(list)
    for row in connection.execute(select(entries).where(_OF_JOBS)) if entries.name in tables else ():
        marks[row.name].append(row._asdict())
    for name in tables.keys() & _HISTORY:
        connection.execute(tables[name].delete())
    for table in (tables[name] for name in tables.keys() & _FACTS):
        for kind in connection.scalars(select(table.c.kind).distinct()).all():
            if _is_fact(table.name, kind):
                connection.execute(table.delete().where(table.c.kind == kind))
    for rows in _checked(sequel, tables):
        if rows.table in _HISTORY:
            dumps.insert(connection, tables[rows.table], rows)
        elif rows.table in _FACTS:
            at = rows.columns.index("kind")
            facts = [values for values in rows.values if _is_fact(rows.table, values[at])]
            dumps.insert(connection, tables[rows.table], replace(rows, values=facts))
        elif "job" in rows.columns:
            at = rows.columns.index("job")
            if rows.table == submissions.name:
                for values in rows.values:
                    marks.pop(str(values[at]), None)
            later = [values for values in rows.values if values[at] > last_job or values[at] in unfinished]
            if rows.table == submissions.name and (outdated := unfinished & {values[at] for values in later}):
                known |= outdated
                for one in of_jobs:
                    connection.execute(one.delete().where(one.c.job.in_(outdated)))
            if later:
                dumps.insert(connection, tables[rows.table], replace(rows, values=later))
    if marks:
        connection.execute(entries.insert(), [row for of_job in marks.values() for row in of_job])
    return known


def _is_fact(table: str, kind: str) -> bool:
    return (TAGGED if kind.startswith(TAGGED) else kind) in _FACTS[table]


def put_in_doubt(connection: Connection, numbers: Collection[int]) -> None:
    changes = []
    for row in connection.execute(select(jobs.c.job, jobs.c.element, jobs.c.state, jobs.c.progress).where(_UNFINISHED)):
        if row.job in numbers:
            state = State.HELD.value if row.state == State.PENDING else row.state
            progress = json.dumps(json.loads(row.progress) | {"in_doubt": True, "state": state})
            changes.append({"number": row.job, "place": row.element, "state": state, "progress": progress})
    if changes:
        same = and_(jobs.c.job == bindparam("number"), jobs.c.element == bindparam("place"))
        connection.execute(jobs.update().where(same), changes)


def runs_of_unfinished(connection: Connection) -> dict[int, list[Task]]:
    """By the job's number: every run of its tasks, and of an array's finished elements too."""
    found = defaultdict(list)
    query = select(tasks.c.job, tasks.c.record).where(tasks.c.job.in_(select(jobs.c.job).where(_UNFINISHED)))
    for number, record in connection.execute(query):
        found[number].append(records.load_task(record))
    return found


def go_on_from(connection: Connection, epoch: int, last_job: int, last_serial: int) -> None:
    connection.execute(server.update().values(epoch=epoch, last_job=last_job, last_serial=last_serial))


def note(connection: Connection, at: float, user: str, text: str) -> None:
    """In the audit log."""
    latest = connection.scalar(select(func.max(audit.c.id))) or 0
    connection.execute(audit.insert().values(id=max(latest + 1, int(at * 10**6)), at=at, user=user, text=text))
