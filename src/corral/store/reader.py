"""Queries. They see committed changes only, and any thread may run them."""

import json
from collections import defaultdict
from collections.abc import Collection, Container, Iterable
from typing import Any

from sqlalchemy import Engine, Row, Select, and_, bindparam, func, or_, select, tuple_, union_all

from corral.model.belongings import Message, Secret, Subscription
from corral.model.cluster import Adjustments
from corral.model.job import Job, JobId, Task
from corral.model.people import Deed
from corral.model.spec import Origin
from corral.model.values import replace
from corral.store import listed, records
from corral.store.dialects import prepared, snapshot
from corral.store.recent import JobFilter, newest
from corral.store.search import loaded
from corral.store.tables import (
    SECRET,
    SUBSCRIPTION,
    WHOLE_JOB,
    adjustments,
    audit,
    belongings,
    entries,
    jobs,
    outbox,
    submissions,
    tasks,
    usage,
)

_JOBS = select(
    jobs.c.job, jobs.c.element, submissions.c.spec, submissions.c.user, submissions.c.submitted_at, jobs.c.progress
).join_from(jobs, submissions)
_JOB = _JOBS.where(jobs.c.job == bindparam("job"), jobs.c.element == bindparam("element"))
_ATTEMPT_TASKS = (
    select(tasks.c.record)
    .where(*(tasks.c[name] == bindparam(name) for name in ("job", "element", "attempt")))
    .order_by(tasks.c.serial + 0)  # the sum keeps the planner on the primary key
)
_KEYED = (  # with the user in the condition, SQLite would walk all of that user's jobs
    select(submissions.c.job, submissions.c.user)
    .where(submissions.c.idempotency_key == bindparam("key"))
    .order_by(submissions.c.job)
)
_ORIGIN = select(submissions.c.origin).where(submissions.c.job == bindparam("job"))
_SECRETS = (
    select(belongings.c.record)
    .where(belongings.c.user == bindparam("user"), belongings.c.kind == SECRET)
    .order_by(belongings.c.name)
)
_TASKS_SINCE = (
    select(tasks.c.serial, tasks.c.record)
    .where(tasks.c.job == bindparam("job"), tasks.c.serial > bindparam("serial"))
    .order_by(tasks.c.serial)
    .limit(bindparam("most"))
)

__all__ = ["JobFilter", "Reader"]


class Reader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._keyed = prepared(engine, _KEYED)  # every submit asks

    def job(self, job_id: JobId) -> Job | None:
        key = {"job": job_id.number, "element": WHOLE_JOB if job_id.element is None else job_id.element}
        with snapshot(self._engine) as connection:
            if (row := connection.execute(_JOB, key).first()) is None:
                return None
            job = _load(row)
            if not job.attempts:
                return job
            return _with_tasks(job, connection.scalars(_ATTEMPT_TASKS, key | {"attempt": len(job.attempts)}))

    def unfinished(self) -> list[Job]:
        """Every job, array and element that has not ended, with its tasks."""
        same_job = and_(tasks.c.job == jobs.c.job, tasks.c.element == jobs.c.element)
        open_tasks = select(tasks.c.job, tasks.c.element, tasks.c.attempt, tasks.c.record).join(jobs, same_job)
        found = defaultdict(list)
        with snapshot(self._engine) as connection:
            for row in connection.execute(open_tasks.where(jobs.c.ended_at.is_(None)).order_by(tasks.c.serial + 0)):
                found[_job_id(row), row.attempt].append(row.record)
            loaded = map(_load, connection.execute(_JOBS.where(jobs.c.ended_at.is_(None))))
            return [_with_tasks(job, found.get((job.id, len(job.attempts)), ())) for job in loaded]

    def listing(self, wanted: JobFilter) -> list[Job]:
        """The newest matches first, without their tasks."""
        with snapshot(self._engine) as connection:
            if wanted.elements_of is None:
                return loaded(connection, newest(connection, wanted))
            query = _JOBS.where(jobs.c.job == wanted.elements_of, jobs.c.element >= 0)
            if wanted.states:
                query = query.where(jobs.c.state.in_([state.value for state in wanted.states]))
            if wanted.ended_since is not None:
                query = query.where(or_(jobs.c.ended_at.is_(None), jobs.c.ended_at >= wanted.ended_since))
            if wanted.user is not None:
                query = query.where(jobs.c.user == wanted.user)
            if wanted.before is not None:
                query = query.where(jobs.c.element < wanted.before)
            return list(map(_load, connection.execute(query.order_by(jobs.c.element.desc()).limit(wanted.limit))))

    def listing_besides(self, wanted: JobFilter, known: Container[JobId]) -> list[Job | JobId]:
        """Like `listing`, but a whole job that is `known` is only named."""
        if wanted.elements_of is not None:
            return list(self.listing(wanted))
        with snapshot(self._engine) as connection:
            ids = list(map(JobId, newest(connection, wanted)))
            found = {job.id: job for job in loaded(connection, [one.number for one in ids if one not in known])}
        return [found.get(one, one) for one in ids]

    def named(self, name: str, limit: int) -> list[int]:
        """The newest jobs with this name."""
        query = select(submissions.c.job).where(submissions.c.name == name).order_by(submissions.c.job.desc())
        with self._engine.connect() as connection:
            return list(connection.scalars(query.limit(limit)))

    def own_named(self, user: str, name: str, ended_since: float | None, limit: int) -> list[int]:
        """The user's newest jobs with this name, or with `ended_since` the recent ones whose names start so."""
        query = select(submissions.c.job).order_by(submissions.c.job.desc())
        if ended_since is None:  # the sum keeps SQLite from a walk through all of the user's jobs
            query = query.where(submissions.c.name == name, submissions.c.user + "" == user)
        else:
            own = select(jobs.c.job).where(jobs.c.user == user, jobs.c.element == WHOLE_JOB)
            recent = union_all(own.where(jobs.c.ended_at.is_(None)), own.where(jobs.c.ended_at >= ended_since))
            starts = func.substr(submissions.c.name, 1, len(name)) == name  # LIKE would ignore case in SQLite
            query = query.where(submissions.c.job.in_(recent), starts)
        with self._engine.connect() as connection:
            return list(connection.scalars(query.limit(limit)))

    def listed(
        self, since: float, queue: str | None, user: str | None, among: tuple[str, list[int]] | None, limit: int
    ) -> list[int]:
        """The newest jobs that count as objects, of the queue or else the user. `among` is a name, and numbers."""
        query = listed.numbers(since, among and or_(submissions.c.name == among[0], submissions.c.job.in_(among[1])))
        if queue is not None:
            query = query.where(or_(submissions.c.queue + "" == queue, submissions.c.user + "" == user))  # no index
        with self._engine.connect() as connection:
            return list(connection.scalars(query.limit(limit)))

    def applied_among(self, numbers: Collection[int]) -> list[int]:
        with self._engine.connect() as connection:
            return list(map(int, connection.scalars(listed.applied_among(numbers)))) if numbers else []

    def submitted_with(self, user: str, idempotency_key: str) -> list[int]:
        return [job for job, owner in self._keyed({"key": idempotency_key}) if owner == user]

    def origin(self, number: int) -> Origin:
        with self._engine.connect() as connection:
            return records.load_origin(connection.execute(_ORIGIN, {"job": number}).scalar_one())

    def adjustments(self) -> Adjustments:
        with self._engine.connect() as connection:
            return {(kind, name): json.loads(keys) for kind, name, keys in connection.execute(select(adjustments))}

    def usage(self) -> dict[str, tuple[float, float, int]]:
        with self._engine.connect() as connection:
            return {row.user: (row.average, row.at, row.gpus) for row in connection.execute(select(usage))}

    def entries(self, kind: str, of_type: type[records.Small]) -> dict[str, records.Small]:
        query = select(entries.c.name, entries.c.record).where(entries.c.kind == kind).order_by(entries.c.name)
        with self._engine.connect() as connection:
            return {name: records.load(of_type, text) for name, text in connection.execute(query)}

    def deeds(self, user: str | None, before: int | None, limit: int) -> list[Deed]:
        """The newest first."""
        query = select(audit).order_by(audit.c.id.desc()).limit(limit)
        query = query if user is None else query.where(audit.c.user == user)
        query = query if before is None else query.where(audit.c.id < before)
        with self._engine.connect() as connection:
            return [Deed(*row) for row in connection.execute(query)]

    def secrets(self, user: str) -> list[Secret]:
        with self._engine.connect() as connection:
            return [records.load(Secret, text) for text in connection.scalars(_SECRETS, {"user": user})]

    def subscriptions(self) -> dict[str, Subscription]:
        query = select(belongings.c.user, belongings.c.record).where(belongings.c.kind == SUBSCRIPTION)
        with self._engine.connect() as connection:
            return {user: records.load(Subscription, text) for user, text in connection.execute(query)}

    def messages(self, user: str, limit: int) -> list[Message]:
        """Those that wait to be sent, the first due first."""
        return self._messages(select(outbox.c.record).where(outbox.c.user == user).limit(limit))

    def next_messages(self) -> list[Message]:
        """The first due for each address."""
        firsts = select(outbox.c.address, func.min(outbox.c.due_at)).group_by(outbox.c.address)
        return self._messages(select(outbox.c.record).where(tuple_(outbox.c.address, outbox.c.due_at).in_(firsts)))

    def _messages(self, query: Select[str]) -> list[Message]:
        with self._engine.connect() as connection:
            return [records.load(Message, text) for text in connection.scalars(query.order_by(outbox.c.due_at))]

    def tasks_since(self, job_id: JobId, serial: int, limit: int) -> list[tuple[int, Task]]:
        """Task runs placed after `serial`, with their own serials. For an array, those of all its elements."""
        query = _TASKS_SINCE if job_id.element is None else _TASKS_SINCE.where(tasks.c.element == job_id.element)
        with self._engine.connect() as connection:
            rows = connection.execute(query, {"job": job_id.number, "serial": serial, "most": limit})
            return [(row.serial, records.load_task(row.record)) for row in rows]


def _job_id(row: Row[*tuple[Any, ...]]) -> JobId:
    return JobId(row.job, None if row.element == WHOLE_JOB else row.element)


def _load(row: Row[*tuple[Any, ...]]) -> Job:
    return records.load_job(_job_id(row), row.spec, row.user, row.submitted_at, row.progress)


def _with_tasks(job: Job, in_order: Iterable[str]) -> Job:
    latest = {task.key.label: task for task in map(records.load_task, in_order)}
    return replace(job, tasks=tuple(latest.values())) if latest else job
