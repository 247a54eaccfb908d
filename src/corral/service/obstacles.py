"""Why a job waits: first for reasons of its own, and then for the scheduler's."""

from corral.diagnosis.rules import diagnose
from corral.model.job import Job, Outcome, State
from corral.model.quantities import round_duration
from corral.scheduling.reasons import Reasons
from corral.scheduling.requests import Reason
from corral.service import demands


def explain(job: Job, reasons: Reasons, shortage: str | None, now: float) -> Reason | None:
    """None if no part of the job waits, or if nothing is in its way."""
    if job.state not in (State.HELD, State.PENDING, State.RUNNING):
        return None
    if job.suspended:
        return Reason("suspended", "suspended", f"It was suspended. Release it with: corral resume {job.id}")
    if job.waiting_for:
        others = f"job{'s' * (len(job.waiting_for) > 1)} {', '.join(map(str, job.waiting_for))}"
        return Reason("dependency", f"after {others}", f"It waits for {others} to succeed.")
    if job.retry_at:
        pause = round_duration(job.retry_at - now)
        brief = "a fault of the platform" if job.attempts[-1].excused else "keeps failing"
        return Reason("retry_pause", f"{brief}, retries in {pause}", f"{_last_failure(job)} It retries in {pause}.")
    requests = demands.requests(job)
    if reason := next(filter(None, map(reasons.explain, requests)), None):
        return reason
    if requests and shortage:
        return Reason("shortage", "the server has run short", f"Nothing can start for now: {shortage}.")
    return None


def _last_failure(job: Job) -> str:
    failed = (
        Outcome(State.FAILED, task.exit, task.key.role, task.key.index)
        for task in job.tasks
        if task.restarts and task.exit
    )
    found = diagnose(
        job.spec, job.attempts[-1].outcome or max(failed, key=lambda outcome: outcome.exit.at, default=None)
    )
    return found.message if found else "It keeps failing."
