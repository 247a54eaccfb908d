"""Which jobs are listed as objects: those that are recent or were applied, and have not been deleted."""

from collections.abc import Collection

from sqlalchemy import BigInteger, ColumnElement, Exists, Select, Text, cast, exists, or_, select, union_all

from corral.store.edits import Edit, of_entry
from corral.store.tables import APPLIED, DELETED, WHOLE_JOB, entries, jobs, submissions


def applied(number: int) -> Edit:
    return of_entry(APPLIED, str(number), True)


def expired(number: int) -> Edit:
    return of_entry(APPLIED, str(number), None)


def deleted(number: int) -> list[Edit]:
    return [expired(number), of_entry(DELETED, str(number), True)]


def applied_among(wanted: Collection[int]) -> Select[str]:
    return select(entries.c.name).where(entries.c.kind == APPLIED, entries.c.name.in_(list(map(str, wanted))))


def numbers(since: float, among: ColumnElement[bool] | None) -> Select[int]:
    """The newest first. Neither way reads the whole history: `among` is a condition that an index answers."""
    query = select(submissions.c.job).where(~_marked(DELETED)).order_by(submissions.c.job.desc())
    open_or_recent = (jobs.c.ended_at.is_(None), jobs.c.ended_at >= since)
    if among is not None:
        recent = exists().where(jobs.c.job == submissions.c.job, jobs.c.element == WHOLE_JOB, or_(*open_or_recent))
        return query.where(among, or_(recent, _marked(APPLIED)))
    marked = select(cast(entries.c.name, BigInteger)).where(entries.c.kind == APPLIED)
    return query.where(submissions.c.job.in_(union_all(marked, *map(select(jobs.c.job).where, open_or_recent))))


def _marked(kind: str) -> Exists:
    return exists().where(entries.c.kind == kind, entries.c.name == cast(submissions.c.job, Text))
