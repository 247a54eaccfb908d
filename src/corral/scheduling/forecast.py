"""When a job will start, found by running the scheduler forward with every job lasting to its limit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from corral.model.job import JobId
from corral.scheduling.replay import Replay
from corral.scheduling.requests import NEVER, Allocation, Request, Unit
from corral.scheduling.scheduler import Scheduler


class Deferred(NamedTuple):
    """Requests that the scheduler has not seen yet. The forecast takes it that the jobs before them succeed."""

    requests: tuple[Request, ...]
    after: tuple[JobId, ...] = ()
    not_before: float = 0.0


class Forecast(NamedTuple):
    start: float | None
    preempts: bool = False
    gave_up: bool = False  # otherwise no start means that it waits for something with no known end


def forecast(
    scheduler: Scheduler,
    now: float,
    job: JobId,
    deferred: Sequence[Deferred] = (),
    returning: frozenset[Unit] = frozenset(),
    out_of_time: Callable[[], bool] = lambda: False,
) -> Forecast:
    """The next start of the job, or of that element. It uses the scheduler up, so hand it a copy."""

    def end_of(allocation: Allocation) -> float:
        overdue = allocation.ends_at < now and not allocation.leaving  # it has had its warning, and takes its grace
        return max(now, allocation.ends_at + overdue * scheduler.books.setup.grace)

    replay, gates, preempts = Replay(scheduler, end_of, returning), _Gates(scheduler, deferred), False
    while True:
        for allocation, done in replay.finish(now):
            if done:
                gates.ended(allocation.unit)
        gates.open(now)
        plan = replay.plan(now)
        preempts |= any(claimant.id.job == job.number for _, claimant in plan.preemptions)
        for start in plan.starts:
            if start.unit.job == job.number and job.element in (None, start.unit.copy):
                return Forecast(now, preempts)
        if (now := min(replay.next_end, gates.next_time, scheduler.due or NEVER)) == NEVER:
            return Forecast(None)
        if out_of_time():
            return Forecast(None, gave_up=True)


class _Gates:
    """Submits each deferred request when its turn comes."""

    def __init__(self, scheduler: Scheduler, deferred: Sequence[Deferred]) -> None:
        self._scheduler, self._deferred = scheduler, deferred
        self._left = [set(one.after) for one in deferred]
        self._ready = [number for number, one in enumerate(deferred) if not one.after]
        self._unsent = Counter(request.id.job for one in deferred for request in one.requests)
        self._behind: defaultdict[JobId, list[int]] = defaultdict(list)
        for number, one in enumerate(deferred):
            for other in one.after:
                self._behind[other].append(number)

    @property
    def next_time(self) -> float:
        return min((self._deferred[number].not_before for number in self._ready), default=NEVER)

    def ended(self, unit: Unit) -> None:
        books = self._scheduler.books
        whole = not (unit.job in books.requests or unit.job in books.running or self._unsent[unit.job])
        for done in [JobId(unit.job, unit.copy), *([JobId(unit.job)] if whole else [])]:
            for number in self._behind.pop(done, ()):
                self._left[number].discard(done)
                if not self._left[number]:
                    self._ready.append(number)

    def open(self, now: float) -> None:
        for number in [number for number in self._ready if self._deferred[number].not_before <= now]:
            self._ready.remove(number)
            for request in self._deferred[number].requests:
                self._unsent[request.id.job] -= 1
                self._scheduler.submit(request)
