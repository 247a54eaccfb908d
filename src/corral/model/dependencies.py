"""What a job still waits for in others, as news of them comes in."""

from dataclasses import replace

from corral.model.conditions import Condition, Test
from corral.model.events import DependencyEnded, DependencyEvent, DependencyStarted
from corral.model.job import Job, JobId, State


def news_of(other: Job, at: float) -> DependencyEvent | None:
    """An array has started once all its elements have. A job that is kept for debugging has failed."""
    if verdict := other.verdict:
        return DependencyEnded(at, other.id, verdict.state, other.exit_code)
    return DependencyStarted(at, other.id) if has_started(other) else None


def has_started(job: Job) -> bool:
    return job.started_at is not None and not (job.array and job.array.waiting)


def waiting(job: Job, after: tuple[JobId, ...], condition: Condition | None) -> Job:
    """The condition must name jobs by number."""
    if condition is None:
        return replace(job, waiting_for=after, condition=None)
    if after:
        condition = Condition(Test.ALL, (*(Condition(Test.DONE, job=str(other)) for other in after), condition))
    named = filter(None, (JobId.parse(term.job) for term in condition.terms()))
    return replace(job, waiting_for=tuple(dict.fromkeys(named)), condition=condition)


def heard(job: Job, event: DependencyEvent) -> tuple[Job, str | None]:
    """The job with what is left to wait for, and the reason if that can no longer come."""
    if event.dependency not in job.waiting_for:
        return job, None
    if job.condition:
        left = job.condition.reduced(lambda term: _judge(term, event))
        job, hopeless = waiting(job, (), left if isinstance(left, Condition) else None), left is False
    elif isinstance(event, DependencyEnded):
        job = replace(job, waiting_for=tuple(other for other in job.waiting_for if other != event.dependency))
        hopeless = event.state is not State.SUCCEEDED
    else:
        hopeless = False
    if not hopeless or isinstance(event, DependencyStarted):
        return job, None
    return job, f"job {event.dependency} {'was stopped' if event.state is State.STOPPED else event.state}"


def _judge(term: Condition, event: DependencyEvent) -> Condition | bool:
    if term.job != str(event.dependency):
        return term
    if isinstance(event, DependencyStarted):
        return term.test is Test.STARTED or term
    if term.test is Test.EXIT:
        fits = not term.codes or any(low <= (event.code or 0) <= high for low, high in term.codes)
        return event.state is not State.SUCCEEDED and fits
    return term.test is not Test.DONE or event.state is State.SUCCEEDED
