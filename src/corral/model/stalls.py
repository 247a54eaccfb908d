"""The nodes on which a job did not come up, and which its next placement avoids."""

from itertools import islice, takewhile

from corral.model.job import Cause, Job, Task

REMEMBERED = 20  # stalls in a row


def of_task(task: Task) -> tuple[str, ...]:
    """Of its latest runs that stalled in a row, the latest first."""
    if task.exit is None or task.exit.cause is not Cause.STALLED:
        return ()
    return (task.exit.culprit or task.placement.node, *task.stalled_on)[:REMEMBERED]


def of_job(job: Job, role: str) -> tuple[frozenset[str], ...]:
    """For the gang, or else for the role's tasks that wait. The latest first. With no culprit, all are suspects."""
    if not job.spec.gang:
        own = [nodes for task in job.tasks if task.restarts and task.key.role == role and (nodes := of_task(task))]
        depth = max(map(len, own), default=0)
        return tuple(frozenset(nodes[age] for nodes in own if age < len(nodes)) for age in range(depth))
    ends = ((attempt.outcome.exit, attempt.nodes) for attempt in reversed(job.attempts) if attempt.outcome)
    stalled = islice(takewhile(lambda end: end[0].cause is Cause.STALLED, ends), REMEMBERED)
    return tuple(frozenset([exit.culprit] if exit.culprit else nodes) for exit, nodes in stalled)
