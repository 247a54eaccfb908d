"""The use cases for jobs: submit, look, wait and command."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from corral import documents, formats
from corral.backends.protocol import Backend
from corral.diagnosis.rules import Diagnosis
from corral.model import holds
from corral.model.errors import Refusal, StorageFailure
from corral.model.events import Command, HoldChanged, Order, Stop
from corral.model.job import Job, JobId, Outcome, State
from corral.model.people import parse_name
from corral.model.quantities import format_duration, round_duration
from corral.model.spec import JobSpec, Origin, parse_hold
from corral.service.admission import Admission, Admitted, Submission
from corral.service.alerts import AlertService
from corral.service.callers import Caller
from corral.service.causes import diagnosis_of
from corral.service.control import Control
from corral.service.directory import RECENT, Directory
from corral.service.discretion import shown_to
from corral.service.explanations import Explanations, Prospect
from corral.service.occasions import reminder
from corral.service.roster import Roster
from corral.service.site import Site
from corral.store.reader import JobFilter, Reader
from corral.store.writer import Receipt


@dataclass(frozen=True, slots=True)
class JobService:
    control: Control
    directory: Directory
    admission: Admission
    explanations: Explanations
    site: Site
    backend: Backend
    reader: Reader
    roster: Roster
    notices: Callable[[], list[str]]  # what every submitter should know about the server
    alerts: AlertService

    async def submit(self, caller: Caller, submission: Submission, key: str | None) -> tuple[list[Job], list[str]]:
        """All the jobs or none. A second submit with the same key returns the jobs of the first."""
        ledger, user = self.control.ledger, caller.name

        def earlier() -> list[int]:
            return (ledger.uncommitted_with(user, key) or self.reader.submitted_with(user, key)) if key else []

        def add(now: float) -> list[int]:
            if numbers := earlier():
                return numbers
            self.check_queues(user, admitted)
            return [ledger.add(one.spec, user, one.after, Receipt(one.origin, key), now) for one in admitted]

        warnings: list[str] = []
        try:
            admitted, warnings = await asyncio.to_thread(self._admit, caller, submission)
        except Refusal:
            # A repeat must not be refused for what the first did, such as making the name in --after ambiguous.
            if not (numbers := await self.control.call(lambda _: earlier())):
                raise
        else:
            numbers = await self.control.call(add)
        return [await self.directory.get(JobId(number)) for number in numbers], warnings + self._reminders(user)

    async def preview(self, caller: Caller, submission: Submission) -> tuple[list[tuple[JobSpec, Prospect]], list[str]]:
        """What `submit` would accept, and when each job would start."""
        admitted, warnings = await asyncio.to_thread(self._admit, caller, submission)
        self.check_queues(caller.name, admitted)
        prospects = await self.explanations.preview(caller.name, admitted)
        return list(zip((one.spec for one in admitted), prospects, strict=True)), warnings + self.notices()

    def _admit(self, caller: Caller, submission: Submission) -> tuple[list[Admitted], list[str]]:
        for file in submission.files:
            with suppress(documents.Unreadable):  # the admission says what is wrong with it
                may_store = re.search("PersistentVolumeClaim|Secret|ConfigMap", documents.decode(file.content))
                if may_store and (stored := formats.read_jobs(file.content).stored):
                    raise Refusal(
                        f"{file.name}: it has a {stored[0].identity.kind}, which is no job and would be left out. "
                        "Make all that the file holds with: corral apply -f FILE"
                    )
        return self.admission.admit(caller, submission)

    def time_running_out(self, user: str) -> list[str]:
        """Of the user's jobs that have had their warning."""
        ledger, now = self.control.ledger, time.time()
        own = (job for job in map(ledger.jobs.__getitem__, ledger.warned) if job.user == user)
        return list(islice(filter(None, (reminder(job, now) for job in own)), 3))

    def _reminders(self, user: str) -> list[str]:
        """For an owner who gets no notifications."""
        ledger, now = self.control.ledger, time.time()
        ending = [
            (job, hold.until) for job, hold in ledger.held.items() if hold.warned and ledger.jobs[job].user == user
        ]
        return self.notices() + [
            f"The debug hold of job {job_id} ends in {round_duration(until - now)}." for job_id, until in ending[:3]
        ]

    def check_queues(self, user: str, admitted: Sequence[Admitted]) -> None:
        """On the loop, so that submits which race cannot pass a limit together."""
        more: Counter[str] = Counter()
        for one in admitted:
            more[one.spec.queue or ""] += len(one.spec.array.indices) if one.spec.array else 1
        for name, count in more.items():
            if refusal := self.site.queue(name).refusal(user, self.control.ledger.unfinished[name, user], count):
                raise Refusal(refusal)

    async def listing(
        self,
        caller: Caller,
        states: list[State],
        since: float | None,
        array: str | None,
        before: int | None,
        limit: int,
        user: str | None = None,
    ) -> list[Job]:
        """The newest first, without those that ended before `since`. With `array`, its elements that have a record."""
        number = None if array is None else (await self.directory.get(array, caller.name)).id.number
        since = time.time() - RECENT if since is None and array is None else since
        wanted = JobFilter(states, since or None, number, before, limit, user and parse_name(user))
        return [shown_to(caller, job) for job in await self.directory.listed(wanted)]

    async def get(self, caller: Caller, reference: str | JobId) -> Job:
        return shown_to(caller, await self.directory.get(reference, caller.name))

    async def locate(self, caller: Caller, reference: str) -> tuple[Job, str | None]:
        job, task = await self.directory.locate(reference, caller.name)
        return shown_to(caller, job), task

    async def why(self, caller: Caller, reference: str) -> tuple[Job, Prospect | None]:
        job, prospect = await self.explanations.why(str((await self.directory.get(reference, caller.name)).id))
        if prospect and prospect.reason and prospect.reason.code == "retry_pause":  # it tells of the last failure
            prospect = replace(prospect, reason=self.explanations.reasons()(shown_to(caller, job)))
        return shown_to(caller, job), prospect

    async def folder(self, caller: Caller, job: Job) -> str:
        """Empty for one who does not own the job."""
        return (await asyncio.to_thread(self.reader.origin, job.id.number)).folder if caller.owns(job) else ""

    async def origin(self, caller: Caller, job: Job) -> Origin:
        caller.must_own(job, "see what was submitted", is_look=True)
        return await asyncio.to_thread(self.reader.origin, job.id.number)

    async def wait(self, caller: Caller, reference: str, timeout: float) -> Job:
        """The job once it has ended or is kept for debugging, or as it is at the timeout."""
        job = await self.directory.get(reference, caller.name)
        with self.control.watching(job.id.number) as changed, suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not self.control.closing:
                    if (job := await self.directory.get(job.id)).state.final or job.state is State.DEBUGGING:
                        break
                    await changed.wait()
                    changed.clear()
        return shown_to(caller, job)

    async def command(
        self, caller: Caller, references: Sequence[str], kind: type[Command]
    ) -> tuple[list[Job], list[Refusal]]:
        """All in one commit, so that stopping one job does not start the next. A refusal spares no other job."""
        ledger, refusals = self.control.ledger, list[Refusal]()
        found: list[JobId] = []
        for reference in references:
            try:
                job = await self.directory.get(reference, caller.name)
                caller.must_own(job, f"{kind.__name__.lower()} it")
                found.append(job.id)
            except Refusal as refusal:
                refusals.append(refusal)

        def apply(now: float) -> None:
            for job_id in list(found):
                try:
                    ledger.command(job_id, kind(now))
                except Refusal as refusal:
                    refusals.append(refusal)
                    found.remove(job_id)

        try:
            await self.control.call(apply)
        except StorageFailure:
            # A job may be what fills the disk. Its tasks' exit records will tell of the stop when commits work.
            keys = [key for key in ledger.live if kind is Stop and {key.job, JobId(key.job.number)} & set(found)]
            for key in keys:
                self.backend.tell(key, Order.STOP)
            if not set(found) <= {key.job for key in keys}:
                raise
        return [await self.directory.get(job_id) for job_id in found], refusals

    async def change_hold(self, caller: Caller, reference: str, length: str) -> Job:
        """Let the debug hold end so long from now, or with `max` as late as it may."""
        job, ledger = await self.directory.get(reference, caller.name), self.control.ledger
        caller.must_own(job, "change its hold")
        seconds = None if length.strip().lower() == "max" else parse_hold(length)

        def change(now: float) -> None:
            longest = self.site.debug_hold(job.queue)
            hold = holds.current(ledger.find(job.id) or job)
            latest = max(hold.since + longest, hold.until)  # the limit may have been lowered since
            if seconds is not None and now + seconds > latest:
                raise Refusal(
                    f"A debug hold in queue {job.queue} lasts at most {format_duration(longest)}, of which "
                    f"{round_duration(max(0, latest - now))} is left. To take it all, use --hold max."
                )
            until = latest if seconds is None else now + seconds
            if (end := self.latest_end(ledger.find(job.id) or job)) and until > end:
                if seconds is not None:
                    left = round_duration(max(0, end - now))
                    raise Refusal(
                        f"Kubernetes ends its pod in {left}, whatever Corral says. To take it all: --hold max"
                    )
                until = end
            ledger.apply(job.id, HoldChanged(now, until))

        await self.control.call(change)
        return await self.directory.get(job.id)

    def latest_end(self, job: Job) -> float | None:
        """When the backend ends one of its tasks, whatever it is told."""
        return min(filter(None, (self.backend.latest_end(task.key) for task in job.live_tasks)), default=None)

    def diagnosis(self, job: Job, outcome: Outcome | None) -> Diagnosis | None:
        return diagnosis_of(job, outcome)
