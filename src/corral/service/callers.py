"""Who is asking, and what that allows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from corral.model import people
from corral.model.errors import Forbidden
from corral.model.job import Job


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    admin: bool
    groups: tuple[str, ...] = ()
    account: str | None = None  # the Unix account of their jobs
    token: str | None = None  # the id of the token that they came with
    witness: Callable[[str, str, bool], None] = field(
        default=lambda user, text, is_look: None, repr=False, compare=False
    )
    application: bool = False  # they came with a token that is for a program

    def note(self, text: str, is_look: bool = False) -> None:
        """For the audit log, in the past tense. Called on the control loop, it is committed with the change."""
        self.witness(self.name, text, is_look)

    def owns(self, job: Job) -> bool:
        return self.admin or self.name == job.user

    def is_among(self, members: Iterable[str]) -> bool:
        return people.includes(members, self.name, self.groups)

    def must_own(self, job: Job, deed: str, is_look: bool = False) -> None:
        self.must_own_unrecorded(job, deed)
        if self.name != job.user:
            self.note(f"was allowed to {deed}: job {job.id} of {job.user}", is_look)

    def must_own_unrecorded(self, job: Job, deed: str) -> None:
        """For what shows an admin no more than `corral show` does."""
        if not self.owns(job):
            raise Forbidden(f"Job {job.id} belongs to {job.user}. Only its owner or an admin can {deed}.")

    def must_be_in_person(self) -> None:
        if self.application:
            raise Forbidden("An application's token cannot change users, groups, tokens or keys.")

    def must_be_admin(self, deed: str) -> None:
        if not self.admin:
            raise Forbidden(f"Only an admin can {deed}.")
