"""The life cycle of a job: `(job, event) -> (job, effects)`."""

import signal
from dataclasses import replace

from corral.model import completion
from corral.model.errors import Conflict
from corral.model.events import (
    DependencyEnded,
    Effect,
    Event,
    Forget,
    Launch,
    Order,
    Placed,
    PlacementFailed,
    Resume,
    Stop,
    Suspend,
    TaskEnded,
    TaskStarted,
    Tell,
)
from corral.model.indices import IndexSet
from corral.model.job import ArrayProgress, Attempt, Cause, Exit, Job, JobId, Outcome, State, Task, TaskKey
from corral.model.spec import JobSpec, Role

Step = tuple[Job, list[Effect]]


def submitted(number: int, spec: JobSpec, user: str, at: float, after: tuple[JobId, ...] = ()) -> Job:
    array = ArrayProgress(spec.array.indices) if spec.array else None
    return settle(Job(JobId(number), spec, user, at, waiting_for=after, array=array), at)


def apply(job: Job, event: Event) -> Step:
    """Reports that come late or twice change nothing. A command that makes no sense raises `Conflict`."""
    effects: list[Effect] = []
    match event:
        case TaskEnded():
            job, effects = _task_ended(job, event)
        case Suspend() | Resume() if job.state.final or job.stop_requested:
            raise Conflict(f"Job {job.id} {'has already ended' if job.state.final else 'is being stopped'}.")
        case _ if job.state.final:
            pass
        case Placed():
            job, effects = _placed(job, event)
        case TaskStarted():
            job = _task_started(job, event)
        case PlacementFailed():
            job, effects = _end(job, Outcome(State.FAILED, Exit(event.at, Cause.NOT_STARTED, detail=event.detail)))
        case DependencyEnded():
            job = _dependency_ended(job, event)
        case Stop():
            job, effects = _end(
                replace(job, stop_requested=True), Outcome(State.STOPPED, Exit(event.at, Cause.STOPPED))
            )
        case Suspend() | Resume():
            job = replace(job, suspended=isinstance(event, Suspend))
            effects = _tell(job, standing_order(job))
    return settle(job, event.at), effects


def standing_order(job: Job) -> Order:
    """What the job's live tasks should be doing now."""
    if job.attempt and job.attempt.outcome:
        return Order.STOP
    return Order.PAUSE if job.suspended else Order.RESUME


def wants_resources(job: Job) -> bool:
    """Whether the scheduler may start something of this job."""
    if job.state.final or job.suspended or job.waiting_for or job.stop_requested:
        return False
    if job.array:
        return bool(job.array.waiting)
    return job.attempt is None or (not job.spec.gang and job.attempt.outcome is None)


def unplaced(job: Job, role: Role) -> IndexSet:
    """The tasks of a role that still need a place."""
    placed = {task.key.index for task in job.tasks if job.attempt and task.key.role == role.name and not task.restarts}
    return IndexSet.of(index for index in range(role.replicas) if index not in placed)


def settle(job: Job, at: float) -> Job:
    """Close an attempt whose tasks have all ended, and derive the state from the facts."""
    if (attempt := job.attempt) and attempt.outcome and not job.live_tasks:
        job = _close_attempt(job, attempt, attempt.outcome, at)
    elif job.array and not job.outcome and not job.array.waiting and not job.array.unfinished:
        job = replace(job, outcome=completion.of_array(job, job.array, at), ended_at=at)
    state = _state(job)
    return job if state is job.state else replace(job, state=state)


def _state(job: Job) -> State:
    if job.outcome:
        return job.outcome.state
    if job.stop_requested or (job.attempt and job.attempt.outcome):
        return State.STOPPING
    live = job.live_tasks
    if not (live or (job.array and job.array.running)):
        return State.HELD if job.suspended or job.waiting_for else State.PENDING
    if job.suspended:
        return State.SUSPENDED
    enough = all if job.spec.gang else any
    return State.RUNNING if enough(task.started_at is not None for task in live) else State.STARTING


def _placed(job: Job, event: Placed) -> Step:
    if job.attempt is None:
        attempts = (*job.attempts, Attempt(len(job.attempts) + 1, event.at))
        job = replace(job, attempts=attempts, tasks=(), started_at=job.started_at or event.at)
    tasks = {(task.key.role, task.key.index): task for task in job.tasks}
    launched = []
    for role, index, placement in event.tasks:
        run = earlier.key.run + 1 if (earlier := tasks.get((role, index))) else 0
        tasks[role, index] = task = Task(TaskKey(job.id, len(job.attempts), role, index, run), placement, event.at)
        launched.append(task)
    return replace(job, tasks=tuple(tasks.values())), [Launch(tuple(launched))]


def _task_started(job: Job, event: TaskStarted) -> Job:
    task = _live_task(job, event.key)
    return _with_task(job, replace(task, started_at=event.at)) if task and task.started_at is None else job


def _task_ended(job: Job, event: TaskEnded) -> Step:
    task, attempt, forget = _live_task(job, event.key), job.attempt, Forget(event.key)
    if task is None or attempt is None:
        return job, [forget]
    restarts = not attempt.outcome and completion.may_restart(job.spec, task.key, event.exit)
    task = replace(task, exit=event.exit, restarts=restarts)
    job = _with_task(job, task)
    if attempt.outcome or restarts or not (outcome := completion.of_attempt(job, task.key, event.exit)):
        return job, [forget]
    job, effects = _end(job, outcome)
    return job, [forget, *effects]


def _dependency_ended(job: Job, event: DependencyEnded) -> Job:
    if event.dependency not in job.waiting_for:
        return job
    job = replace(job, waiting_for=tuple(other for other in job.waiting_for if other != event.dependency))
    if event.state is State.SUCCEEDED:
        return job
    detail = f"job {event.dependency} {'failed' if event.state is State.FAILED else 'was stopped'}"
    outcome = Outcome(State.STOPPED, Exit(event.at, Cause.DEPENDENCY, detail=detail))
    return _end(replace(job, stop_requested=True), outcome)[0]


def _end(job: Job, outcome: Outcome) -> Step:
    """Decide how the present attempt ends, and stop its tasks. The first decision stands."""
    if array := job.array:
        job = replace(job, array=replace(array, waiting=IndexSet(), stopped=array.stopped + len(array.waiting)))
        if array.unfinished:
            return job, []
    if (attempt := job.attempt) is None:
        return replace(job, outcome=outcome, ended_at=outcome.exit.at), []
    if attempt.outcome:
        return job, []
    return replace(job, attempts=(*job.attempts[:-1], replace(attempt, outcome=outcome))), _tell(job, Order.STOP)


def _close_attempt(job: Job, attempt: Attempt, outcome: Outcome, at: float) -> Job:
    exits = [task.exit for task in job.tasks if task.exit]
    at = max([at, attempt.started_at, *(exit.at for exit in exits)])
    if outcome.state is State.STOPPED:
        codes = (exit.code for exit in exits if exit.cause is Cause.STOPPED and exit.code)
        outcome = replace(outcome, exit=replace(outcome.exit, code=next(codes, 0)))
    if outcome.state is not State.SUCCEEDED and outcome.exit.code == 0:
        # A program that leaves politely when warned has still not finished: `corral wait 7 && next` must not go on.
        outcome = replace(outcome, exit=replace(outcome.exit, code=128 + signal.SIGTERM))
    job = replace(job, attempts=(*job.attempts[:-1], replace(attempt, ended_at=at, outcome=outcome)))
    if outcome.state is State.FAILED and not job.stop_requested and attempt.number <= job.spec.retries:
        return job
    return replace(job, outcome=outcome, ended_at=at)


def _tell(job: Job, order: Order) -> list[Effect]:
    keys = tuple(task.key for task in job.live_tasks)
    return [Tell(order, keys)] if keys else []


def _live_task(job: Job, key: TaskKey) -> Task | None:
    return next((task for task in job.tasks if task.key.index == key.index and task.key == key and not task.exit), None)


def _with_task(job: Job, changed: Task) -> Job:
    return replace(job, tasks=tuple(changed if task.key is changed.key else task for task in job.tasks))
