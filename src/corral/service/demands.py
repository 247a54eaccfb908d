"""A job in the scheduler's terms: what it waits for, and what it holds."""

from collections.abc import Iterable

from corral.model import lifecycle
from corral.model.indices import IndexSet
from corral.model.job import Job, JobId, Task
from corral.model.spec import JobSpec, Role
from corral.scheduling.requests import Allocation, Request, RequestId, Shape, Unit


def shapes(spec: JobSpec) -> dict[str, Shape]:
    """What must fit at once, by the role in its `RequestId`."""
    if spec.gang:
        return {"": tuple((role.resources, role.replicas) for role in spec.roles)}
    return {role.name: ((role.resources, 1),) for role in spec.roles}


def requests(job: Job) -> list[Request]:
    if not lifecycle.wants_resources(job):
        return []
    spec, found = job.spec, []
    for role, shape in shapes(spec).items():
        if role:
            copies = lifecycle.unplaced(job, spec.role(role))
        else:
            copies = job.array.waiting if job.array else IndexSet.of([job.id.element or 0])
        if copies:
            request_id = RequestId(job.id.number, role, job.id.element)
            found.append(
                Request(request_id, shape, copies, spec.priority, spec.array.max_running if spec.array else None)
            )
    return found


def allocations(job: Job, changed: Iterable[Task]) -> list[Allocation]:
    """The allocations that the changed tasks belong to. One with no slots has ended."""
    needs = {role.name: role.resources for role in job.spec.roles}

    def allocation(role: str, copy: int, tasks: Iterable[Task]) -> Allocation:
        slots = tuple((task.placement.node, needs[task.key.role]) for task in tasks if task.exit is None)
        return Allocation(Unit(job.id.number, role, copy), slots)

    if job.spec.gang:
        return [allocation("", job.id.element or 0, job.tasks)]
    latest = {task.key.label: task for task in job.tasks}
    return [allocation(task.key.role, task.key.index, filter(None, [latest.get(task.key.label)])) for task in changed]


def started_tasks(spec: JobSpec, start: Allocation) -> tuple[JobId, list[tuple[Role, int, str]]]:
    """Whose start this is, and the role, index and node of each of its tasks."""
    unit = start.unit
    if unit.role:
        tasks = [(spec.role(unit.role), unit.copy)]
    else:
        tasks = [(role, index) for role in spec.roles for index in range(role.replicas)]
    placed = [(role, index, node) for (role, index), (node, _) in zip(tasks, start.slots, strict=True)]
    return JobId(unit.job, unit.copy if spec.array else None), placed
