"""A job as somebody sees it who is neither its owner nor an admin: that it exists, how it stands and what it holds."""

import re
from typing import TypeVar

from corral.model import deadlines
from corral.model.findings import Finding
from corral.model.job import Cause, Exit, Job, Outcome, Task
from corral.model.spec import JobSpec, Role
from corral.model.values import recast, replace
from corral.service.callers import Caller

MaybeOutcome = TypeVar("MaybeOutcome", Outcome, Outcome | None)
_PUBLIC_DETAILS = (Cause.PREEMPTED, Cause.DEPENDENCY, Cause.IDLE)
_BLANK = Role()


class Veiled(Job):
    """Whoever adds to it from elsewhere must be as discreet."""

    __slots__ = ()


def shown_to(caller: Caller, job: Job) -> Job:
    if caller.owns(job):
        return job
    array = job.array
    return replace(
        recast(job, Veiled),
        spec=_spec(job.spec),
        outcome=_outcome(job.outcome),
        attempts=tuple(replace(attempt, outcome=_outcome(attempt.outcome)) for attempt in job.attempts),
        tasks=tuple(map(_task, job.tasks)),
        array=replace(array, worst=(array.worst[0], _outcome(array.worst[1]))) if array and array.worst else array,
    )


def _spec(spec: JobSpec) -> JobSpec:
    return replace(
        spec,
        name=public_name(spec),
        roles=tuple(map(_role, spec.roles)),
        secrets={},
        stored_secrets=(),
        notify=(),
        volumes=(),
        code=None,
        identity=spec.identity and replace(spec.identity, digest=""),
    )


def public_name(spec: JobSpec) -> str | None:
    return _program(spec.name or "") if spec.named_after_command else spec.name


def _program(command: str) -> str:
    found = re.match(r"(?:\S*/)?([\w.+-]+)(?=[\s;]|$)", command) if "=" not in command.partition(" ")[0] else None
    return found[1] if found else "job"


def _role(role: Role) -> Role:
    """By what is kept, so that a new field is private until it is named here."""
    return replace(
        _BLANK,
        name=role.name,
        replicas=role.replicas,
        gpus=role.gpus,
        millicpus=role.millicpus,
        memory=role.memory,
        memory_limit=role.memory_limit,
        shared_memory=role.shared_memory,
        disk=role.disk,
        image=role.image,
        ports=role.ports,
        renews=role.renews,
        min_failed=role.min_failed,
        min_succeeded=role.min_succeeded,
        task_retries=role.task_retries,
    )


def _task(task: Task) -> Task:
    return replace(task, exit=task.exit and _exit(task.exit), kept=task.kept and _exit(task.kept), used=None)


def _outcome(outcome: MaybeOutcome) -> MaybeOutcome:
    return outcome and replace(outcome, exit=_exit(outcome.exit))


def _exit(exit: Exit) -> Exit:
    """A finding may quote the log, and a detail a path or a command."""
    if exit.cause in _PUBLIC_DETAILS or deadlines.is_missed(exit):
        return exit
    found = exit.finding and Finding(exit.finding.code, "failed.", "Its owner can see why.", None, exit.finding.blame)
    return replace(exit, detail="", finding=found)
