"""Tells the server's log what each commit has changed: a line for each event, with fields to search by."""

import logging
from collections.abc import Sequence

from corral.model.cluster import Node
from corral.model.job import Exit, Job, JobId, State, Task
from corral.model.people import Deed
from corral.model.quantities import counted
from corral.service.discretion import public_name
from corral.service.vitals import new_exits
from corral.store.writer import Changes

log = logging.getLogger(__name__)

_QUIET = (State.STARTING, State.RUNNING, State.STOPPING)  # the lines of its tasks tell of these


def about(event: str, **fields: object) -> dict[str, object]:
    """The `extra` of a line in the log."""
    return {"fields": {"event": event, **fields}}


class Chronicle:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes

    def committed(self, changes: Changes, deeds: Sequence[Deed], nodes: Sequence[Node]) -> None:
        if nodes is not self._nodes:
            _tell_nodes(self._nodes, nodes)
            self._nodes = nodes
        if not log.isEnabledFor(logging.INFO):
            return
        for deed in deeds:
            log.info("%s %s", deed.user, deed.text, extra=about("audit", user=deed.user))
        jobs: dict[JobId, Job] = {}
        for before, job in changes.jobs:
            jobs[job.id] = job
            if before is None and job.id.element is None:
                _tell_submit(job)
        placed = {task.key: task for is_new, task in changes.tasks if is_new}
        for task, exit in new_exits(changes):  # first, since a new task may have got its GPUs
            if placed.pop(task.key, None):
                _tell_place(jobs[task.key.job], task)
            _tell_exit(jobs[task.key.job], task, exit)
        for task in placed.values():
            _tell_place(jobs[task.key.job], task)
        for before, job in changes.jobs:
            _tell_state(before.state if before else State.PENDING, job)


def _tell(job: Job, event: str, text: str, **fields: object) -> None:
    own = about(event, job=str(job.id), user=job.user, queue=job.queue, **fields)
    log.info("Job %s of %s%s", job.id, job.user, text, extra=own)


def _tell_submit(job: Job) -> None:
    spec, name = job.spec, public_name(job.spec)
    _tell(
        job,
        "job.submitted",
        f" is submitted to {job.queue} as {name}",
        name=name,
        project=spec.project,
        tasks=spec.task_count,
        gpus=spec.total.gpus,
        elements=len(spec.array.indices) if spec.array else None,
    )


def _tell_task(job: Job, task: Task, event: str, text: str, **fields: object) -> None:
    where = {"task": task.key.label, "attempt": task.key.attempt, "node": task.node}
    _tell(job, event, f": {task.key.label} {text}", **where, devices=task.placement.gpus or None, **fields)


def _tell_place(job: Job, task: Task) -> None:
    _tell_task(job, task, "task.placed", f"is placed on {task.node} with {counted(len(task.placement.gpus), 'GPU')}")


def _tell_exit(job: Job, task: Task, exit: Exit) -> None:
    facts = _facts(exit)
    how = ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
    seconds = round(max(0, (task.left_at or exit.at) - task.placed_at), 3)
    _tell_task(job, task, "task.ended", f"has ended on {task.node}: {how}", seconds=seconds, **facts)


def _facts(exit: Exit) -> dict[str, object]:
    """Not its detail or its finding's words, which may quote a path or the task's log."""
    return {"cause": exit.cause, "exit_code": exit.code, "diagnosis": exit.finding and exit.finding.code}


def _tell_state(was: State, job: Job) -> None:
    state, outcome = job.state, job.verdict or (job.attempts[-1].outcome if job.attempts else None)
    if state is was or (state in _QUIET and (was, state) != (State.SUSPENDED, State.RUNNING)):
        return
    has_left = state.final or state is State.DEBUGGING or was in _QUIET
    facts = _facts(outcome.exit) if outcome and has_left else {}
    text = f" has {state}" if state.final else f" is {state}"
    _tell(job, f"job.{state}", text, attempt=len(job.attempts) or None, by=job.suspended_by, **facts)


def _tell_nodes(before: Sequence[Node], now: Sequence[Node]) -> None:
    were, are = ({node.name: node.state for node in nodes} for nodes in (before, now))
    for name in were | are:
        if (state := are.get(name, "gone")) != were.get(name):
            level = logging.WARNING if state == "down" else logging.INFO
            log.log(level, "Node %s is %s", name, state, extra=about(f"node.{state}", node=name))
