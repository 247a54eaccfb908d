"""The page between a link to a job's port and the job's own pages, which are on another origin."""

from fastapi import APIRouter, Request, Response

from corral.api.gate import Calling
from corral.model.errors import Refusal, quoted
from corral.model.job import Task
from corral.portal.forms import done
from corral.portal.frame import Portal
from corral.portal.job_frame import job_frame
from corral.portal.ports.sites import PortSites
from corral.service.access import entrance
from corral.service.directory import check_task


def add_pages(router: APIRouter, portal: Portal) -> None:
    @router.get("/jobs/{job}/port")
    async def port_page(request: Request, caller: Calling, job: str, port: str = "", task: str = "") -> Response:
        found, values = await job_frame(portal, caller, job)
        caller.must_own_unrecorded(found, "get inside it")
        check_task(found, task or None)
        if not isinstance(way := entrance(found, task or None), Task):
            raise way
        choice = f" --task {way.key.label}" * (found.spec.task_count > 1)
        command = f"corral forward {found.id.in_shell} {_number(port)}{choice}"
        shown = {"port": _number(port), "command": command, "served": _sites(request).can_serve(request.scope)}
        return portal.page(request, "job/port.html", **values, **shown)

    @router.post("/jobs/{job}/port")
    async def open_port(request: Request, caller: Calling, job: str, port: str = "", task: str = "") -> Response:
        return done(go=await _sites(request).link(request.scope, caller, job, task or None, _number(port)))


def _sites(request: Request) -> PortSites:
    sites: PortSites = request.scope["port_sites"]
    return sites


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 6 and 0 < int(text) < 65536):
        raise Refusal(f"{quoted(text)} is not a port. They run from 1 to 65535.")
    return int(text)
