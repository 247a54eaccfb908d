"""Any job as a Job, a Deployment or a Pod, and its tasks as pods."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from corral.model.job import Job, JobId, Task
from corral.model.kinds import JOB, POD
from corral.model.pods import pod_name
from corral.model.spec import Role


@dataclass(frozen=True, slots=True)
class TaskPod:
    name: str
    job: Job
    role: Role
    index: int
    task: Task | None  # None: it waits for a place
    hindrance: tuple[str, str] | None = None  # why it has its place and has not started: a code, and a few words
    in_cluster: bool = False
    in_quota: bool = False  # its place is a namespace's quota, and Kubernetes picks the node

    @property
    def node(self) -> str | None:
        return None if self.task is None else self.task.host if self.in_quota else self.task.node

    @property
    def address(self) -> str | None:
        """Where others reach it. In a cluster only a task with peers has such a name."""
        alone = self.in_cluster and self.job.spec.task_count == 1
        return self.task.placement.address if self.task and not alone else None

    @property
    def label(self) -> str:
        return f"{self.role.name}.{self.index}"


def containers_of(role: Role) -> list[str]:
    """The main one first."""
    return [one.name for one in (role.pod.main, *role.pod.init)] if role.pod else [role.name]


def kind_of(job: Job) -> str:
    return job.spec.identity.kind if job.spec.identity else JOB


def plain_name(job: Job) -> str:
    """Other formats allow names that do not stand as one word."""
    name = job.name if job.id.element is None else job.name.removesuffix(f"[{job.id.element}]")
    return name if re.fullmatch(r"\w[\w.-]*", name) else re.sub(r"[^\w.]+", "-", name)[:50].strip("-.") or "job"


def numbered_name(job: Job) -> str:
    """For a job that shares its name."""
    return f"{plain_name(job)}-{job.id.number}"


def numbers_in(name: str) -> list[int]:
    """Those of the jobs that a pod's name, or a numbered one, may stand for."""
    return [int(part) for part in name.split("-")[1:][-3:] if re.fullmatch("[0-9]{1,18}", part)]


def has_expired(job: Job, now: float) -> bool:
    return job.ended_at is not None and job.spec.listed_for is not None and now >= job.ended_at + job.spec.listed_for


def labels_of(job: Job) -> dict[str, str]:
    return dict(job.spec.identity.labels) if job.spec.identity else {}


def pod_labels(job: Job, role: Role) -> dict[str, str]:
    template = json.loads(role.pod.template) if role.pod and role.pod.template else {}
    stated = {key: str(value) for key, value in ((template.get("metadata") or {}).get("labels") or {}).items()}
    if kind_of(job) == JOB:
        return stated | dict.fromkeys(("batch.kubernetes.io/job-name", "job-name"), plain_name(job))
    return labels_of(job) if kind_of(job) == POD else stated


def pods_of(job: Job) -> Iterator[TaskPod]:
    """Tasks beyond the job's parallelism have no pod yet, and those that never had their turn get none."""
    latest = job.tasks if job.attempt or job.state.final else ()
    placed = {(task.key.role, task.key.index): task for task in latest}
    room = (job.spec.max_running or job.spec.task_count) - sum(not task.exit or task.restarts for task in latest)
    room = 0 if job.state.final and placed else room
    for position, (role, index) in enumerate(_tasks(job)):
        task = placed.get((role.name, index))
        room -= task is None
        if task or room >= 0:
            yield TaskPod(_name(job, position), job, role, index, task)


def pod_named(job: Job, name: str) -> tuple[JobId, str] | None:
    """The job or its element, and the task as ROLE.INDEX, if the name is that of one of its pods."""
    if kind_of(job) == POD and job.spec.task_count == 1 and not job.array and name == plain_name(job):
        return job.id, f"{job.spec.roles[0].name}.0"
    part = "-(0|[1-9][0-9]{0,8})"
    ending = (part if job.array else "()") + (part if job.spec.task_count > 1 else "()")
    if not (match := re.fullmatch(re.escape(numbered_name(job)) + ending, name)):
        return None
    for position, (role, index) in enumerate(_tasks(job)):
        if position == int(match[2] or 0):
            return JobId(job.id.number, int(match[1]) if match[1] else None), f"{role.name}.{index}"
    return None


def _tasks(job: Job) -> Iterator[tuple[Role, int]]:
    return ((role, index) for role in job.spec.roles for index in range(role.replicas))


def _name(job: Job, position: int) -> str:
    tasks = job.spec.task_count
    if job.id.element is not None:
        return f"{numbered_name(job)}-{job.id.element}" + f"-{position}" * (tasks > 1)
    return pod_name(plain_name(job), job.id.number, position, tasks, kind_of(job) if tasks == 1 else None)
