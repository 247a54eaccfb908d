"""What a job was submitted as, with its secrets hidden."""

import asyncio
import shlex
from dataclasses import dataclass
from functools import lru_cache

from corral.formats.hiding import declared_secrets, hide_secrets
from corral.model.job import Job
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
        hidden = await asyncio.to_thread(_hidden, text, declared_secrets(job.spec))
        return Source(origin.file_name, hidden.text, len(hidden.originals), bool(origin.file_text))


_hidden = lru_cache(maxsize=4)(hide_secrets)  # a live page asks again and again
