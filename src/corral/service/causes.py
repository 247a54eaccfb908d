"""A diagnosis, with what only the whole job can add to it."""

from dataclasses import replace

from corral.diagnosis import Diagnosis, diagnose
from corral.model.job import Job, Outcome


def diagnosis_of(job: Job, outcome: Outcome | None) -> Diagnosis | None:
    """`outcome` is the job's, or that of one of its attempts."""
    found = diagnose(job.spec, outcome, job.array.worst[0] if job.array and job.array.worst else None)
    last = job.attempts[-1] if job.attempts else None
    if found and last and last.outcome == outcome and last.hold and last.hold.cut_short:
        return replace(found, message=f"{found.message} Its debug hold ended early: {last.hold.cut_short}.")
    return found
