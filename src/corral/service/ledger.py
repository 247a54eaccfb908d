"""The unfinished jobs in memory, and the changes to them that are not committed yet.

Every change goes through `_replace`, which derives the scheduler's and the backend's books from the job. So loading
after a restart and undoing after a failed commit need no code of their own.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable

from corral.backends.protocol import Backend, Exhausted
from corral.model import arrays, lifecycle
from corral.model.events import Command, DependencyEnded, Effect, Event, Forget, Placed, PlacementFailed, TaskEvent
from corral.model.job import Job, JobId, Placement, Task, TaskKey
from corral.model.spec import JobSpec
from corral.scheduling.requests import Allocation
from corral.scheduling.scheduler import Scheduler
from corral.service import demands
from corral.store.writer import Changes, Receipt


class Ledger:
    def __init__(
        self,
        scheduler: Scheduler,
        backend: Backend,
        stored: Callable[[JobId], Job | None],
        unfinished: Iterable[Job],
        last_job: int,
    ) -> None:
        self._scheduler, self._backend, self._stored = scheduler, backend, stored
        self.jobs: dict[JobId, Job] = {}
        self.live: dict[TaskKey, Task] = {}
        self._elements: defaultdict[int, set[JobId]] = defaultdict(set)
        self._dependents: defaultdict[int, set[JobId]] = defaultdict(set)
        self._last_job = last_job
        for job in unfinished:
            self._replace(None, job)
        self._begin()

    def _begin(self) -> None:
        self._before: dict[JobId, Job | None] = {}
        self._tasks: dict[TaskKey, tuple[bool, Task]] = {}
        self._receipts: dict[int, Receipt] = {}
        self._last_committed_job = self._last_job
        self.effects: list[Effect] = []

    def committed(self, job_id: JobId) -> Job | None:
        """The job as the store has it, if it is in memory."""
        return self._before[job_id] if job_id in self._before else self.jobs.get(job_id)

    def may_print(self, key: TaskKey) -> bool:
        """False once the exit of the task is committed: its log is then complete."""
        return key in self.live or key in self._tasks

    def find(self, job_id: JobId) -> Job | None:
        return arrays.find(job_id, lambda wanted: self.jobs.get(wanted) or self._stored(wanted))

    def uncommitted_with(self, user: str, idempotency_key: str) -> list[int]:
        keyed = (number for number, receipt in self._receipts.items() if receipt.idempotency_key == idempotency_key)
        return [number for number in keyed if self.jobs[JobId(number)].user == user]

    def add(self, spec: JobSpec, user: str, after: tuple[JobId, ...], receipt: Receipt, now: float) -> int:
        self._last_job += 1
        job = lifecycle.submitted(self._last_job, spec, user, now, after)
        self._receipts[job.id.number] = receipt
        self._put(job)
        for dependency in after:
            if (other := self.find(dependency)) and other.state.final:
                self._apply(job.id, DependencyEnded(now, dependency, other.state))
        return job.id.number

    def report(self, event: TaskEvent) -> None:
        if event.key.job in self.jobs:
            self._apply(event.key.job, event)
        else:
            self.effects.append(Forget(event.key))

    def command(self, job_id: JobId, command: Command) -> None:
        """A command to an array reaches its elements too."""
        job = self.find(job_id)
        assert job is not None
        if job.state.final:
            lifecycle.apply(job, command)  # changes nothing, but may refuse
            return
        self._apply(job_id, command)
        for element in sorted(self._elements.get(job_id.number, ())) if job.array else ():
            if not self.jobs[element].stop_requested and not self.jobs[element].state.final:
                self._apply(element, command)

    def schedule(self, now: float) -> None:
        again = True
        while again:  # a start that fails gives its resources back
            groups: defaultdict[JobId, list[Allocation]] = defaultdict(list)
            for start in self._scheduler.plan(now).starts:
                groups[demands.started_tasks(self.jobs[JobId(start.unit.job)].spec, start)[0]].append(start)
            again = not all([self._start(job_id, starts, now) for job_id, starts in groups.items()])  # noqa: C419

    def changes(self) -> Changes:
        jobs = [(before, self.jobs[job_id]) for job_id, before in self._before.items()]
        return Changes(jobs, list(self._tasks.values()), self._receipts, self._last_job)

    def confirm(self) -> None:
        """The changes are committed, and the jobs that ended leave memory."""
        for job_id in self._before:
            if self.jobs[job_id].state.final:
                self._replace(self.jobs[job_id], None)
        self._begin()

    def undo(self) -> None:
        # In two passes: a GPU may have gone from one job to another, and must be let go before it is taken back.
        for job_id in self._before:
            self._replace(self.jobs[job_id], None)
        for before in filter(None, self._before.values()):
            self._replace(None, before)
        self._last_job = self._last_committed_job
        self._begin()

    def _start(self, job_id: JobId, starts: list[Allocation], now: float) -> bool:
        spec = self.jobs[JobId(job_id.number)].spec
        placed: list[tuple[str, int, Placement]] = []
        try:
            for start in starts:
                for position, (role, index, node) in enumerate(demands.started_tasks(spec, start)[1]):
                    placed.append((role.name, index, self._backend.assign(node, role, leader=position == 0)))
        except Exhausted as error:
            for _, _, placement in placed:
                self._backend.free(placement)
            for start in starts:
                self._scheduler.release(start.unit)
            self._apply(job_id, PlacementFailed(now, str(error)))
            return False
        self._apply(job_id, Placed(now, tuple(placed)))
        return True

    def _apply(self, job_id: JobId, event: Event) -> None:
        """Apply an event, and all that follows from it for the jobs that wait on this one."""
        work = deque([(job_id, event)])
        while work:
            for ended in self._step(*work.popleft()):
                for dependent in sorted(self._dependents.get(ended.number, ()), key=lambda one: one.number):
                    for dependency in self.jobs[dependent].waiting_for:
                        if ended in (dependency, JobId(dependency.number)) and (other := self.find(dependency)):
                            work.append((dependent, DependencyEnded(event.at, dependency, other.state)))

    def _step(self, job_id: JobId, event: Event) -> list[JobId]:
        """Returns the jobs that ended."""
        array = None if job_id.element is None else self.jobs[JobId(job_id.number)]
        if array and job_id.element is not None and job_id not in self.jobs:
            array, before = arrays.take_element(array, job_id.element)
        else:
            before = self.jobs[job_id]
        after, effects = lifecycle.apply(before, event)
        self.effects += effects
        changed = [after, arrays.element_changed(array, before, after, event.at)] if array else [after]
        for job in changed:
            self._put(job)
        return [] if before.state.final else [job.id for job in changed if job.state.final]

    def _put(self, job: Job) -> None:
        before = self.jobs.get(job.id)
        if job is not before:
            self._before.setdefault(job.id, before)
            for task in _differing(job, before):
                known = self._tasks.get(task.key)
                self._tasks[task.key] = (known[0] if known else task.key not in self.live, task)
            self._replace(before, job)

    def _replace(self, old: Job | None, new: Job | None) -> None:
        if old:
            del self.jobs[old.id]
            self._index(old, set.discard)
        if new:
            self.jobs[new.id] = new
            self._index(new, set.add)
        self._sync_requests(old, new)
        self._sync_holdings(old, new)

    def _index(self, job: Job, change: Callable[[set[JobId], JobId], None]) -> None:
        entries = [(self._dependents, dependency.number) for dependency in job.waiting_for]
        if job.id.element is not None:
            entries.append((self._elements, job.id.number))
        for index, number in entries:
            change(index[number], job.id)
            if not index[number]:
                del index[number]

    def _sync_requests(self, old: Job | None, new: Job | None) -> None:
        before = {request.id: request for request in demands.requests(old)} if old else {}
        for request in demands.requests(new) if new else ():
            if before.pop(request.id, None) != request:
                self._scheduler.submit(request)
        for request_id in before:
            self._scheduler.withdraw(request_id)

    def _sync_holdings(self, old: Job | None, new: Job | None) -> None:
        were = {task.key: task for task in _differing(old, new) if task.exit is None}
        are = {task.key: task for task in _differing(new, old) if task.exit is None}
        ended = [self.live.pop(key) for key in were if key not in are]
        begun = [task for key, task in are.items() if key not in were]
        self.live.update(are)
        for task in ended:
            self._backend.free(task.placement)
        for task in begun:
            self._backend.hold(task.placement)
        if (job := new or old) and (ended or begun):
            for allocation in demands.allocations(job, ended + begun):
                if new and allocation.slots:
                    self._scheduler.occupy(allocation)
                else:
                    self._scheduler.release(allocation.unit)


def _differing(job: Job | None, other: Job | None) -> list[Task]:
    """The tasks of one version of a job that the other version does not share."""
    if job is None or (other and job.tasks is other.tasks):
        return []
    shared = set(map(id, other.tasks)) if other else ()
    return [task for task in job.tasks if id(task) not in shared]
