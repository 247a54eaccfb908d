"""The rules that decide, from its tasks' exits, whether a job has ended and how."""

import signal
from dataclasses import replace

from corral.model.job import ArrayProgress, Cause, Exit, Job, Outcome, State, Task, TaskKey
from corral.model.spec import JobSpec

FREE_RETRIES = 3
MAX_PAUSE = 300.0


def may_restart(spec: JobSpec, task: Task, exit: Exit) -> bool:
    """Whether a task runs again by itself. In a gang it never does: its peers could not find it."""
    if spec.gang or exit.succeeded or exit.cause in (Cause.TIME_LIMIT, Cause.STOPPED):
        return False
    return exit.cause is Cause.PREEMPTED or task.failures < spec.role(task.key.role).task_retries


def pause_before_retry(failures: int, ran_for: float) -> float:
    """The first retries come at once. After those, a command that keeps failing fast runs ever more rarely."""
    return max(0.0, min(MAX_PAUSE, 2.0 ** (failures - FREE_RETRIES - 1)) - ran_for) if failures > FREE_RETRIES else 0.0


def of_attempt(job: Job, key: TaskKey, exit: Exit) -> Outcome | None:
    """The outcome that the task which just ended brings about, if any."""
    if exit.cause is Cause.STOPPED:  # by a stop that could not be committed, as on a full disk
        return Outcome(State.STOPPED, exit)
    role = job.spec.role(key.role)
    ended = [(task.key.role, task.exit) for task in job.tasks if task.exit and not task.restarts]
    alike = sum(name == role.name and other.succeeded == exit.succeeded for name, other in ended)
    needed = role.min_succeeded if exit.succeeded else role.min_failed
    if exit.cause is Cause.TIME_LIMIT or (needed is not None and alike >= needed):
        return Outcome(State.SUCCEEDED if exit.succeeded else State.FAILED, exit, key.role, key.index)
    if len(ended) == job.spec.task_count:
        return Outcome(State.SUCCEEDED, Exit(exit.at, Cause.EXITED, 0))
    return None


def of_array(job: Job, array: ArrayProgress, at: float) -> Outcome:
    """The outcome of an array whose elements have all ended."""
    if job.stop_requested:
        return stopped(job, at, array.worst[1].exit.code if array.worst else None)
    if array.worst:
        outcome = array.worst[1]
        return replace(outcome, exit=replace(outcome.exit, at=at))
    return Outcome(State.SUCCEEDED, Exit(at, Cause.EXITED, 0))


def stopped(job: Job, at: float, code: int | None = None) -> Outcome:
    """Only a job that has never run has no exit code."""
    return Outcome(State.STOPPED, Exit(at, Cause.STOPPED, code or (128 + signal.SIGTERM if job.started_at else None)))
