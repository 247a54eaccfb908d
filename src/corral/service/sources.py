"""What a job was submitted as, with its secrets hidden: to read, and to start a new job from."""

import asyncio
import shlex
from dataclasses import dataclass
from functools import lru_cache

from corral import formats
from corral.formats.hiding import MARK, Hidden, declared_secrets, hide_secrets
from corral.model.errors import Refusal
from corral.model.job import Job
from corral.model.spec import JobSpec
from corral.service.callers import Caller
from corral.service.jobs import JobService


@dataclass(frozen=True, slots=True)
class Source:
    name: str | None  # of the file
    text: str  # a mark such as __hidden_1__ stands for each secret
    hidden: int  # how many different marks
    is_file: bool  # or else it is a command


@dataclass(frozen=True, slots=True)
class Sources:
    jobs: JobService

    async def submitted(self, caller: Caller, job: Job) -> Source:
        """The file as it was written, or the command."""
        origin = await self.jobs.origin(caller, job)
        text = origin.file_text or "\n".join(role.script or shlex.join(role.command) for role in job.spec.roles)
        hidden = await _hide(text, job.spec)
        return Source(origin.file_name, hidden.text, len(hidden.originals), bool(origin.file_text))

    async def editable(self, caller: Caller, job: Job) -> Source:
        """The file as it was written, and for a command a native file. `restored` undoes the hiding."""
        name, hidden = await self._as_file(caller, job)
        return Source(name, hidden.text, len(hidden.originals), True)

    async def restored(self, caller: Caller, job: Job, edited: str) -> str:
        """An edited copy of `editable`, with the secrets whose marks it still has."""
        if not MARK.search(edited):
            return edited
        _, hidden = await self._as_file(caller, job)
        mark = next((one for one in MARK.findall(edited) if one in hidden.originals), None)
        if mark and caller.name != job.user:
            raise Refusal(f"{mark} stands for a secret of {job.user}. Put a value of your own in its place.")
        return hidden.restored(edited)

    async def _as_file(self, caller: Caller, job: Job) -> tuple[str | None, Hidden]:
        origin = await self.jobs.origin(caller, job)
        text = origin.file_text or (await asyncio.to_thread(formats.write_jobs, [job.spec], "native")).text
        return origin.file_name, await _hide(text, job.spec)


async def _hide(text: str, spec: JobSpec) -> Hidden:
    return await asyncio.to_thread(_hidden, text, declared_secrets(spec))


_hidden = lru_cache(maxsize=4)(hide_secrets)  # a live page asks again and again
