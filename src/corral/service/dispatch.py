"""Asks the scheduler for a plan, and turns it into events for the jobs."""

from collections import defaultdict

from corral.backends.protocol import Backend, Exhausted
from corral.model.events import Alarm, HoldEnding, LimitChanged, PauseEnded, Placed, Preempt
from corral.model.job import Job, JobId, Placement
from corral.scheduling.requests import Allocation, Plan
from corral.scheduling.scheduler import Scheduler
from corral.service import demands
from corral.service.ledger import Ledger

SHORTAGE_RETRY = 1.0  # seconds
MAX_SHORTAGES = 10  # in one plan; the rest of its starts are then not tried


class Dispatch:
    def __init__(self, ledger: Ledger, scheduler: Scheduler, backend: Backend) -> None:
        self._ledger, self._scheduler, self._backend = ledger, scheduler, backend
        self.shortage: str | None = None  # why the backend could not take the last plan's starts

    def run(self, now: float) -> float | None:
        """Returns when to run again if no event comes first."""
        ledger = self._ledger
        for job_id in [job_id for job_id, at in ledger.alarms.items() if at <= now]:
            ledger.apply(job_id, Alarm(now))
        for job_id in [job_id for job_id, until in ledger.pausing.items() if until <= now]:
            ledger.apply(job_id, PauseEnded(now))
        for job_id in [job_id for job_id, hold in ledger.held.items() if not hold.warned and hold.warn_at <= now]:
            ledger.apply(job_id, HoldEnding(now))
        plan = self._scheduler.plan(now)
        self._start_all(plan, now)
        for unit, claimant in plan.preemptions:
            job_id = demands.job_of(ledger.jobs[JobId(unit.job)].spec, unit)
            detail = f"queue {claimant.queue} took its guarantee back for job {claimant.id.job}"
            if (job := ledger.jobs.get(job_id)) and any(demands.unit_of(job, task) == unit for task in job.live_tasks):
                ledger.apply(job_id, Preempt(now, detail, (unit.role, unit.copy) if unit.role else None))
        held: dict[JobId, bool] = {}
        for request_id, over_limit in plan.held:
            job_id = JobId(request_id.job, request_id.element)
            held[job_id] = over_limit or held.get(job_id, False)
        for job_id, over_limit in held.items():
            if (job := ledger.jobs.get(job_id)) and job.over_limit != over_limit:
                ledger.apply(job_id, LimitChanged(now, over_limit))
        retry = [now + SHORTAGE_RETRY] if self.shortage else []
        retry += filter(None, [self._scheduler.due])
        warnings = (hold.warn_at for hold in ledger.held.values() if not hold.warned)
        return min([*ledger.pausing.values(), *ledger.alarms.values(), *warnings, *retry], default=None)

    def _start_all(self, plan: Plan, now: float) -> None:
        """Starts that the backend has no ports or devices for go back to wait."""
        self.shortage = None
        groups: defaultdict[JobId, list[tuple[str, int, Placement]]] = defaultdict(list)
        returned: list[Allocation] = []
        for start in plan.starts:
            if tasks := None if len(returned) >= MAX_SHORTAGES else self._assign(start):
                groups[demands.job_of(self._ledger.jobs[JobId(start.unit.job)].spec, start.unit)] += tasks
            else:
                returned.append(start)
        for start in returned:
            self._scheduler.release(start.unit)
        for job_id, tasks in groups.items():
            self._ledger.apply(job_id, Placed(now, tuple(tasks)))
        for request_id in dict.fromkeys(start.request.id for start in returned):
            for request in demands.requests(self._ledger.jobs[JobId(request_id.job, request_id.element)]):
                self._scheduler.submit(request)

    def _assign(self, start: Allocation) -> list[tuple[str, int, Placement]] | None:
        placed: list[tuple[str, int, Placement]] = []
        whole = self._ledger.jobs[JobId(start.unit.job)]
        job_id = demands.job_of(whole.spec, start.unit)
        job = self._ledger.jobs.get(job_id) or Job(job_id, whole.spec, whole.user, whole.submitted_at)  # a new element
        try:
            for role, index, node in demands.started_tasks(job.spec, start):
                placed.append((role.name, index, self._backend.assign(node, role, not placed, job, index)))
        except Exhausted as error:
            self.shortage = str(error)
            for _, _, placement in placed:
                self._backend.free(placement)
            return None
        return placed
