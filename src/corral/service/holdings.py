"""Keeps the scheduler's and the backend's books in step with each job."""

from corral.backends.protocol import Backend
from corral.model.job import Job, Task, TaskKey
from corral.scheduling.scheduler import Scheduler
from corral.service import demands


class Holdings:
    def __init__(self, scheduler: Scheduler, backend: Backend) -> None:
        self._scheduler, self._backend = scheduler, backend
        self.live: dict[TaskKey, Task] = {}

    def replace(self, old: Job | None, new: Job | None) -> None:
        """`old` must be what the books last heard of the job."""
        before = {request.id: request for request in demands.requests(old)} if old else {}
        respecified = bool(old and new and old.spec is not new.spec)
        while respecified and before:  # it may have changed queues
            self._scheduler.withdraw(before.popitem()[0])
        for request in demands.requests(new) if new else ():
            if before.pop(request.id, None) != request:
                self._scheduler.submit(request)
        for request_id in before:
            self._scheduler.withdraw(request_id)

        were = {task.key: task for task in differing(old, new) if task.exit is None}
        are = {task.key: task for task in differing(new, old) if task.exit is None}
        changed = [self.live.pop(key) for key in were if key not in are]
        for task in changed:
            self._backend.free(task.placement)
        for key, task in are.items():
            self.live[key] = task
            if key not in were:
                self._backend.hold(task.placement)
            if key not in were or task.preempted_at != were[key].preempted_at:
                changed.append(task)
        if old and new and (respecified or old.paused != new.paused or old.attempts is not new.attempts):
            changed += new.live_tasks  # their ends have moved
        if changed and (job := new or old):
            for unit, allocation in demands.allocations(job, changed, self._scheduler.books.setup.grace).items():
                if new and allocation:
                    self._scheduler.occupy(allocation)
                else:
                    self._scheduler.release(unit)


def differing(job: Job | None, other: Job | None) -> list[Task]:
    """The tasks of one version of a job that the other version does not share."""
    if job is None or (other and job.tasks is other.tasks):
        return []
    shared = set(map(id, other.tasks)) if other else ()
    return [task for task in job.tasks if id(task) not in shared]
