"""The routes for uploading code, and for running a job again."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from starlette.requests import ClientDisconnect

from corral.api import views
from corral.api.answers import answer, schema_of
from corral.api.bodies import Body, OptionsBody, SubmitBody
from corral.api.gate import Calling
from corral.api.job_routes import JobRef
from corral.model.errors import Refusal
from corral.service.options import Options
from corral.service.reruns import Reruns
from corral.service.services import Services
from corral.wire import replies, uploads

_OBJECTS = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
}


class RerunBody(Body):
    options: OptionsBody = OptionsBody()


def _options(body: RerunBody | None) -> Options:
    return SubmitBody(options=body.options).submission().options if body else Options()


def add_code_routes(router: APIRouter, services: Services, portal: str) -> None:
    snapshots, reruns = services.snapshots, Reruns(services.jobs)

    @router.get("/uploads/limits", response_model=schema_of(uploads.UploadLimits))
    async def upload_limits() -> Response:
        return answer(uploads.UploadLimits(size=snapshots.limits.upload, files=snapshots.limits.upload_files))

    @router.post("/uploads", response_model=schema_of(uploads.Missing), openapi_extra=_OBJECTS)
    async def upload(
        caller: Calling,
        request: Request,
        snapshot: Annotated[
            str | None, Query(pattern="^[0-9a-f]{64}$", description="Also say what this snapshot needs next.")
        ] = None,
    ) -> Response:
        """Add objects to the caller's own store. Start with no body, and send what is `missing` until nothing is.

        An object is up to 8 MiB, and its digest is its SHA-256 in lower-case hexadecimal. The body has up to 2,000,
        each as a line `DIGEST SIZE` and then that many bytes. An object is a piece of a file, or the listing of a
        folder in JSON. A snapshot is the digest of the top folder's listing, and goes into a submit's `options`.

        A listing is `{"entries": [ENTRY, ...]}`, or `{"parts": [DIGEST, ...]}` for the entries of two or more other
        listings, none empty. An entry is one of:

        - `["file", NAME, MODE, [DIGEST, ...]]`, with its pieces in order. An empty file has none.
        - `["folder", NAME, MODE, DIGEST]`
        - `["link", NAME, TARGET]`

        MODE is a number from 0 to 511. In a name or a target, a byte that is not UTF-8 is U+DC00 plus its value.
        To share content with `corral`, cut files every 4 MiB.
        """
        try:
            objects = uploads.unpack(await request.body())
        except ValueError as fault:
            raise Refusal(str(fault)) from None
        except ClientDisconnect:
            raise Refusal("The body was cut short.") from None
        return answer(uploads.Missing(missing=await snapshots.receive(caller, objects, snapshot)))

    @router.post("/jobs/{job}/rerun", status_code=201, response_model=schema_of(replies.Submitted))
    async def rerun(
        caller: Calling,
        job: JobRef,
        body: RerunBody | None = None,
        idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
    ) -> Response:
        """Submit it as a new job of its owner, with the same code, folder and variables. It waits for no other job."""
        jobs, warnings = await reruns.rerun(caller, job, _options(body), idempotency_key)
        shown = views.summaries(services.jobs, jobs)
        return answer(replies.Submitted(jobs=shown, warnings=warnings, portal=portal), 201)

    @router.post("/jobs/{job}/rerun/preview", response_model=schema_of(replies.Preview))
    async def preview_rerun(caller: Calling, job: JobRef, body: RerunBody | None = None) -> Response:
        """Check a rerun, and say when it would start, without making it."""
        jobs, warnings = await reruns.preview(caller, job, _options(body))
        return answer(views.preview(jobs, warnings))
