"""Replays a trace. The scheduler sees each job's time limit, and never its real run time."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from corral.model.errors import Refusal, quoted
from corral.model.indices import IndexSet
from corral.model.quantities import counted
from corral.model.resources import Resources
from corral.model.trace import TraceJob
from corral.scheduling.replay import Replay
from corral.scheduling.requests import NEVER, Needs, Request, RequestId
from corral.scheduling.scheduler import Scheduler, Setup

_ONCE = IndexSet.of([0])


@dataclass(frozen=True, slots=True)
class Stretch:
    job: TraceJob
    start: float
    end: float
    nodes: tuple[int, ...]
    complete: bool  # otherwise it was preempted, and the job starts over


@dataclass(frozen=True, slots=True)
class Schedule:
    stretches: tuple[Stretch, ...]
    refused: tuple[tuple[TraceJob, str], ...]  # by a queue's limits, as the live server would have
    gpus: int


@dataclass(frozen=True, slots=True)
class Figures:
    """A job's wait is the time from its submit to the start of the run that completes it."""

    jobs: int
    mean_wait_s: float
    p95_wait_s: float
    max_wait_s: float
    utilisation: float  # completed GPU-time, over what the cluster had from the first submit to the last end
    preemptions: int
    refused: int


def simulate(jobs: Sequence[TraceJob], setup: Setup, progress: Callable[[int], None] = lambda _: None) -> Schedule:
    """`progress` hears now and then how many jobs are done. Raises `Refusal` for a job that fits no nodes."""
    jobs = sorted(jobs, key=lambda job: job.submit)
    scheduler = Scheduler(setup)
    requests = _requests(jobs, scheduler)
    replay = Replay(scheduler, lambda allocation: allocation.started_at + jobs[allocation.unit.job].run)
    numbers = {node.name: number for number, node in enumerate(setup.nodes)}
    stretches: list[Stretch] = []
    refused: list[tuple[TraceJob, str]] = []
    unfinished: Counter[tuple[str, str]] = Counter()
    arrived = done = 0
    while (now := min(replay.next_end, jobs[arrived].submit if arrived < len(jobs) else NEVER)) < NEVER:
        for allocation, complete in replay.finish(now):
            nodes = tuple(dict.fromkeys(numbers[name] for name, _ in allocation.slots))
            stretches.append(Stretch(jobs[allocation.unit.job], allocation.started_at, now, nodes, complete))
            if complete:
                unfinished[allocation.request.queue, allocation.request.user] -= 1
                done += 1
                if not done % 500:
                    progress(done + len(refused))
        while arrived < len(jobs) and jobs[arrived].submit <= now:
            request, fault = requests[arrived]
            own = (request.queue, request.user)
            if fault := fault or scheduler.books.queue(request.queue).refusal(request.user, unfinished[own], 1):
                refused.append((jobs[arrived], fault))
            else:
                unfinished[own] += 1
                scheduler.submit(request)
            arrived += 1
        replay.plan(now)
    return Schedule(tuple(stretches), tuple(refused), scheduler.books.idle.free.gpus)


def figures(schedule: Schedule) -> Figures:
    complete = [stretch for stretch in schedule.stretches if stretch.complete]
    if not complete:
        return Figures(0, 0, 0, 0, 0, 0, len(schedule.refused))
    waits = sorted(stretch.start - stretch.job.submit for stretch in complete)
    span = max(stretch.end for stretch in complete) - min(stretch.job.submit for stretch in complete)
    work = sum(stretch.job.run * stretch.job.gpus for stretch in complete)
    return Figures(
        jobs=len(waits),
        mean_wait_s=round(sum(waits) / len(waits), 3),
        p95_wait_s=round(waits[int(0.95 * (len(waits) - 1))], 3),
        max_wait_s=round(waits[-1], 3),
        utilisation=round(work / (span * schedule.gpus), 4) if work else 0,
        preemptions=len(schedule.stretches) - len(complete),
        refused=len(schedule.refused),
    )


def _requests(jobs: Sequence[TraceJob], scheduler: Scheduler) -> list[tuple[Request, str | None]]:
    """Each job's request, and why its queue would refuse it."""
    books = scheduler.books
    node_gpus = max(1, books.idle.most_gpus)
    default = next((queue for queue in books.queues.values() if queue.default), books.queue(""))

    @cache
    def needs_of(gpus: int, queue: str) -> tuple[Needs, bool, str | None]:
        # A trace says nothing of CPUs, so a task takes the least there is.
        needs = Needs(((Resources(min(gpus, node_gpus), 1), max(1, -(-gpus // node_gpus))),))
        return needs, books.fits_open_nodes(needs), scheduler.misfit(needs, queue)

    requests = []
    for number, job in enumerate(jobs):
        queue = books.queues.get(job.queue, default)
        needs, fits, fault = needs_of(job.gpus, queue.name)
        if not fits:
            ((need, count),) = needs.shape
            have = sum(host.capacity.holds(need) for host in books.idle.open)
            wants = f"{counted(job.gpus, 'GPU')}, as {counted(count, 'node')} with {need.gpus}"
            raise Refusal(f"{job.line}: Job {quoted(job.name)} needs {wants}. The cluster has {have:,} such.")
        try:
            limit = queue.time_limit(job.limit)
        except Refusal as refusal:
            limit, fault = None, str(refusal)
        request = Request(RequestId(number), needs, _ONCE, job.user, queue.name, job.submit, limit or NEVER)
        requests.append((request, fault))
    return requests
