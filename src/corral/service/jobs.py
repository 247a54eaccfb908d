"""The use cases for jobs: submit, look, wait and command."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from corral.backends.protocol import Backend
from corral.diagnosis.rules import Diagnosis, diagnose
from corral.model import lifecycle
from corral.model.errors import Refusal, StorageFailure
from corral.model.events import Command, Order, Stop
from corral.model.job import Job, JobId, Outcome, State, Task
from corral.model.resources import Node, Resources
from corral.model.spec import JobSpec, Origin
from corral.scheduling.requests import Reason
from corral.scheduling.scheduler import Scheduler
from corral.service import demands
from corral.service.admission import Admission, Submission
from corral.service.control import Control
from corral.service.directory import Directory
from corral.store.reader import JobFilter, Reader
from corral.store.writer import Receipt

__all__ = ["JobService", "NodeUse", "Reason"]

RECENT = 24 * 3600  # how long a job that has ended stays in the usual listing
_LAST_IN_LINE = 2**62  # the number under which a job is previewed


@dataclass(frozen=True, slots=True)
class NodeUse:
    node: Node
    free: Resources
    tasks: tuple[Task, ...]


@dataclass(frozen=True, slots=True)
class JobService:
    control: Control
    directory: Directory
    admission: Admission
    scheduler: Scheduler
    backend: Backend
    reader: Reader
    notices: Callable[[], list[str]]  # what every submitter should know about the server

    async def submit(self, user: str, submission: Submission, key: str | None) -> tuple[list[Job], list[str]]:
        """All the jobs or none. A second submit with the same key returns the jobs of the first."""
        ledger = self.control.ledger

        def earlier() -> list[int]:
            return (ledger.uncommitted_with(user, key) or self.reader.submitted_with(user, key)) if key else []

        def add(now: float) -> list[int]:
            return earlier() or [
                ledger.add(one.spec, user, one.after, Receipt(one.origin, key), now) for one in admitted
            ]

        warnings: list[str] = []
        try:
            admitted, warnings = await asyncio.to_thread(self.admission.admit, submission)
        except Refusal:
            # A repeat must not be refused for what the first did, such as making the name in --after ambiguous.
            if not (numbers := await self.control.call(lambda _: earlier())):
                raise
        else:
            numbers = await self.control.call(add)
        return [await self.directory.get(JobId(number)) for number in numbers], warnings + self.notices()

    async def preview(self, user: str, submission: Submission) -> tuple[list[tuple[JobSpec, Reason | None]], list[str]]:
        """What `submit` would accept, and why each job would wait."""
        admitted, warnings = await asyncio.to_thread(self.admission.admit, submission)
        previews = []
        for one in admitted:
            after = [other for other in one.after if (await self.directory.get(other)).state is not State.SUCCEEDED]
            job = lifecycle.submitted(_LAST_IN_LINE, one.spec, user, time.time(), tuple(after))
            previews.append((one.spec, self.reason(job)))
        return previews, warnings + self.notices()

    async def listing(
        self, states: list[State], everything: bool, array: str | None, before: int | None, limit: int
    ) -> list[Job]:
        """Unfinished and recent jobs, the newest first. With `array`, its elements that have a record."""
        number = None if array is None else (await self.directory.get(array)).id.number
        since = None if everything or array else time.time() - RECENT
        return await asyncio.to_thread(self.reader.listing, JobFilter(states, since, number, before, limit))

    async def origin(self, job: Job) -> Origin:
        return await asyncio.to_thread(self.reader.origin, job.id.number)

    async def wait(self, reference: str, timeout: float) -> Job:
        """The job once it has ended, or as it is at the timeout."""
        job = await self.directory.get(reference)
        with self.control.watching(job.id.number) as changed, suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (job := await self.directory.get(job.id)).state.final and not self.control.closing:
                    await changed.wait()
                    changed.clear()
        return job

    async def command(self, reference: str, kind: type[Command]) -> Job:
        job_id = (await self.directory.get(reference)).id
        try:
            await self.control.call(lambda now: self.control.ledger.command(job_id, kind(now)))
        except StorageFailure:
            # The job may be what fills the disk. Its tasks' exit records will tell of the stop when commits work.
            keys = [key for key in self.control.ledger.live if job_id in (key.job, JobId(key.job.number))]
            job = await self.directory.get(job_id)
            for key in keys if kind is Stop else ():
                self.backend.tell(key, Order.STOP)
            if kind is not Stop or not keys or job.array:
                raise
        return await self.directory.get(job_id)

    def reason(self, job: Job) -> Reason | None:
        """Why the job waits."""
        if job.state is State.HELD and job.suspended:
            return Reason("suspended", f"It was suspended. Release it with: corral resume {job.id}")
        if job.state is State.HELD:
            others = ", ".join(map(str, job.waiting_for))
            return Reason("dependency", f"It waits for job{'s' * (len(job.waiting_for) > 1)} {others} to succeed.")
        if job.state is State.PENDING:
            return next(filter(None, map(self.scheduler.explain, demands.requests(job))), None)
        return None

    def diagnosis(self, job: Job, outcome: Outcome | None) -> Diagnosis | None:
        return diagnose(job.spec, outcome, job.array.worst[0] if job.array and job.array.worst else None)

    def nodes(self) -> list[NodeUse]:
        tasks = self.control.ledger.live.values()
        return [
            NodeUse(node, self.scheduler.free(node.name), tuple(t for t in tasks if t.placement.node == node.name))
            for node in self.backend.nodes
        ]
