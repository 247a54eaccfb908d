"""A job's overview."""

from fastapi import APIRouter, Request, Response

from corral.api.gate import Calling
from corral.portal.frame import Portal
from corral.portal.job_frame import job_frame


def add_pages(router: APIRouter, portal: Portal) -> None:
    @router.get("/jobs/{ref}")
    async def overview(request: Request, caller: Calling, ref: str) -> Response:
        _, frame = await job_frame(portal, caller, ref)
        return portal.page(request, "job/frame.html", **frame)
