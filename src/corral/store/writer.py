"""The one writer: it turns a group of changes into rows, and commits them whole or not at all."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Engine, Table, Update, UpdateBase, bindparam

from corral.model.cluster import Adjustments
from corral.model.job import Job, JobId, Task
from corral.model.spec import Origin
from corral.store import records
from corral.store.edits import Edit
from corral.store.line import Line, Superseded, delete_by, insert_into
from corral.store.tables import WHOLE_JOB, adjustments, jobs, submissions, tasks, usage

__all__ = ["Changes", "Receipt", "Superseded", "Writer"]


@dataclass(frozen=True, slots=True)
class Receipt:
    """What is stored with a new job beside the job itself."""

    origin: Origin
    idempotency_key: str | None = None


@dataclass(frozen=True, slots=True)
class Changes:
    jobs: Sequence[tuple[Job | None, Job]]  # as last committed, and as it is now
    tasks: Sequence[tuple[bool, Task]]  # whether it is new, and the task
    receipts: Mapping[int, Receipt]
    last_job: int
    usage: Mapping[str, tuple[float, float, int]] = field(default_factory=dict)  # of the users whose use has changed
    adjustments: Adjustments | None = None  # all of them, if any has changed
    edits: Sequence[Edit] = ()

    def __bool__(self) -> bool:
        return bool(self.jobs or self.usage or self.edits) or self.adjustments is not None


def _update_by_key(table: Table) -> Update:
    return table.update().where(*(column == bindparam(f"key_{column.name}") for column in table.primary_key))


_ADD_SUBMISSION, _ADD_JOB, _ADD_TASK = map(insert_into, (submissions, jobs, tasks))
_SET_SUBMISSION, _SET_JOB, _SET_TASK = map(_update_by_key, (submissions, jobs, tasks))
_DROP_USAGE, _ADD_USAGE = delete_by(usage, "user"), insert_into(usage)


class Writer:
    def __init__(self, engine: Engine) -> None:
        """Take over: from here on, no earlier server can commit."""
        self._line = Line(engine)
        self.installation: str = self._line.server.installation
        self.epoch: int = self._line.server.epoch
        self.taken_over_at = (self.installation, self.epoch - 1, self._line.server.commits)
        self.last_job: int = self._line.server.last_job
        self._serial: int = self._line.server.last_serial
        self.reached = (self.last_job, self._serial)  # the last job and serial that are committed
        self.renamed: list[int] = []  # the jobs whose names have changed since, in order

    def commit(self, changes: Changes) -> None:
        rows: dict[UpdateBase, list[dict[str, object]]] = {
            statement: [] for statement in (_ADD_SUBMISSION, _SET_SUBMISSION, _ADD_JOB, _SET_JOB, _ADD_TASK, _SET_TASK)
        }
        for before, job in changes.jobs:
            values = {"state": job.state.value, "ended_at": job.ended_at, "progress": records.dump_progress(job)}
            if before:
                rows[_SET_JOB].append(values | _as_key(_job_key(job.id)))
                if job.id.element is None and job.spec is not before.spec:
                    modified = {"name": job.name, "queue": job.queue, "spec": records.dump_spec(job.spec)}
                    rows[_SET_SUBMISSION].append({**modified, "key_job": job.id.number})
                continue
            rows[_ADD_JOB].append(values | _job_key(job.id) | {"user": job.user})
            if job.id.element is None:
                rows[_ADD_SUBMISSION].append(_submission(job, changes.receipts[job.id.number]))
        for new, task in changes.tasks:
            key = task.key
            where = _job_key(key.job) | {"attempt": key.attempt, "role": key.role, "index": key.index, "run": key.run}
            record: dict[str, object] = {"record": records.dump_task(task)}
            if new:
                self._serial += 1
                rows[_ADD_TASK].append(record | where | {"serial": self._serial})
            else:
                rows[_SET_TASK].append(record | _as_key(where))
        rows[_DROP_USAGE] = [{"user": user} for user in changes.usage]
        rows[_ADD_USAGE] = [dict(zip(usage.c.keys(), (user, *use), strict=True)) for user, use in changes.usage.items()]
        if changes.adjustments is not None:
            rows[delete_by(adjustments)] = [{}]
            rows[insert_into(adjustments)] = [
                {"kind": kind, "name": name, "keys": json.dumps(keys)}
                for (kind, name), keys in changes.adjustments.items()
            ]
        statements = [(statement, parameters) for statement, parameters in rows.items() if parameters]
        self._line.commit({"last_job": changes.last_job, "last_serial": self._serial}, statements, changes.edits)
        self.reached = (changes.last_job, self._serial)
        self.renamed += (job.id.number for before, job in changes.jobs if before and before.name != job.name)

    def close(self) -> None:
        self._line.close()


def _job_key(job_id: JobId) -> dict[str, object]:
    return {"job": job_id.number, "element": WHOLE_JOB if job_id.element is None else job_id.element}


def _as_key(values: dict[str, object]) -> dict[str, object]:
    return {f"key_{name}": value for name, value in values.items()}


def _submission(job: Job, receipt: Receipt) -> dict[str, object]:
    return {
        "job": job.id.number,
        "idempotency_key": receipt.idempotency_key,
        "user": job.user,
        "name": job.name,
        "queue": job.queue,
        "submitted_at": job.submitted_at,
        "spec": records.dump_spec(job.spec),
        "origin": records.dump_origin(receipt.origin),
    }
