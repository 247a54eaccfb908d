"""A job's Use tab: plots of its CPUs, memory and GPUs against its request."""

import json
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from corral.api.gate import Calling
from corral.api.use_routes import use_view
from corral.model.job import Job
from corral.portal.frame import Portal
from corral.portal.job_frame import job_frame
from corral.service.meters import IDLE_AFTER
from corral.wire.use import Curve, JobUse

MOST_CHOICES = 500  # of each role's tasks. The URL can name any
_GAUGES = (
    ("cpus", "CPUs", "CPUs", "Requested"),
    ("memory_mb", "Memory", "Mi", "Requested"),
    ("gpus", "GPU use", "GPUs", "Requested"),
    ("gpu_memory_mb", "GPU memory", "Mi", "Available"),
)


@dataclass(frozen=True, slots=True)
class Panel:
    name: str
    title: str
    figures: dict[str, str]
    data: str  # for widgets/use.js. Empty if nothing was measured
    why_not: str


def add_pages(router: APIRouter, portal: Portal) -> None:
    meters = portal.services.meters

    @router.get("/jobs/{ref}/use")
    async def use(
        request: Request, caller: Calling, ref: str, task: str = "", attempt: Annotated[int, Query(lt=2**31)] = 0
    ) -> Response:
        job, frame = await job_frame(portal, caller, ref)
        if job.array and caller.owns(job):
            return portal.page(request, "job/use.html", **frame, use=None)
        found = use_view(await meters.of_job(caller, ref, task or None, attempt or None))
        is_latest = found.attempt == len(job.attempts)
        shown = [one.key for one in job.live_tasks if is_latest and found.task in (None, one.key.role, one.key.label)]
        return portal.page(
            request,
            "job/use.html",
            **frame,
            use=found,
            panels=_panels(found),
            tasks=_choices(job, found.task),
            attempts=len(job.attempts),
            attempt=attempt,
            running=bool(shown),
            waiting=not (found.attempt or job.state.final),
            idle=[key.label for key in shown if meters.is_idle(key)],
            idle_after=IDLE_AFTER,
        )


def _choices(job: Job, chosen: str | None) -> dict[str, str]:
    choices = {}
    for role in job.spec.roles if job.spec.task_count > 1 else ():
        if len(job.spec.roles) > 1 and role.replicas > 1:
            choices[role.name] = f"All of {role.name}, summed"
        choices |= {(label := f"{role.name}.{index}"): label for index in range(min(role.replicas, MOST_CHOICES))}
    return choices | ({chosen: chosen} if choices and chosen and chosen not in choices else {})


def _panels(use: JobUse) -> list[Panel]:
    panels = []
    for name, title, unit, limit in _GAUGES:
        curve: Curve | None = getattr(use, name)
        if curve:
            asked = max(curve.requests)
            figures = {"Mean": _amount(curve.mean, unit, asked), "Peak": _amount(curve.peak, unit, asked)}
            figures[limit] = _amount(asked, unit) if asked else "No limit"
            data = {"begins": use.begins, "ends": use.ends, "unit": unit, "limit": limit, **curve.to_json()}
            panels.append(Panel(name, title, figures, json.dumps(data, separators=(",", ":")), ""))
        elif name in use.unmeasured:
            panels.append(Panel(name, title, {}, "", use.unmeasured[name]))
    return panels


def _amount(value: float, unit: str, of: float = 0) -> str:
    """As `amount` of widgets/use.js writes it, and then as a share."""
    if unit == "Mi":
        power = (value >= 2**10) + (value >= 2**20)
        text = f"{round(value / 1024**power, 1):g}{'MGT'[power]}i"
    else:
        text = f"{round(value, 2):g}" + f" {unit[:-1] if value == 1 else unit}" * (not of)
    return f"{text} ({value / of:.0%})" if of else text
