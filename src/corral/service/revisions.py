"""What a changed manifest does to the job that it made before."""

from collections.abc import Iterable
from dataclasses import replace

from corral.model import workloads
from corral.model.conditions import Condition, Test
from corral.model.events import Modify, Resume, Suspend
from corral.model.job import Job, JobId
from corral.model.kinds import DEPLOYMENT
from corral.model.pods import Identity
from corral.model.spec import JobSpec
from corral.service.ledger import Ledger


def after_forerunners(spec: JobSpec, ending: Iterable[Job]) -> JobSpec:
    """A Deployment waits for all earlier ones of its name, since the last may itself have been waiting."""
    if not spec.identity or spec.identity.kind != DEPLOYMENT:
        return spec
    terms = tuple(
        Condition(Test.ENDED, job=str(job.id))
        for job in ending
        if (job.queue, job.name, workloads.kind_of(job)) == (spec.queue, spec.name, DEPLOYMENT) and not job.state.final
    )
    return replace(spec, condition=Condition(Test.ALL, terms) if len(terms) > 1 else terms[0]) if terms else spec


def same_work(one: JobSpec, other: JobSpec) -> bool:
    """Of two jobs as their files have them, whether suspended or not."""

    def work(spec: JobSpec) -> JobSpec:
        identity = spec.identity and replace(spec.identity, namespace=None, digest="", seal="")
        return replace(spec, start_held=False, queue=None, identity=identity)

    return work(one) == work(other)


def switch(ledger: Ledger, job_id: JobId, identity: Identity, suspended: bool, now: float) -> None:
    """On the loop. The job takes the new identity, so that the same file is unchanged the next time."""
    if (job := ledger.jobs.get(job_id)) and not (job.verdict or job.stop_requested):
        ledger.modify(job_id, Modify(now, replace(job.spec, identity=identity, start_held=suspended)))
        ledger.command(job_id, Suspend(now) if suspended else Resume(now))
