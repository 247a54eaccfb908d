"""The model's values as the API's replies."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, overload

from corral.model import lifecycle
from corral.model.job import Attempt, Cause, Hold, Job, Outcome, Task
from corral.model.quantities import MIB, cpu_count
from corral.model.resources import Resources
from corral.model.savings import savings
from corral.model.spec import JobSpec
from corral.service.discretion import Veiled
from corral.service.explanations import Prospect, Reason
from corral.service.jobs import JobService
from corral.service.output import Piece, Progress
from corral.wire import frames, replies

_END_OF_CALENDAR = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def request(spec: JobSpec) -> replies.Request:
    return replies.Request(
        name=spec.name or "",
        queue=spec.queue or "",
        priority=spec.priority,
        task_count=spec.task_count,
        **_amounts(spec.total),
        time_limit_s=spec.time_limit,
        retries=spec.retries,
        array_size=len(spec.array.indices) if spec.array else None,
        gpu_model=spec.gpu_model,
        node_labels=dict(spec.node_labels),
        exclusive=spec.exclusive,
    )


def why(service: JobService, job: Job, prospect: Prospect | None) -> replies.Why:
    if prospect:
        return forecast(prospect)
    if hindrance := service.explanations.hindrance(job):
        return forecast(Prospect(hindrance, None, None))
    cause = service.diagnosis(job, job.attempt.outcome if job.attempt else job.outcome)
    message = f"It does not wait: it {'has' if job.state.final else 'is'} {job.state}." + (
        f" {cause.message}" if cause else ""
    )
    if job.state == "starting" and (image := next((role.image for role in job.spec.roles if role.image), None)):
        message += f" The image {image} may have to be pulled. For the progress: corral logs -f {job.id.in_shell}"
    reason = replies.Reason(code=job.state.value, brief=job.state.value, message=message)
    return replies.Why(reason=reason, starts_in_s=None, starts_at=None, basis=None, suggestions=[])


def forecast(prospect: Prospect) -> replies.Why:
    def until(start: float) -> float:
        return round(max(0.0, start - time.time()), 3)

    reason = prospect.reason or Reason("ready", "starts now", "Nothing is in its way.")
    return replies.Why(
        reason=replies.Reason(**reason._asdict()),
        starts_in_s=None if prospect.start is None else until(prospect.start),
        starts_at=timestamp(prospect.start and min(prospect.start, _END_OF_CALENDAR)),
        basis=prospect.basis,
        suggestions=[
            replies.Suggestion(message=one.message, flags=one.flags, starts_in_s=until(one.start))
            for one in prospect.suggestions
        ],
    )


def preview(jobs: Iterable[tuple[JobSpec, Prospect]], warnings: list[str]) -> replies.Preview:
    previewed = [replies.PreviewedJob(**vars(request(spec)), why=forecast(one)) for spec, one in jobs]
    return replies.Preview(jobs=previewed, warnings=warnings)


def summaries(service: JobService, jobs: Iterable[Job]) -> list[replies.Job]:
    reason_of = service.explanations.reasons()
    return [
        _summary(service, job, reason_of(job) if job.state in ("held", "pending", "starting", "suspended") else None)
        for job in jobs
    ]


def summary(service: JobService, job: Job) -> replies.Job:
    return summaries(service, [job])[0]


def _summary(service: JobService, job: Job, reason: Reason | None) -> replies.Job:
    return replies.Job(
        id=job.id.number,
        array_index=job.id.element,
        ref=str(job.id),
        user=job.user,
        state=job.state.value,
        exit_code=job.exit_code,
        attempt=len(job.attempts),
        submitted_at=timestamp(job.submitted_at),
        started_at=timestamp(job.started_at),
        ended_at=timestamp(job.ended_at),
        **vars(request(job.spec)),
        reason=replies.Reason(**reason._asdict()) if reason else None,
        array=_array(job),
        diagnosis=_diagnosis(service, job, job.verdict),
        hold=hold(job.hold) if job.hold else None,
        project=job.spec.project,
        group=job.spec.group,
        submit_host=job.spec.submit_host,
        hosts=_hosts(job),
        suspended_by=None if job.state.final else job.suspended_by,
    )


def _hosts(job: Job) -> dict[str, int | float]:
    """A listed job that has ended comes without tasks, so its CPUs are shared out over its nodes, the larger first."""
    if not job.attempts:
        return {}
    millicpus = Counter[str]()
    for task in job.tasks:
        millicpus[task.node] += job.spec.role(task.key.role).resources.millicpus
    if not job.tasks and job.attempts and (nodes := job.attempts[-1].nodes):
        sizes = (role.resources.millicpus for role in job.spec.roles for _ in range(role.replicas))
        for position, size in enumerate(sizes):
            millicpus[nodes[position * len(nodes) // job.spec.task_count]] += size
    return {node: cpu_count(amount) for node, amount in millicpus.items()}


def _history(job: Job) -> list[replies.Change]:
    changes = [(job.submitted_at, "pending", "")]
    for attempt in job.attempts:
        changes.append((attempt.started_at, "running", ""))
        changes += [(attempt.hold.since, "debugging", "")] if attempt.hold else []
        if attempt.ended_at and not (job.state.final and attempt is job.attempts[-1]):
            changes.append((attempt.ended_at, "pending", ""))
    if job.array and job.started_at:
        changes.append((job.started_at, "running", ""))
    for at, by in job.suspensions:
        runs = any(one.started_at <= at < (one.ended_at or math.inf) for one in job.attempts)
        changes.append((at, (("pending", "held"), ("running", "suspended"))[runs][bool(by)], by))
    changes += [(job.ended_at, job.state.value, "")] if job.ended_at else []
    changes.sort(key=lambda change: change[0])
    return [replies.Change(at=timestamp(at), state=state, note=note) for at, state, note in changes]


def hold(kept: Hold) -> replies.Hold:
    left = round(max(0.0, kept.until - time.time()), 3)
    return replies.Hold(
        since=timestamp(kept.since), until=timestamp(min(kept.until, _END_OF_CALENDAR)), seconds_left=left
    )


def detail(service: JobService, job: Job, folder: str) -> replies.JobDetail:
    placed = {(task.key.role, task.key.index): task for task in job.tasks}
    return replies.JobDetail(
        **vars(summary(service, job)),
        folder=folder,
        code=code_of(job.spec),
        warnings=[
            f"{one.title}.\n{one.detail}" for one in ([] if isinstance(job, Veiled) else service.alerts.about(job.id))
        ],
        suggestions=[
            replies.Saving(key=one.key, role=one.role, asked=one.asked, suggested=one.suggested, message=one.message)
            for one in (() if isinstance(job, Veiled) else savings(job))
        ],
        after=list(job.spec.after),
        debug_hold_s=job.spec.debug_hold,
        interactive=job.spec.interactive,
        terminal=job.spec.terminal,
        condition=str(job.spec.condition) if job.spec.condition else None,
        not_before=timestamp(job.spec.not_before),
        history=_history(job),
        roles=[
            replies.Role(
                name=role.name,
                replicas=role.replicas,
                **_amounts(role.resources),
                command=list(role.command),
                script=role.script,
                image=role.image,
                disk_mb=mebibytes(role.disk),
                mounts=list(map(str, role.mounts)),
                volumes=list(map(str, role.volumes)),
                memory_limit_mb=mebibytes(role.most_memory),
                workdir=role.workdir,
                input=role.input,
                output=role.output.path if role.output else None,
                errors=role.errors.path if role.errors else None,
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
                state=_attempt_state(job, attempt),
                exit_code=attempt.outcome.exit.code if attempt.outcome and (attempt.ended_at or attempt.hold) else None,
                started_at=timestamp(attempt.started_at),
                ended_at=timestamp(attempt.ended_at),
                diagnosis=_diagnosis(service, job, attempt.outcome),
                nodes=list(attempt.nodes),
                peak_memory_mb=mebibytes(attempt.peak_memory),
                peak_disk_mb=mebibytes(attempt.peak_disk),
                excused=attempt.excused,
            )
            for attempt in (*job.attempts[:-1], *(lifecycle.measured(job, last) for last in job.attempts[-1:]))
        ],
    )


def code_of(spec: JobSpec) -> replies.Code | None:
    if (code := spec.code) is None:
        return None
    git = code.git and re.sub(r"(?<=://)[^/]*@", "", code.git)  # without a password
    return replies.Code(snapshot=None if git else code.snapshot, git=git, revision=code.revision)


def frame(service: JobService, item: Piece | Progress) -> frames.Output | frames.Status:
    if isinstance(item, Progress):
        return frames.Status(job=summary(service, item.job), first_attempt=item.first_attempt, last=item.last)
    key, run = item.key, item.run
    return frames.Output(
        source=str(key), label=item.label, attempt=key.attempt, stream=run.stream, offset=run.offset, data=run.data
    )


def _attempt_state(job: Job, attempt: Attempt) -> str:
    if not (attempt.outcome and attempt.ended_at):
        return job.state.value
    cause = attempt.outcome.exit.cause
    return cause.value if cause in (Cause.PREEMPTED, Cause.STALLED) else attempt.outcome.state.value


def _task(job: Job, role: str, index: int, task: Task | None) -> replies.Task:
    placement, exit = (task.placement, task.exit) if task else (None, None)
    return replies.Task(
        role=role,
        index=index,
        state=_task_state(job, task),
        node=task.node if task else None,
        gpus=list(placement.gpus) if placement else [],
        address=placement.address if placement else None,
        port=placement.port if placement else None,
        ports={name: list(ports) for name, ports in placement.ports.items()} if placement else {},
        restarts=task.key.run if task else 0,
        restarted_after=task.restarted_after if task else None,
        exit_code=task.result.code if task and task.result else None,
        started_at=timestamp(task.started_at if task else None),
        ended_at=timestamp(exit.at if exit else None),
    )


def _task_state(job: Job, task: Task | None) -> str:
    if task is None:
        return "stopped" if job.state.final else "pending"
    if task.exit and task.exit.cause is Cause.STALLED:
        return "stalled"
    if task.exit:
        told = task.exit.cause in (Cause.STOPPED, Cause.PREEMPTED)
        return "succeeded" if task.exit.succeeded else "stopped" if told else "failed"
    if job.state in ("suspended", "stopping"):
        return job.state.value
    if task.kept:
        return "debugging" if job.hold else "succeeded" if task.kept.succeeded else "failed"
    return "running" if task.started_at else "starting"


def _array(job: Job) -> replies.Array | None:
    if not (job.array and job.spec.array):
        return None
    return replies.Array(
        indices=str(job.spec.array.indices),
        max_running=job.spec.array.max_running,
        size=len(job.spec.array.indices),
        waiting=len(job.array.waiting) + job.array.unfinished - job.array.running,
        running=job.array.running - job.array.debugging,
        debugging=job.array.debugging,
        unstarted=str(job.array.waiting),
        succeeded=job.array.succeeded,
        failed=job.array.failed,
        stopped=job.array.stopped,
    )


def _diagnosis(service: JobService, job: Job, outcome: Outcome | None) -> replies.Diagnosis | None:
    found = service.diagnosis(job, outcome)
    return replies.Diagnosis(**asdict(found)) if found else None


def mebibytes(size: int | None) -> int | None:
    return None if size is None else max(1, round(size / MIB))


def _amounts(resources: Resources) -> dict[str, Any]:
    return {
        "gpus": resources.gpus,
        "cpus": cpu_count(resources.millicpus),
        "memory_mb": math.ceil(resources.memory / MIB),
    }


@overload
def timestamp(at: float) -> str: ...
@overload
def timestamp(at: None) -> None: ...
def timestamp(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).isoformat(timespec="microseconds")[:-6] + "Z"
