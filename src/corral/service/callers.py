"""Who is asking, and what that allows."""

from dataclasses import dataclass

from corral.model.errors import Forbidden
from corral.model.job import Job


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    admin: bool

    def must_own(self, job: Job, deed: str) -> None:
        if not self.admin and self.name != job.user:
            raise Forbidden(f"Job {job.id} belongs to {job.user}. Only its owner or an admin can {deed}.")
