"""Counts and timings that are kept up with each commit, so that reading them never walks the jobs."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from corral.model.job import Cause, Exit, Job, JobId, State, Task
from corral.store.writer import Changes

LOOP_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
WAIT_BOUNDS = (1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 4 * 3600.0, 12 * 3600.0, 86400.0, 3 * 86400.0, 7 * 86400.0)
_REASONS_TO_STOP = (Cause.PREEMPTED, Cause.IDLE, Cause.TIME_LIMIT)


class Spread:
    """How many values lay at or below each bound and above the one before. The last count is of those above all."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds, self.counts, self.total = bounds, [0] * (len(bounds) + 1), 0.0

    def add(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += max(0, value)


@dataclass(slots=True)
class QueueVitals:
    """An array counts as its elements."""

    jobs: Counter[State] = field(default_factory=Counter)  # the unfinished ones
    pending_gpus: int = 0
    pending_since: dict[JobId, float] = field(default_factory=dict)  # the longest wait first
    submitted: int = 0
    ended: Counter[State] = field(default_factory=Counter)
    waits: Spread = field(default_factory=lambda: Spread(WAIT_BOUNDS))  # from submit to the first start


class Vitals:
    """It lives on the event loop."""

    def __init__(self, unfinished: Iterable[Job]) -> None:
        self.queues: defaultdict[str, QueueVitals] = defaultdict(QueueVitals)
        self.exits: Counter[Cause] = Counter()
        self.planning, self.committing = Spread(LOOP_BOUNDS), Spread(LOOP_BOUNDS)
        self.failed_commits = 0
        self.is_failing = False
        self._began: float | None = None
        self._planned = 0.0
        for job in sorted(unfinished, key=_waits_since):
            self._count(job, +1)
            if job.state is State.PENDING:
                self.queues[job.queue].pending_since[job.id] = _waits_since(job)

    @property
    def round_age(self) -> float:
        """For how long the control loop has been in its present round, if it is in one."""
        return 0.0 if self._began is None else time.monotonic() - self._began

    def begin_round(self) -> None:
        self._began = time.monotonic()

    def planned(self) -> None:
        self._planned = time.monotonic()
        self.planning.add(self.round_age)

    def failed(self) -> None:
        self._began, self.is_failing = None, True
        self.failed_commits += 1

    def committed(self, changes: Changes, now: float) -> None:
        self._began = None
        if not changes:
            return
        self.is_failing = False
        self.committing.add(time.monotonic() - self._planned)
        for before, job in changes.jobs:
            self._follow(before, job, now)
        self.exits.update(exit.cause for _, exit in new_exits(changes))

    def _follow(self, before: Job | None, job: Job, now: float) -> None:
        queue = self.queues[job.queue]
        if before:
            self._count(before, -1)
            if job.state is not State.PENDING or job.queue != before.queue:
                self.queues[before.queue].pending_since.pop(job.id, None)
        elif job.id.element is None:
            queue.submitted += len(job.spec.array.indices) if job.spec.array else 1
        self._count(job, +1)
        if job.state is State.PENDING:
            queue.pending_since.setdefault(job.id, now)
        if job.array:
            return
        if job.started_at is not None and not (before and before.started_at is not None):
            queue.waits.add(job.started_at - job.submitted_at)
        if job.state.final:
            queue.ended[job.state] += 1

    def _count(self, job: Job, sign: int) -> None:
        if job.state.final:
            return
        state, count, queue = job.state, 1, self.queues[job.queue]
        if job.array:  # the elements that have started have records of their own
            is_held = job.paused or job.waiting_for or job.over_limit or job.retry_at
            state, count = State.HELD if is_held else State.PENDING, len(job.array.waiting)
        queue.jobs[state] += sign * count
        if state is State.PENDING:
            queue.pending_gpus += sign * count * sum((role.gpus or 0) * role.replicas for role in job.spec.roles)


def new_exits(changes: Changes) -> list[tuple[Task, Exit]]:
    """A task that has ended may still change, as when its rest is over."""
    if not (ended := [(is_new, task, task.exit) for is_new, task in changes.tasks if task.exit]):
        return []
    were_live = {task.key for before, _ in changes.jobs if before for task in before.live_tasks}
    jobs = {job.id: job for _, job in changes.jobs}
    fresh = ((task, exit) for is_new, task, exit in ended if is_new or task.key in were_live)
    return [(task, _with_reason(jobs[task.key.job], task, exit)) for task, exit in fresh]


def _with_reason(job: Job, task: Task, exit: Exit) -> Exit:
    """A task knows only that it was stopped. Its attempt knows why."""
    outcome = next((one.outcome for one in reversed(job.attempts) if one.number == task.key.attempt), None)
    if exit.cause is Cause.STOPPED and outcome and outcome.exit.cause in _REASONS_TO_STOP:
        return replace(exit, cause=outcome.exit.cause)
    return exit


def _waits_since(job: Job) -> float:
    """As near as the store knows it."""
    return (job.attempts[-1].ended_at if job.attempts else None) or job.submitted_at
