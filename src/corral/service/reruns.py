"""Running a job again: its spec, code, folder and environment, as a new job of the same owner."""

from dataclasses import dataclass, replace

from corral.model.errors import Refusal, Unauthorized
from corral.model.indices import parse_array
from corral.model.job import Job, JobId
from corral.model.spec import JobSpec
from corral.service.admission import Submission
from corral.service.callers import Caller
from corral.service.explanations import Prospect
from corral.service.jobs import JobService
from corral.service.options import Options


@dataclass(frozen=True, slots=True)
class Reruns:
    jobs: JobService

    async def rerun(
        self, caller: Caller, reference: str, options: Options | None = None, key: str | None = None
    ) -> tuple[list[Job], list[str]]:
        """As `JobService.submit`, with one job. The options beat what the old job had."""
        return await self.jobs.submit(*await self._submission(caller, reference, options or Options()), key)

    async def preview(
        self, caller: Caller, reference: str, options: Options
    ) -> tuple[list[tuple[JobSpec, Prospect]], list[str]]:
        return await self.jobs.preview(*await self._submission(caller, reference, options))

    async def _submission(self, caller: Caller, reference: str, options: Options) -> tuple[Caller, Submission]:
        job = await self.jobs.directory.get(reference, caller.name)
        caller.must_own(job, "run it again")
        try:
            owner = caller if caller.name == job.user else self.jobs.roster.caller(job.user)
        except Unauthorized:
            raise Refusal(f"Job {job.id} cannot run again: its owner {job.user} is disabled or removed.") from None
        spec = replace(job.spec, after=(), condition=None, not_before=None, start_held=False)
        if job.id.element is not None:
            whole = await self.jobs.directory.get(JobId(job.id.number))
            spec = replace(spec, name=whole.spec.name, array=parse_array(str(job.id.element)))
        if options.image is None and not any(role.image for role in spec.roles):  # whatever the queue's default is now
            options = replace(options, no_image=True)
        if options.queue not in (None, spec.queue):
            spec = self._without_queue_defaults(spec)
        return owner, Submission(
            await self.jobs.origin(owner, job), options=options, specs=(spec,), host=spec.submit_host
        )

    def _without_queue_defaults(self, spec: JobSpec) -> JobSpec:
        """What the old queue filled in must not count as asked for in another."""
        if (queue := self.jobs.site.queues.get(spec.queue or "")) is None:
            return spec
        return replace(
            spec,
            time_limit=None if spec.time_limit == queue.time_limit(None, spec.deadline) else spec.time_limit,
            debug_hold=None if spec.debug_hold == self.jobs.site.debug_hold(queue.name) else spec.debug_hold,
            roles=tuple(replace(role, disk=None) if role.disk == queue.max_disk else role for role in spec.roles),
        )
