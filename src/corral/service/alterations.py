"""The use cases that reach into a submitted job: changing what it asks for, and signalling it."""

import asyncio
import math
import signal
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

from corral.model import deadlines
from corral.model.errors import Conflict, Refusal, did_you_mean, quoted
from corral.model.events import Modify, Signal
from corral.model.job import Job, JobId
from corral.model.quantities import round_duration
from corral.model.spec import JobSpec
from corral.service.admission import Admitted
from corral.service.callers import Caller
from corral.service.jobs import JobService

_AT_ANY_TIME = ("name", "project", "group", "time_limit", "notify", "notify_on", "notify_if_possible", "priority")
_SIGNALS = {name.removeprefix("SIG"): int(number) for name, number in signal.Signals.__members__.items()}


@dataclass(frozen=True, slots=True)
class AlterationService:
    jobs: JobService

    async def modify(
        self, caller: Caller, reference: str, change: Callable[[JobSpec], tuple[JobSpec, list[str]]]
    ) -> tuple[Job, list[str]]:
        """The changed job is checked as a new one would be. It keeps its number and its age."""
        jobs, job = self.jobs, await self.jobs.directory.get(reference, caller.name)
        caller.must_own(job, "change it")
        if job.id.element is not None:
            raise Refusal(f"An array's elements cannot differ. Change the whole of job {job.id.number}.")
        if job.state.final:
            raise Conflict(f"Job {job.id} has already ended.")
        spec, warnings = change(job.spec)
        owner, origin = replace(jobs.roster.caller(job.user), admin=caller.admin), await jobs.origin(caller, job)
        admitted, more = await asyncio.to_thread(jobs.admission.admit_spec, owner, spec, origin)
        if spec.priority == job.spec.priority:  # an admin may have raised it
            admitted = replace(admitted, spec=replace(admitted.spec, priority=spec.priority))
        await jobs.control.call(lambda now: self._apply(job, admitted, caller, now))
        return await jobs.directory.get(job.id), warnings + more

    def _apply(self, seen: Job, admitted: Admitted, caller: Caller, now: float) -> None:
        ledger, spec = self.jobs.control.ledger, admitted.spec
        job = ledger.find(seen.id) or seen
        if job.spec != seen.spec:
            raise Conflict(f"Job {job.id} was changed meanwhile. Try again.")
        if _indices(spec) != _indices(job.spec):
            raise Refusal("An array's indices cannot be changed, only how many run at a time.")
        if job.started_at is not None:
            _check_started(job, spec, caller)
            more = (spec.time_limit or math.inf) - (job.spec.time_limit or math.inf)
            if more > 0 and (end := self.jobs.latest_end(job)) and (deadlines.ends_at(job) or now) + more > end:
                left = round_duration(max(0, end - now))
                raise Conflict(f"Kubernetes ends the pod of job {job.id} in {left}, and that cannot be put off.")
        if spec.condition and self._leads_back(job.id.number, [JobId.parse(t.job) for t in spec.condition.terms()]):
            raise Refusal(f"With that condition, job {job.id} would wait for itself.")
        if spec.queue != job.queue:
            self.jobs.check_queues(job.user, [admitted])
        ledger.modify(job.id, Modify(now, spec, admitted.after))

    def _leads_back(self, number: int, others: list[JobId | None]) -> bool:
        seen: set[int] = set()
        while others:
            if (other := others.pop()) and other.number not in seen:
                seen.add(other.number)
                others += job.waiting_for if (job := self.jobs.control.ledger.jobs.get(JobId(other.number))) else ()
        return number in seen

    async def signal(self, caller: Caller, reference: str, name: str) -> Job:
        """To every process of the job, or of the array's running elements."""
        job, number, ledger = (
            await self.jobs.directory.get(reference, caller.name),
            _parse_signal(name),
            self.jobs.control.ledger,
        )
        caller.must_own(job, "signal it")

        def send(now: float) -> None:
            ids = ledger.elements_of(job.id.number) if job.array else [job.id]
            running = [one for one in map(ledger.jobs.get, ids) if one and one.live_tasks and not one.stop_requested]
            if not running:
                raise Conflict(f"Job {job.id} is not running.")
            for one in running:
                ledger.apply(one.id, Signal(now, number))

        await self.jobs.control.call(send)
        return await self.jobs.directory.get(job.id)


def _indices(spec: JobSpec) -> object:
    return spec.array and spec.array.indices


def _check_started(job: Job, spec: JobSpec, caller: Caller) -> None:
    free = (*_AT_ANY_TIME, "array")
    if any(getattr(spec, one.name) != getattr(job.spec, one.name) for one in fields(spec) if one.name not in free):
        raise Conflict(
            f"Job {job.id} has started, so only its name, project, group, priority and time limit can change."
        )
    longer = job.spec.time_limit and (spec.time_limit or float("inf")) > job.spec.time_limit
    if longer and not caller.admin:
        raise Conflict(f"Job {job.id} has started, and others are planned around its end. Only an admin can extend it.")


def _parse_signal(text: str) -> int:
    name = text.strip().upper().removeprefix("SIG")
    if number := _SIGNALS.get(name) or next((one for one in _SIGNALS.values() if str(one) == name), None):
        return number
    raise Refusal(f"{quoted(text)} is not a signal.{did_you_mean(name, _SIGNALS)}")
