"""The use cases for a job that somebody is still writing: check it, try it, and hand it in."""

import asyncio
import re
from dataclasses import dataclass, replace

from corral import formats
from corral.documents import Problem
from corral.model.errors import Refusal
from corral.model.job import JobId
from corral.model.spec import JobSpec, Origin, Role
from corral.service import in_pods
from corral.service.admission import MAX_JOBS, JobFile, Submission
from corral.service.applying import Applying, Step, read_manifests
from corral.service.callers import Caller
from corral.service.explanations import Prospect
from corral.service.manifests import ManifestService
from corral.service.options import Options


@dataclass(frozen=True, slots=True)
class Draft:
    text: str  # a job file, or a script for bash
    file_name: str | None = None  # None: it is a script
    options: Options = Options()  # noqa: RUF009 - frozen
    utc_offset: int = 0


@dataclass(frozen=True, slots=True)
class Outlook:
    jobs: list[tuple[JobSpec, Prospect]]
    steps: list[Step]  # of a manifest that is applied
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Made:
    jobs: list[JobId]
    steps: list[Step]
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Drafts:
    """A manifest with claims, Secrets or ConfigMaps is applied. All else is submitted."""

    manifests: ManifestService

    async def check(self, caller: Caller, draft: Draft) -> formats.Reading:
        """What is wrong with a file by itself, at its lines."""
        jobs = self.manifests.jobs
        reading = await asyncio.to_thread(formats.read_jobs, draft.text, jobs.admission.surroundings(draft.utc_offset))
        return replace(reading, warnings=tuple(in_pods.of_concern(reading.warnings, jobs.site.settings)))

    async def preview(self, caller: Caller, draft: Draft) -> Outlook:
        """Its warnings are those that `check` does not give."""
        service, (submission, reading) = self.manifests, await self._submission(caller, draft)
        if not submission.files:
            prospects, warnings = await service.jobs.preview(caller, submission)
            return Outlook(prospects, [], warnings)
        written, _ = await asyncio.to_thread(read_manifests, service.jobs, submission, draft.options.queue)
        call = Applying(service.jobs, service.objects, service.volumes, caller, submission, _generates_names(reading))
        steps, admitted, warnings = await call.rehearse(written)
        starts = await service.jobs.explanations.preview(caller.name, admitted)
        jobs = [(one.spec, start) for one, start in zip(admitted, starts, strict=True)]
        return Outlook(jobs, steps, warnings + service.jobs.notices())

    async def submit(self, caller: Caller, draft: Draft, key: str | None) -> Made:
        """A second call with the same key makes nothing new."""
        service, (submission, reading) = self.manifests, await self._submission(caller, draft)
        if not submission.files:
            jobs, warnings = await service.jobs.submit(caller, submission, key)
            return Made([job.id for job in jobs], [], _placed(draft, reading.warnings) + warnings)
        create = _generates_names(reading)
        steps, warnings = await service.apply(caller, submission, draft.options.queue, create, False, key)
        return Made([JobId(step.job) for step in steps if step.job], steps, warnings)

    async def _submission(self, caller: Caller, draft: Draft) -> tuple[Submission, formats.Reading]:
        """It has `files` if it is to be applied."""
        reading = _as_script(draft.text) if draft.file_name is None else await self.check(caller, draft)
        if reading.errors:
            raise Refusal("\n".join(_placed(draft, reading.errors)))
        if len(reading.jobs) > MAX_JOBS:
            raise Refusal(f"{draft.file_name}: one submit takes up to {MAX_JOBS:,} jobs.")
        origin = Origin("", file_name=draft.file_name, file_text=None if draft.file_name is None else reading.text)
        submission = Submission(origin, options=draft.options, utc_offset=draft.utc_offset)
        if not reading.stored:
            return replace(submission, specs=reading.jobs), reading
        if draft.options.name:
            raise Refusal("The objects of this manifest are found by their names, so give each its metadata.name.")
        return replace(submission, files=(JobFile(draft.file_name or "", reading.text),)), reading


def _as_script(text: str) -> formats.Reading:
    if not text.strip():
        raise Refusal("Give a command to run, such as: python train.py")
    if "\0" in text:
        raise Refusal("The command holds a NUL character, which no program can be given.")
    program = re.match(r"\s*(?:[\w.~/-]*/)?([A-Za-z_][\w.+-]{0,62})(?=[\s;]|$)", text)
    spec = JobSpec((Role(script=text),), name=program[1] if program else "job", named_after_command=True)
    return formats.Reading(None, text, (spec,))


def _generates_names(reading: formats.Reading) -> bool:
    identities = (*(one.identity for one in reading.stored), *(one.identity for one in reading.jobs))
    return any(one and not one.name for one in identities)


def _placed(draft: Draft, problems: tuple[Problem, ...]) -> list[str]:
    return [problem.at(draft.file_name or "") for problem in problems]
