"""The rules that decide, from its tasks' exits, whether a job has ended and how."""

import signal
from dataclasses import replace

from corral.model.findings import Blame
from corral.model.job import ArrayProgress, Attempt, Cause, Exit, Job, Outcome, State, Task, TaskKey
from corral.model.spec import JobSpec

FREE_RETRIES = 3
MAX_PAUSE = 300.0
FIRST_PLATFORM_PAUSE = 2.0


def may_restart(spec: JobSpec, task: Task, exit: Exit) -> bool:
    """Whether a task runs again by itself. In a gang it never does: its peers could not find it."""
    if spec.gang or exit.succeeded or exit.cause in (Cause.TIME_LIMIT, Cause.STOPPED):
        return False
    if exit.cause is Cause.PREEMPTED or is_excused(spec, task, exit):
        return True
    return task.failures < spec.role(task.key.role).task_retries


def is_excused(spec: JobSpec, task: Task, exit: Exit) -> bool:
    """Outside a gang, each task has the free retries to itself."""
    return _blame(exit) is Blame.PLATFORM and task.preempted_at is None and task.excused < (spec.platform_retries or 0)


def pause_after_fault(excused: int) -> float:
    return min(MAX_PAUSE, FIRST_PLATFORM_PAUSE * 3.0**excused)


def pause_before_retry(failures: int, ran_for: float) -> float:
    """The first retries come at once. After those, a command that keeps failing fast runs ever more rarely."""
    return max(0.0, min(MAX_PAUSE, 2.0 ** (failures - FREE_RETRIES - 1)) - ran_for) if failures > FREE_RETRIES else 0.0


def is_last_try(job: Job, task: Task) -> bool:
    """Whether neither the job nor the task has a retry left. Only then is a debug job's task kept."""
    own = 0 if job.spec.gang else job.spec.role(task.key.role).task_retries
    return job.failures >= job.spec.retries and task.failures >= own


def platform_pause(job: Job, attempt: Attempt) -> float | None:
    """How long to wait before a retry that costs the job nothing, if the attempt has earned one."""
    outcome, excused = attempt.outcome, sum(one.excused for one in job.attempts)
    if not outcome or outcome.state is not State.FAILED or _blame(outcome.exit) is not Blame.PLATFORM:
        return None
    if attempt.hold or job.stop_requested or not job.spec.gang or excused >= (job.spec.platform_retries or 0):
        return None
    return pause_after_fault(excused)


def with_true_cause(job: Job, outcome: Outcome) -> Outcome:
    """A task that only lost a peer often exits before that peer does. The peer is the one to name."""
    if outcome.state is not State.FAILED or _blame(outcome.exit) is not Blame.PEER:
        return outcome
    results = ((task.result, task.key) for task in job.tasks if task.result and not task.restarts)
    causes = [(exit, key) for exit, key in results if _blame(exit) not in (None, Blame.PEER)]
    if not causes:
        return outcome
    exit, key = min(causes, key=lambda cause: cause[0].at)
    if exit.cause is Cause.STOPPED:  # it had failed, and was stopped on its way out
        exit = replace(exit, cause=Cause.EXITED, code=outcome.exit.code)
    return Outcome(State.FAILED, exit, key.role, key.index)


def _blame(exit: Exit) -> Blame | None:
    return exit.finding.blame if exit.finding else None


def of_attempt(job: Job, key: TaskKey, exit: Exit) -> Outcome | None:
    """The outcome that the task which just ended brings about, if any."""
    if exit.cause is Cause.STOPPED:  # by a stop that could not be committed, as on a full disk
        return Outcome(State.STOPPED, exit)
    if job.spec.lead_only:  # the others end by themselves only through a fault
        return Outcome(State.SUCCEEDED if exit.succeeded else State.FAILED, exit, key.role, key.index)
    role = job.spec.role(key.role)
    ended = [(task.key.role, task.result) for task in job.tasks if task.result and not task.restarts]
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
