"""Finding jobs, by number, by name, or by the name of a pod. What it returns is committed."""

import asyncio
import re
import time
from collections.abc import Callable

from corral.model import arrays, kinds, workloads
from corral.model.errors import NotFound, Refusal, did_you_mean, quoted
from corral.model.job import Job, JobId
from corral.service.ledger import Ledger
from corral.store.reader import JobFilter, Reader

RECENT = 24 * 3600  # how long a job that has ended stays in the usual listing
MAX_MATCHES = 1000
_NAMED_ELEMENT = re.compile(r"(.+)\[(\d{1,9})\]", re.ASCII)


class Directory:
    def __init__(self, reader: Reader, ledger: Ledger, queue_named: Callable[[str], str] = str) -> None:
        self._reader, self._ledger, self._queue_named = reader, ledger, queue_named

    async def get(self, reference: str | JobId, user: str | None = None) -> Job:
        """A name means the job of `user`, if they have one of that name."""
        job_id = JobId.parse(reference) if isinstance(reference, str) else reference
        if job_id and (job := self._ledger.committed(job_id)):
            return job
        return await asyncio.to_thread(self.stored, str(reference), user)

    async def locate(self, reference: str, user: str) -> tuple[Job, str | None]:
        """With the task, as ROLE.INDEX, if the reference is the name of a pod."""
        if JobId.parse(reference):
            return await self.get(reference), None
        job_id, task = await asyncio.to_thread(self._resolve, reference, user)
        return await self.get(job_id), task

    async def listed(self, wanted: JobFilter) -> list[Job]:
        """Unfinished jobs come from memory, which is quicker and has their tasks."""
        ledger = self._ledger
        found = await asyncio.to_thread(self._reader.listing_besides, wanted, ledger.jobs)
        latest = (ledger.committed(one) if isinstance(one, JobId) else one for one in found)
        jobs = [job for job in latest if job and (not wanted.states or job.state in wanted.states)]
        if len(jobs) < len(found):  # one has moved on since the query, and a short page would read as the last
            jobs = await asyncio.to_thread(self._reader.listing, wanted)
        return [ledger.committed(job.id) or job if job.attempt else job for job in jobs]

    def objects_named(self, name: str, queue: str | None, kind: str | None) -> list[Job]:
        """The jobs of this name that are neither deleted nor expired, the newest first. It blocks."""
        now = time.time()
        numbers = self._reader.listed(now - RECENT, queue, None, (name, []), MAX_MATCHES)
        jobs = filter(None, (self._reader.job(JobId(number)) for number in numbers))
        return [job for job in jobs if kind in (None, workloads.kind_of(job)) and not workloads.has_expired(job, now)]

    def stored(self, reference: str, user: str | None = None) -> Job:
        """Blocks on the database."""
        job_id = JobId.parse(reference) or self._resolve(reference, user)[0]
        if job := arrays.find(job_id, self._reader.job):
            return job
        if job_id.element is not None and (whole := self._reader.job(JobId(job_id.number))):
            has = f"has the elements {whole.spec.array.indices}" if whole.spec.array else "is not an array"
            raise NotFound(f"There is no job {job_id}: job {whole.id} {has}.")
        raise NotFound(f"There is no job {job_id}.")

    def own(self, user: str, reference: str) -> list[JobId]:
        """As a condition names jobs: a name is the user's latest job of that name, and `name*` all recent ones."""
        if JobId.parse(reference):
            return [self.stored(reference).id]
        match = _NAMED_ELEMENT.fullmatch(reference)
        name, element = (match[1], f"[{match[2]}]") if match else (reference, "")
        if not name.isprintable():
            numbers = []
        elif name.endswith("*"):
            numbers = self._reader.own_named(user, name[:-1], time.time() - RECENT, MAX_MATCHES + 1)
        else:
            numbers = self._reader.own_named(user, name, None, 1)
        if not numbers:
            raise NotFound(f"You have no job named {quoted(name)}.")
        if len(numbers) > MAX_MATCHES:
            raise Refusal(f"{quoted(name)} fits over {MAX_MATCHES:,} jobs.")
        return [self.stored(f"{number}{element}").id for number in reversed(numbers)]

    def _resolve(self, reference: str, user: str | None) -> tuple[JobId, str | None]:
        """A job's own name comes first, whatever it looks like. Then it is read as [NAMESPACE/][KIND/]NAME."""
        try:
            return self._by_name(reference, user), None
        except NotFound:
            if found := self._as_object(reference, user):
                return found
            raise
        except Refusal:  # of several, one may be a manifest's object, and the others deleted
            own = user and self._reader.own_named(user, reference, None, 1)
            current = [job for job in self.objects_named(reference, None, None) if job.user == user or not own]
            if len(current) == 1 and current[0].spec.identity:
                return current[0].id, None
            raise

    def _as_object(self, reference: str, user: str | None) -> tuple[JobId, str | None] | None:
        *before, name = reference.split("/")
        kind = kinds.kind_named(before[-1]) if before else None
        if kind not in kinds.WORKLOADS:
            kind = None
        if len(places := before[:-1] if kind else before) > 1 or not reference.isprintable():
            return None
        queue = self._queue_named(places[0]) if places else None
        if before and (jobs := self.objects_named(name, queue, kind)):
            return _only(name, [job for job in jobs if job.spec.identity] or jobs, user).id, None

        def fitting(numbers: list[int]) -> list[Job]:
            jobs = filter(None, (self._reader.job(JobId(number)) for number in numbers))
            return [job for job in jobs if queue in (None, job.queue)]

        for job in fitting(workloads.numbers_in(name)):
            if kind in (None, kinds.POD) and (pod := workloads.pod_named(job, name)):
                return pod
            if kind in (None, workloads.kind_of(job)) and name == workloads.numbered_name(job):
                return job.id, None
        if (number := JobId.parse(name)) and fitting([number.number]):
            return number, None
        gone = [job for job in fitting(self._reader.named(name, 20)) if kind in (None, workloads.kind_of(job))]
        return (([job for job in gone if job.user == user] or gone)[0].id, None) if gone else None

    def _by_name(self, name: str, user: str | None) -> JobId:
        def named(name: str) -> list[int]:
            return (self._reader.own_named(user, name, None, 6) if user else []) or self._reader.named(name, 6)

        element = None
        numbers = named(name) if name.isprintable() else []
        if not numbers and name.isprintable() and (match := _NAMED_ELEMENT.fullmatch(name)):
            numbers, element = named(match[1]), int(match[2])
        if not numbers:
            raise NotFound(f"There is no job named {quoted(name)}.")
        if len(numbers) > 1:
            listed = ", ".join(map(str, numbers[:5])) + (" and more" if len(numbers) > 5 else "")
            raise Refusal(f"Several jobs are named {quoted(name)}: {listed}. Give the number.")
        return JobId(numbers[0], element)


def _only(name: str, jobs: list[Job], user: str | None) -> Job:
    if len(jobs := [job for job in jobs if job.user == user] or jobs) > 1:
        listed = ", ".join(str(job.id) for job in jobs[:5]) + " and more" * (len(jobs) > 5)
        raise Refusal(f"Several jobs are named {quoted(name)}: {listed}. Give the number.")
    return jobs[0]


def check_task(job: Job, task: str | None) -> None:
    """`task` is ROLE.INDEX, or a whole ROLE."""
    if task is None:
        return
    roles = job.spec.roles
    names = [name for role in roles for name in (role.name, *(f"{role.name}.{i}" for i in range(role.replicas)))]
    if task not in names:
        known = ", ".join(f"{r.name}.0" + f" to {r.name}.{r.replicas - 1}" * (r.replicas > 1) for r in roles)
        raise NotFound(f"Job {job.id} has no task {quoted(task)}.{did_you_mean(task, names)} Its tasks are: {known}.")
