"""A job's Terminal tab, with the links to its ports. The shell itself runs on the native stream route."""

from fastapi import APIRouter, Request, Response

from corral.api.gate import Calling
from corral.model.job import Task
from corral.portal.frame import Portal
from corral.portal.job_frame import job_frame
from corral.service.access import entrance
from corral.service.directory import check_task
from corral.service.log_reading import Log, LogReading
from corral.service.passages import named_ports


def add_pages(router: APIRouter, portal: Portal) -> None:
    reading = LogReading(portal.services.output)

    @router.get("/jobs/{job}/terminal")
    async def terminal_page(request: Request, caller: Calling, job: str, task: str = "") -> Response:
        found, values = await job_frame(portal, caller, job)
        if not caller.owns(found):
            caller.must_own(found, "get inside it")
        check_task(found, task or None)
        if not isinstance(way := entrance(found, task or None), Task):
            return portal.page(request, "job/terminal.html", **values, task=None, obstacle=str(way))
        attachable = found.spec.interactive or found.spec.terminal
        attachable = attachable and way.key == found.tasks[0].key and not way.result
        shown = {
            "task": way.key.label,
            "tasks": [one.key.label for one in found.live_tasks],
            "ports": named_ports(found, way),
            "replay_from": (await reading.before(Log(way.key, 1), None)).start if attachable else None,
        }
        return portal.page(request, "job/terminal.html", **values, **shown)
