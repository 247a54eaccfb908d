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
        caller.must_own_unrecorded(found, "get inside it")
        check_task(found, task or None)
        values |= {"task": None, "attachable": "", "replay_from": 0}
        if not isinstance(way := entrance(found, task or None), Task):
            return portal.page(request, "job/terminal.html", **values, obstacle=str(way))
        values |= {"task": way.key.label, "tasks": [one.key.label for one in found.live_tasks]}
        if (found.spec.interactive or found.spec.terminal) and way.key == found.tasks[0].key and not way.result:
            values["attachable"] = "terminal" if found.spec.terminal else "pipe"
            values["replay_from"] = (await reading.before(Log(way.key, 1), None)).start
        return portal.page(request, "job/terminal.html", **values, ports=named_ports(found, way))
