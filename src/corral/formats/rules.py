"""The checks on a job that hold in every format. Each reader says what its keys are called."""

from collections.abc import Iterable
from typing import NamedTuple

from corral.documents import Path, Report, quoted_key
from corral.model.errors import Refusal, quoted
from corral.model.quantities import counted
from corral.model.spec import IDENTIFIER, MAX_NAME_LENGTH, MAX_TASKS, JobSpec, Role

MAX_THRESHOLD = 2**31 - 1  # far above any number of tasks: such a threshold is a warning, not an error


class RoleKeys(NamedTuple):
    """Where a format keeps these fields, from the role's own mapping."""

    replicas: Path
    min_failed: Path
    min_succeeded: Path
    task_retries: Path


def parse_queue_name(text: str) -> str:
    if not text.strip() or len(text) > MAX_NAME_LENGTH or not text.isprintable():
        raise Refusal(f"{quoted(text)} cannot name a queue.")
    return text


def check_image(report: Report, path: Path, image: str | None) -> None:
    if image is not None and not report.failed(path) and (not image.isprintable() or image.split() != [image]):
        report.error(path, f"{quoted(image)} cannot name an image. Write it like ubuntu:24.04 or host:5000/team/x:1.")


def check_identifiers(report: Report, path: Path, names: Iterable[str], noun: str) -> None:
    for name in names:
        if not IDENTIFIER.fullmatch(name):
            advice = "Use up to 63 letters, digits and _, and no digit first: it becomes part of variable names."
            report.error((*path, name), f"{quoted_key(name)} cannot name a {noun}. {advice}")


def check_tasks(report: Report, job: JobSpec, paths: Iterable[Path], keys: RoleKeys) -> None:
    """`paths` has the place of each of the job's roles."""
    tasks = 0
    for role, path in zip(job.roles, paths, strict=True):
        if tasks <= MAX_TASKS < tasks + role.replicas:
            report.error(path + keys.replicas, f"The job has {job.task_count:,} tasks. The most is {MAX_TASKS:,}.")
        tasks += role.replicas
        if not report.failed(path + keys.replicas):
            _check_threshold(report, path + keys.min_failed, role, role.min_failed)
            _check_threshold(report, path + keys.min_succeeded, role, role.min_succeeded)
        if role.task_retries and job.gang:
            report.warn(
                path + keys.task_retries,
                f"{keys.task_retries[-1]} has no effect in a gang, whose tasks only restart together, with the job.",
            )


def _check_threshold(report: Report, path: Path, role: Role, threshold: int | None) -> None:
    if threshold is not None and threshold > role.replicas:
        tasks = counted(role.replicas, "task")
        report.warn(path, f"{path[-1]} {threshold:,} can never be met: role {quoted(role.name)} has {tasks}.")
