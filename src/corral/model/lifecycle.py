"""The life cycle of a job: `(job, event) -> (job, effects)`."""

import signal

from corral.model import completion, deadlines, dependencies, holds, stalls
from corral.model.errors import Conflict
from corral.model.events import (
    Alarm,
    Command,
    DependencyEnded,
    DependencyEvent,
    DependencyStarted,
    Discard,
    Effect,
    Event,
    Forget,
    HoldChanged,
    HoldEnding,
    Launch,
    LimitChanged,
    Modify,
    Order,
    Overload,
    PauseEnded,
    Placed,
    Preempt,
    Resume,
    Signal,
    Stop,
    Suspend,
    TaskEnded,
    TaskKept,
    TaskStarted,
    Tell,
)
from corral.model.indices import IndexSet
from corral.model.job import ArrayProgress, Attempt, Cause, Exit, Job, JobId, Outcome, State, Task, TaskKey
from corral.model.spec import JobSpec, Role
from corral.model.values import replace

MAX_SUSPENSIONS = 50  # that a job remembers
KEPT_RUNS = 10  # of a task that renews, beside its first

Step = tuple[Job, list[Effect]]


def submitted(number: int, spec: JobSpec, user: str, at: float, after: tuple[JobId, ...] = ()) -> Job:
    array = ArrayProgress(spec.array.indices) if spec.array else None
    job = Job(JobId(number), spec, user, at, waiting_for=after, retry_at=_start_time(spec, at), array=array)
    if spec.start_held:
        job = _suspension(job, replace(job, suspended=True), at)
    return settle(dependencies.waiting(job, after, spec.condition) if spec.condition else job, at)


def apply(job: Job, event: Event) -> Step:
    """Reports that come late or twice change nothing. A command that makes no sense raises `Conflict`."""
    effects: list[Effect] = []
    match event:
        case TaskEnded():
            job, effects = _task_ended(job, event)
        case Suspend() | Resume() | Modify() | Signal() if job.state.final or job.stop_requested:
            raise Conflict(f"Job {job.id} {'has already ended' if job.state.final else 'is being stopped'}.")
        case Suspend() | Resume() if job.hold:
            raise Conflict(f"Job {job.id} has failed and is kept for debugging. To end that: corral stop {job.id}")
        case HoldChanged():
            job = holds.changed(job, event.until, event.at)
            effects = list(standing_orders(job))
        case _ if job.state.final:
            pass
        case TaskKept():
            job, effects = _task_kept(job, event)
        case HoldEnding():
            job = holds.warned(job)
        case Placed():
            job, effects = _placed(job, event)
        case TaskStarted():
            job, effects = _task_started(job, event)
        case Preempt():
            job, effects = _preempt(job, event)
        case LimitChanged():
            job = replace(job, over_limit=event.over_limit)
        case PauseEnded():
            job = _pause_ended(job, event.at)
        case Alarm():
            job, effects = _alarm(job, event.at)
        case DependencyStarted() | DependencyEnded():
            job = _heard(job, event)
        case Modify():
            job, effects = _modified(job, event)
        case Signal():
            tasks = job.live_tasks[:1] if job.spec.lead_only else job.live_tasks
            effects = [Tell(Order.SIGNAL, tuple(task.key for task in tasks), event.number)]
        case Overload():
            job = _suspension(job, replace(job, overload=event.reason if job.attempt else None), event.at)
            effects = list(standing_orders(job))
        case Stop():
            job, effects = _end(replace(job, stop_requested=True), completion.stopped(job, event.at, idle=event.idle))
        case Suspend() | Resume():
            suspends = isinstance(event, Suspend)
            job = _suspension(job, replace(job, suspended=suspends, in_doubt=job.in_doubt and suspends), event.at)
            effects = list(standing_orders(job))
    return settle(job, event.at), effects


def sensible_commands(job: Job) -> list[type[Command]]:
    """Those that would change something."""
    if job.state.final or job.stop_requested:
        return []
    return [Stop] if job.state is State.DEBUGGING else [Resume if job.suspended or job.in_doubt else Suspend, Stop]


def standing_order(job: Job, task: Task) -> Order:
    """What a live task should be doing now."""
    if job.hold:
        return Order.KEEP
    if task.preempted_at is not None or (job.attempt and job.attempt.outcome):
        return Order.STOP
    if task.kept and not job.spec.gang:  # the tasks that still wait may need its room
        return Order.STOP
    return Order.PAUSE if job.paused else Order.RESUME


def standing_orders(job: Job) -> list[Tell]:
    told = {order: tuple(task.key for task in job.live_tasks if standing_order(job, task) is order) for order in Order}
    return [Tell(order, keys, job.hold.until if job.hold else None) for order, keys in told.items() if keys]


def time_limit_orders(job: Job) -> list[Tell]:
    keys: dict[float, list[TaskKey]] = {}
    for task in job.live_tasks:
        keys.setdefault(deadlines.limit_of(job, task) or 0, []).append(task.key)
    return [Tell(Order.LIMIT, tuple(some), limit) for limit, some in keys.items()]


def wants_resources(job: Job) -> bool:
    """Whether the scheduler may start something of this job."""
    if job.state.final or job.paused or job.waiting_for or job.stop_requested or job.retry_at or job.in_doubt:
        return False
    if job.array:
        return bool(job.array.waiting)
    return job.attempt is None or not (job.spec.gang or job.attempt.outcome or completion.winding_down(job))


def unplaced(job: Job, role: Role) -> IndexSet:
    """The tasks of a role that still need a place."""
    own = (task for task in job.tasks if task.key.role == role.name) if job.attempt else ()
    placed = {task.key.index for task in own if not (task.restarts and task.exit)}
    return IndexSet.of(index for index in range(role.replicas) if index not in placed)


def settle(job: Job, at: float) -> Job:
    """Close an attempt whose tasks have all ended, and derive the state from the facts."""
    if (attempt := job.attempt) and attempt.outcome and not job.live_tasks:
        job = _close_attempt(job, attempt, attempt.outcome, at)
    elif job.array and not job.outcome and not job.array.waiting and not job.array.unfinished:
        job = replace(job, outcome=completion.of_array(job, job.array, at), ended_at=at)
    state = _state(job)
    return job if state is job.state else replace(job, state=state)


def measured(job: Job, attempt: Attempt) -> Attempt:
    """The latest attempt, with what its tasks tell of it."""
    results = [task.result for task in job.tasks if task.result]
    return replace(
        attempt,
        nodes=tuple(dict.fromkeys(task.node for task in job.tasks)),
        peak_memory=max((exit.peak_memory for exit in results if exit.peak_memory), default=None),
        peak_disk=max((exit.peak_disk for exit in results if exit.peak_disk), default=None),
    )


def _state(job: Job) -> State:
    if job.outcome:
        return job.outcome.state
    if job.hold:
        return State.DEBUGGING
    if job.stop_requested or (job.attempt and job.attempt.outcome):
        return State.STOPPING
    if job.array and not job.array.waiting and job.array.debugging == job.array.unfinished:
        return State.DEBUGGING
    live = job.live_tasks
    if not (live or (job.array and job.array.running)):
        rests = 0 < len(job.resting_tasks) == sum(len(unplaced(job, role)) for role in job.spec.roles)
        held = job.paused or job.in_doubt or job.waiting_for or job.over_limit or job.retry_at or rests
        return State.HELD if held else State.PENDING
    if job.paused:
        return State.SUSPENDED
    enough = all if job.spec.gang else any
    return State.RUNNING if enough(task.started_at is not None for task in live) else State.STARTING


def _placed(job: Job, event: Placed) -> Step:
    if job.attempt is None:
        attempts = (*job.attempts, Attempt(len(job.attempts) + 1, event.at))
        job = replace(job, attempts=attempts, tasks=(), started_at=job.started_at or event.at)
    tasks = {(task.key.role, task.key.index): task for task in job.tasks}
    launched, used = [], deadlines.used(job, event.at)
    for role, index, placement in event.tasks:
        run = failures = excused = 0
        if earlier := tasks.get((role, index)):
            fault = earlier.exit is not None and completion.is_excused(job.spec, earlier, earlier.exit)
            run, excused = earlier.key.run + 1, earlier.excused + fault
            failures = completion.failures_after(job.spec, earlier)
        key = TaskKey(job.id, len(job.attempts), role, index, run)
        shunned = stalls.of_task(earlier) if earlier else ()
        task = Task(key, placement, event.at, failures=failures, excused=excused, time_used=used, stalled_on=shunned)
        if earlier and earlier.exit:
            held = earlier.held_before + max(0.0, earlier.exit.at - earlier.placed_at)
            why = earlier.exit.finding.code if earlier.exit.finding else earlier.exit.cause.value
            task = replace(task, held_before=held, restarted_after=why)
        tasks[role, index] = task
        launched.append(task)
    long_lived = (task.key for task in launched if task.key.run > KEPT_RUNS and job.spec.role(task.key.role).renews)
    discards = (Discard(replace(key, run=key.run - KEPT_RUNS)) for key in long_lived)
    return replace(job, tasks=tuple(tasks.values())), [Launch(tuple(launched)), *discards]


def _task_started(job: Job, event: TaskStarted) -> Step:
    if (task := _live_task(job, event.key)) is None or task.started_at is not None:
        return job, []
    task = replace(task, started_at=event.at, host=event.host)
    if not deadlines.span(job.spec):
        return _with_task(job, task), []
    # The task counts from here, and the time that its image took to arrive is gone.
    task = replace(task, time_used=max(task.time_used, deadlines.used(job, event.at)))
    return _with_task(job, task), [Tell(Order.LIMIT, (task.key,), deadlines.limit_of(job, task))]


def _pause_ended(job: Job, at: float) -> Job:
    for task in job.resting_tasks:
        if task.rests_until and task.rests_until <= at:
            job = _with_task(job, replace(task, rests_until=None))
    return replace(job, retry_at=None)


def _alarm(job: Job, at: float) -> Step:
    if (alarm := deadlines.next_alarm(job)) is None or alarm > at:
        return job, []
    if (due := deadlines.due_at(job)) and due <= at:
        return _end(job, deadlines.missed(at))
    end, keys = deadlines.ends_at(job), tuple(task.key for task in job.live_tasks)
    return replace(job, warned_of=end), [Tell(Order.WARN, keys, end)] if keys else []


def _task_ended(job: Job, event: TaskEnded) -> Step:
    task, attempt, forget = _live_task(job, event.key), job.attempt, Forget(event.key)
    if task is None or attempt is None:
        return job, [forget]
    task = replace(task, used=event.used) if event.used else task
    if job.in_doubt and job.spec.task_count == 1 and event.exit.cause is not Cause.LOST:
        job = replace(job, in_doubt=False)  # this run was still there, so no other has followed it
    if task.kept:  # its result has been counted
        left = replace(task, exit=task.kept, left_at=max(event.at, task.kept.at))
        return holds.left_by(_with_task(job, left), event.exit), [forget]
    exit = event.exit
    if task.preempted_at is not None and not exit.succeeded:
        exit = replace(exit, cause=Cause.PREEMPTED)
    elif exit.cause is Cause.TIME_LIMIT and deadlines.binds(job, task):
        exit = replace(exit, detail=deadlines.DEADLINE, finding=None)
    if not attempt.outcome and completion.may_restart(job, task, exit):
        return _restart(job, replace(task, exit=exit), exit), [forget]
    job, effects = _count_result(_with_task(job, replace(task, exit=exit)), attempt, task.key, exit)
    return job, [forget, *effects]


def _restart(job: Job, task: Task, exit: Exit) -> Job:
    """The task will run again, after any pause that it has earned."""
    if job.spec.role(task.key.role).renews:
        rest = completion.rest_before_renewal(job.spec, task)
        return _with_task(job, replace(task, restarts=True, rests_until=exit.at + rest if rest else None))
    job = _with_task(job, replace(task, restarts=True))
    if (stalled := exit.cause is Cause.STALLED) or completion.is_excused(job.spec, task, exit):
        pause = completion.pause_after_fault(len(task.stalled_on) if stalled else task.excused)
        return replace(job, retry_at=max(exit.at + pause, job.retry_at or 0))
    return job if exit.cause is Cause.PREEMPTED else _pause(job, task.failures + 1, task.placed_at, exit.at)


def _task_kept(job: Job, event: TaskKept) -> Step:
    task, attempt = _live_task(job, event.key), job.attempt
    if task is None or attempt is None or task.kept or standing_order(job, task) is Order.STOP:
        return job, []
    kept = replace(task, kept=event.exit, started_at=task.started_at or event.at)
    if job.spec.failure_budget is not None and not attempt.outcome and completion.may_restart(job, task, event.exit):
        return _restart(job, kept, event.exit), [Tell(Order.STOP, (task.key,))]
    job, effects = _count_result(_with_task(job, kept), attempt, task.key, event.exit)
    if not job.spec.gang and not job.attempts[-1].outcome:
        effects = [Tell(Order.STOP, (task.key,))]
    return job, effects


def _count_result(job: Job, attempt: Attempt, key: TaskKey, exit: Exit) -> Step:
    """A task's command has ended. That may decide the attempt, or show why it really failed."""
    if (outcome := attempt.outcome or completion.of_attempt(job, key, exit)) is None:
        return job, []
    if (outcome := completion.with_true_cause(job, outcome)) is attempt.outcome:
        return job, []
    job = holds.decided(job, outcome)
    return job, list(standing_orders(job))


def _heard(job: Job, event: DependencyEvent) -> Job:
    job, hopeless = dependencies.heard(job, event)
    if hopeless is None:
        return job
    outcome = Outcome(State.STOPPED, Exit(event.at, Cause.DEPENDENCY, detail=hopeless))
    return _end(replace(job, stop_requested=True), outcome)[0]


def _modified(job: Job, event: Modify) -> Step:
    before, spec = job.spec, event.spec
    job = replace(job, spec=spec)
    if (spec.after, spec.condition) != (before.after, before.condition):
        job = dependencies.waiting(job, event.after, spec.condition)
    if spec.not_before != before.not_before:
        job = replace(job, retry_at=_start_time(spec, event.at))
    return job, list(time_limit_orders(job))


def _start_time(spec: JobSpec, now: float) -> float | None:
    return spec.not_before if spec.not_before and spec.not_before > now else None


def _end(job: Job, outcome: Outcome) -> Step:
    """Decide how the present attempt ends, and stop its tasks. The first decision stands."""
    if array := job.array:
        job = replace(job, array=replace(array, waiting=IndexSet(), stopped=array.stopped + len(array.waiting)))
        if array.unfinished:
            return job, []
    if (attempt := job.attempt) is None:
        return replace(job, outcome=outcome, ended_at=outcome.exit.at), []
    if job.hold:
        job = holds.released(job, outcome.exit)
    elif attempt.outcome:
        return job, []
    else:
        job = replace(job, attempts=(*job.attempts[:-1], replace(attempt, outcome=outcome)))
    return job, list(standing_orders(job))


def _preempt(job: Job, event: Preempt) -> Step:
    if event.task is None or job.hold:
        return _end(job, Outcome(State.PENDING, Exit(event.at, Cause.PREEMPTED, detail=event.detail)))
    task = next(task for task in job.live_tasks if (task.key.role, task.key.index) == event.task)
    return _with_task(job, replace(task, preempted_at=event.at)), [Tell(Order.STOP, (task.key,))]


def _suspension(job: Job, changed: Job, at: float) -> Job:
    """`changed` is the job, suspended or let go by its owner or by the system."""
    if changed.suspended_by != job.suspended_by:
        latest = (*job.suspensions[1 - MAX_SUSPENSIONS :], (at, changed.suspended_by or ""))
        changed = replace(changed, suspensions=latest)
    if changed.paused == job.paused:
        return changed
    if job.suspended_at is not None and job.started_at is not None:
        changed = replace(changed, suspended_for=job.suspended_for + at - job.suspended_at)
    if job.suspended_at is not None and (attempt := job.attempt):
        attempt = replace(attempt, suspended_for=attempt.suspended_for + at - job.suspended_at)
        changed = replace(changed, attempts=(*job.attempts[:-1], attempt))
    return replace(changed, suspended_at=at if changed.paused else None)


def _close_attempt(job: Job, attempt: Attempt, outcome: Outcome, at: float) -> Job:
    exits = [task.exit for task in job.tasks if task.exit]
    at = max([at, attempt.started_at, *(exit.at for exit in exits)])
    if (outcome.state is State.PENDING and all(exit.succeeded for exit in exits)) or (
        deadlines.is_missed(outcome.exit) and _was_done_by(job, outcome.exit.at)
    ):  # done before the warning came
        outcome = Outcome(State.SUCCEEDED, exits[-1])
    elif outcome.state is State.PENDING and job.stop_requested:
        outcome = completion.stopped(job, at)
    if outcome.state is State.STOPPED:
        codes = (exit.code for exit in exits if exit.cause is Cause.STOPPED and exit.code)
        outcome = replace(outcome, exit=replace(outcome.exit, code=next(codes, 0)))
    if outcome.state is not State.SUCCEEDED and outcome.exit.code == 0:
        # A program that leaves politely when warned has still not finished: `corral wait 7 && next` must not go on.
        outcome = replace(outcome, exit=replace(outcome.exit, code=128 + signal.SIGTERM))
    pause = completion.platform_pause(job, attempt)
    closed = replace(measured(job, attempt), ended_at=at, outcome=outcome, excused=bool(pause))
    job = replace(job, attempts=(*job.attempts[:-1], closed), overload=None)
    if outcome.state is State.PENDING:
        stalled = outcome.exit.cause is Cause.STALLED
        return replace(job, retry_at=at + completion.pause_after_stall(job)) if stalled else job
    if pause:
        return replace(job, retry_at=at + pause)
    if completion.may_retry(job, attempt, outcome):
        return _pause(job, job.failures, attempt.started_at, at)
    return replace(job, outcome=outcome, ended_at=at)


def _was_done_by(job: Job, at: float) -> bool:
    done = sum(bool(task.exit and task.exit.succeeded and task.exit.at < at) for task in job.tasks)
    return done == job.spec.task_count and not deadlines.renews(job.spec)


def _pause(job: Job, failures: int, started_at: float, at: float) -> Job:
    pause = completion.pause_before_retry(failures, at - started_at)
    return replace(job, retry_at=max(at + pause, job.retry_at or 0)) if pause else job


def _live_task(job: Job, key: TaskKey) -> Task | None:
    return next((task for task in job.tasks if task.key.index == key.index and task.key == key and not task.exit), None)


def _with_task(job: Job, changed: Task) -> Job:
    return replace(job, tasks=tuple(changed if task.key is changed.key else task for task in job.tasks))
