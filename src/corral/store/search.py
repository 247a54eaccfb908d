"""Queries that find jobs by owner, name and tag, a page at a time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import chain, islice
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Engine,
    Select,
    bindparam,
    case,
    cast,
    false,
    func,
    or_,
    select,
)

from corral.model.job import Job, JobId, State, Task
from corral.store import edits, records
from corral.store.dialects import greatest, has_part, json_flag, json_items, json_length, json_number
from corral.store.edits import Edit
from corral.store.tables import TAGGED, TAGS, WHOLE_JOB, entries, jobs, submissions, tasks

_BATCH = 500
_WHOLE = (jobs.c.job == submissions.c.job) & (jobs.c.element == WHOLE_JOB)
_PUBLIC_NAME = case((json_flag(submissions.c.spec, "named_after_command"), ""), else_=submissions.c.name)
_PRIORITY = json_number(submissions.c.spec, "priority")
_LOADING = select(
    submissions.c.job, submissions.c.spec, submissions.c.user, submissions.c.submitted_at, jobs.c.progress
).where(_WHOLE, submissions.c.job.in_(bindparam("numbers", expanding=True)))
_FIRST_NAMED = (
    select(submissions.c.job)
    .where(submissions.c.name == bindparam("name"), submissions.c.user + "" == bindparam("user"))  # so not by user
    .order_by(submissions.c.job)
    .limit(1)
)


class Order(Enum):
    SUBMITTED = auto()
    NAME = auto()
    USER = auto()
    QUEUE = auto()
    STATE = auto()
    ENDED = auto()  # jobs that have not ended count as the latest
    PRIORITY = auto()
    RETRIES = auto()
    TASKS = auto()
    GPUS = auto()


@dataclass(frozen=True, slots=True)
class Search:
    """A job must fit each filter that is not None, by any one of its values."""

    users: Collection[str] | None = None
    queues: Collection[str] | None = None
    states: Collection[State] | None = None
    priorities: Collection[range] | None = None
    with_tags: Collection[str] | None = None
    without_tags: Collection[str] = ()
    keyword: str = ""  # a part of its user, name or queue
    order: Order = Order.SUBMITTED
    descending: bool = True
    state_names: Mapping[State, str] = field(default_factory=dict)  # what states are ordered by, if not their own names
    offset: int = 0
    limit: int = 1000


@dataclass(frozen=True, slots=True)
class _Tags:
    names: tuple[str, ...]


def retagging(number: int, before: Collection[str], after: Collection[str]) -> list[Edit]:
    """Each entry is named by the job's number: one holds its tags, and one for each tag finds the jobs that have it."""
    own = edits.of_entry(TAGS, str(number), _Tags(tuple(sorted(after))) if after else None)
    changed = sorted(set(before) ^ set(after))
    return [own, *(edits.of_entry(TAGGED + tag, str(number), number if tag in after else None) for tag in changed)]


class Finder:
    """It sees committed changes only, and any thread may use it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def page(self, search: Search) -> list[Job]:
        """Without their tasks."""
        with self._engine.connect() as connection:
            return loaded(connection, _numbers(connection, search))

    def count(self, search: Search) -> int:
        with self._engine.connect() as connection:
            return connection.execute(select(func.count()).select_from(_matches(search).subquery())).scalar_one()

    def first_named(self, names: Collection[tuple[str, str]]) -> dict[tuple[str, str], int | None]:
        """For each user and name, the oldest job."""
        with self._engine.connect() as connection:
            return {(user, name): connection.scalar(_FIRST_NAMED, {"user": user, "name": name}) for user, name in names}

    def tags(self, numbers: Sequence[int]) -> dict[int, tuple[str, ...]]:
        """Of those jobs that have any."""
        query = select(entries.c.name, entries.c.record).where(entries.c.kind == TAGS)
        with self._engine.connect() as connection:
            return {
                int(name): records.load(_Tags, text).names
                for batch in _batches(numbers)
                for name, text in connection.execute(query.where(entries.c.name.in_(map(str, batch))))
            }

    def runs(self, job_id: JobId, attempt: int | None) -> list[Task]:
        """Every run of every task, of one attempt or of all, in the order of their placement."""
        element = WHOLE_JOB if job_id.element is None else job_id.element
        query = select(tasks.c.record).where(tasks.c.job == job_id.number, tasks.c.element == element)
        query = query if attempt is None else query.where(tasks.c.attempt == attempt)
        with self._engine.connect() as connection:
            return list(map(records.load_task, connection.scalars(query.order_by(tasks.c.serial + 0))))


def loaded(connection: Connection, numbers: Sequence[int]) -> list[Job]:
    """Without their tasks. Finding the numbers first spares a sort from carrying each job's record along."""
    found = {
        number: records.load_job(JobId(number), *rest)
        for batch in _batches(numbers)
        for number, *rest in connection.execute(_LOADING, {"numbers": batch})
    }
    return [found[number] for number in numbers]


def _batches(numbers: Sequence[int]) -> list[list[int]]:
    rest = iter(numbers)
    return list(iter(lambda: list(islice(rest, _BATCH)), []))


def _numbers(connection: Connection, search: Search) -> list[int]:
    if search.order is Order.SUBMITTED and search.states and len(search.states) > 1:
        # The index has each state's jobs in order, where the database would sort those of all.
        end = search.offset + search.limit
        each = (_numbers(connection, replace(search, states=[one], offset=0, limit=end)) for one in search.states)
        return sorted(chain.from_iterable(each), reverse=search.descending)[search.offset : end]
    query = _matches(search).order_by(*_ordering(connection, search)).offset(search.offset).limit(search.limit)
    return list(connection.scalars(query))


def _matches(search: Search) -> Select[int]:
    query = select(submissions.c.job)
    if search.states is not None or search.order in (Order.STATE, Order.ENDED, Order.RETRIES):
        query = query.where(_WHOLE)
    if search.states is not None:
        query = query.where(jobs.c.state.in_([state.value for state in search.states]))
    if search.users is not None:
        query = query.where(submissions.c.user.in_(search.users))
    if search.queues is not None:
        query = query.where(submissions.c.queue.in_(search.queues))
    if search.priorities is not None:
        query = query.where(or_(false(), *(_PRIORITY.between(one[0], one[-1]) for one in search.priorities)))
    if search.with_tags is not None:
        query = query.where(submissions.c.job.in_(_tagged(search.with_tags)))
    if search.without_tags:
        query = query.where(submissions.c.job.not_in(_tagged(search.without_tags)))
    if search.keyword:
        columns = (submissions.c.user, _PUBLIC_NAME, submissions.c.queue)
        query = query.where(or_(*(has_part(column, search.keyword) for column in columns)))
    return query


def _tagged(tags: Collection[str]) -> Select[int]:
    return select(cast(entries.c.name, BigInteger)).where(entries.c.kind.in_([TAGGED + tag for tag in tags]))


def _ordering(connection: Connection, search: Search) -> list[ColumnElement[Any]]:
    number = submissions.c.job if search.states is None else jobs.c.job  # the index of states is in this order
    keys = [*_keys(connection, search), number]
    return [key.desc() if search.descending else key.asc() for key in keys]


def _keys(connection: Connection, search: Search) -> list[ColumnElement[Any]]:
    role = json_items(submissions.c.spec, "roles", connection)
    replicas, gpus = json_number(role, "replicas"), json_number(role, "gpus")
    names = {state.value: search.state_names.get(state, state.value) for state in State}
    keys: dict[Order, list[ColumnElement[Any]]] = {
        Order.SUBMITTED: [],
        Order.NAME: [submissions.c.name],
        Order.USER: [submissions.c.user],
        Order.QUEUE: [submissions.c.queue],
        Order.STATE: [case(names, value=jobs.c.state)],
        Order.ENDED: [jobs.c.ended_at.is_(None), jobs.c.ended_at],
        Order.PRIORITY: [_PRIORITY],
        Order.RETRIES: [greatest(1, func.coalesce(json_length(jobs.c.progress, "attempts"), 0))],
        Order.TASKS: [select(func.coalesce(func.sum(replicas), 0)).scalar_subquery()],
        Order.GPUS: [select(func.coalesce(func.sum(replicas * gpus), 0)).scalar_subquery()],
    }
    return keys[search.order]
