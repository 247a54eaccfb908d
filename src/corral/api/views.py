"""The model's values as the API's replies."""

import math
from datetime import UTC, datetime
from typing import Any, overload

from corral.model.job import Cause, Job, Outcome, Task
from corral.model.quantities import MIB, cpu_count
from corral.model.resources import Resources
from corral.model.spec import JobSpec, Origin
from corral.service.jobs import JobService, NodeUse, Reason
from corral.service.output import Piece, Progress
from corral.wire import frames, replies


def request(spec: JobSpec, reason: Reason | None) -> replies.Request:
    return replies.Request(
        name=spec.name or "",
        queue=spec.queue or "",
        priority=spec.priority,
        task_count=spec.task_count,
        **_amounts(spec.total),
        time_limit_s=spec.time_limit,
        retries=spec.retries,
        array_size=len(spec.array.indices) if spec.array else None,
        reason=replies.Reason(code=reason.code, message=reason.message) if reason else None,
    )


def summary(service: JobService, job: Job) -> replies.Job:
    return replies.Job(
        id=job.id.number,
        array_index=job.id.element,
        ref=str(job.id),
        user=job.user,
        state=job.state.value,
        exit_code=job.exit_code,
        attempt=len(job.attempts),
        submitted_at=_time(job.submitted_at),
        started_at=_time(job.started_at),
        ended_at=_time(job.ended_at),
        **vars(request(job.spec, service.reason(job))),
        array=_array(job),
        diagnosis=_diagnosis(service, job, job.outcome),
    )


def detail(service: JobService, job: Job, origin: Origin) -> replies.JobDetail:
    placed = {(task.key.role, task.key.index): task for task in job.tasks}
    return replies.JobDetail(
        **vars(summary(service, job)),
        folder=origin.folder,
        after=list(job.spec.after),
        roles=[
            replies.Role(
                name=role.name,
                replicas=role.replicas,
                **_amounts(role.resources),
                command=list(role.command),
                script=role.script,
            )
            for role in job.spec.roles
        ],
        tasks=[
            _task(job, role.name, index, placed.get((role.name, index)))
            for role in (() if job.array else job.spec.roles)
            for index in range(role.replicas)
        ],
        attempts=[
            replies.Attempt(
                number=attempt.number,
                state=(attempt.outcome if attempt.outcome and attempt.ended_at else job).state.value,
                exit_code=attempt.outcome.exit.code if attempt.outcome and attempt.ended_at else None,
                started_at=_time(attempt.started_at),
                ended_at=_time(attempt.ended_at),
                diagnosis=_diagnosis(service, job, attempt.outcome),
            )
            for attempt in job.attempts
        ],
    )


def node(use: NodeUse) -> replies.Node:
    capacity = use.node.capacity
    return replies.Node(
        name=use.node.name,
        gpu_model=use.node.gpu_model,
        gpus=capacity.gpus,
        cpus=cpu_count(capacity.millicpus),
        memory_mb=capacity.memory // MIB,
        free_gpus=use.free.gpus,
        free_cpus=cpu_count(use.free.millicpus),
        free_memory_mb=use.free.memory // MIB,
        jobs=list(dict.fromkeys(str(task.key.job) for task in use.tasks)),
    )


def frame(service: JobService, item: Piece | Progress) -> frames.Output | frames.Status:
    if isinstance(item, Progress):
        return frames.Status(job=summary(service, item.job), first_attempt=item.first_attempt, last=item.last)
    key, run = item.key, item.run
    return frames.Output(
        source=str(key), label=item.label, attempt=key.attempt, stream=run.stream, offset=run.offset, data=run.data
    )


def _task(job: Job, role: str, index: int, task: Task | None) -> replies.Task:
    placement, exit = (task.placement, task.exit) if task else (None, None)
    return replies.Task(
        role=role,
        index=index,
        state=_task_state(job, task),
        node=placement.node if placement else None,
        gpus=list(placement.gpus) if placement else [],
        address=placement.address if placement else None,
        port=placement.port if placement else None,
        ports={name: list(ports) for name, ports in placement.ports.items()} if placement else {},
        restarts=task.key.run if task else 0,
        exit_code=exit.code if exit else None,
        started_at=_time(task.started_at if task else None),
        ended_at=_time(exit.at if exit else None),
    )


def _task_state(job: Job, task: Task | None) -> str:
    if task is None:
        return "stopped" if job.state.final else "pending"
    if task.exit:
        return "succeeded" if task.exit.succeeded else "stopped" if task.exit.cause is Cause.STOPPED else "failed"
    if job.state in ("suspended", "stopping"):
        return job.state.value
    return "running" if task.started_at else "starting"


def _array(job: Job) -> replies.Array | None:
    if not (job.array and job.spec.array):
        return None
    return replies.Array(
        indices=str(job.spec.array.indices),
        max_running=job.spec.array.max_running,
        size=len(job.spec.array.indices),
        waiting=len(job.array.waiting) + job.array.unfinished - job.array.running,
        running=job.array.running,
        succeeded=job.array.succeeded,
        failed=job.array.failed,
        stopped=job.array.stopped,
    )


def _diagnosis(service: JobService, job: Job, outcome: Outcome | None) -> replies.Diagnosis | None:
    found = service.diagnosis(job, outcome)
    return replies.Diagnosis(code=found.code, message=found.message, advice=found.advice) if found else None


def _amounts(resources: Resources) -> dict[str, Any]:
    return {
        "gpus": resources.gpus,
        "cpus": cpu_count(resources.millicpus),
        "memory_mb": math.ceil(resources.memory / MIB),
    }


@overload
def _time(at: float) -> str: ...
@overload
def _time(at: None) -> None: ...
def _time(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
