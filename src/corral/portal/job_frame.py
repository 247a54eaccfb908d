"""What every tab of a job's page needs: the values for `job/frame.html`."""

from typing import Any

from corral.api import views
from corral.model import lifecycle
from corral.model.job import Job
from corral.portal.frame import Portal
from corral.service.callers import Caller


async def job_frame(portal: Portal, caller: Caller, ref: str) -> tuple[Job, dict[str, Any]]:
    """The job as the caller may see it, and the values to add to those of the tab. Its `job` is a `replies.Job`."""
    job = await portal.services.jobs.get(caller, ref)
    owns = caller.owns(job)
    commands = [kind.__name__.lower() for kind in lifecycle.sensible_commands(job)] if owns else []
    return job, {"job": views.summary(portal.services.jobs, job), "owns": owns, "commands": commands}
