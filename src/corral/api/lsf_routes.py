"""The routes behind bsub and bmod. The server reads LSF's options, so the commands stay thin."""

import asyncio
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Header, Response
from pydantic import Field

from corral import formats
from corral.api import views
from corral.api.answers import answer, schema_of
from corral.api.bodies import Body, Cells, FileBody, Offset, OriginBody
from corral.api.gate import Calling
from corral.api.job_routes import JobRef
from corral.service.admission import Submission
from corral.service.services import Services
from corral.wire import replies

Arguments = Annotated[list[str], Field(max_length=10_000, examples=[["-n", "4", "-W", "3:00", "python", "train.py"]])]


class BsubBody(OriginBody):
    arguments: Arguments
    script: str | None = Field(default=None, description="What the last answer `wants`, as base64.")
    is_command: bool = Field(default=False, description="The file that it `wants` is no script.")
    window: tuple[Cells, Cells] | None = None


class BmodBody(Body):
    arguments: Arguments
    utc_offset: Offset = 0


class SignalBody(Body):
    signal: str = Field(examples=["USR1", "15"])


def add_lsf_routes(router: APIRouter, services: Services, portal: str) -> None:
    jobs = services.jobs

    @router.post("/lsf/bsub", response_model=schema_of(replies.LsfSubmitted))
    async def bsub(
        caller: Calling, body: BsubBody, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
    ) -> Response:
        """Submit one job by LSF's options and #BSUB lines. The first answer may only say which script it `wants`."""
        if body.script is None and not body.is_command and (wants := formats.bsub_wants(body.arguments)):
            flags = dict.fromkeys(("named_queue", "waits", "interactive", "terminal"), False)
            return answer(replies.LsfSubmitted(wants=wants, job=None, warnings=[], **flags))
        script = None if body.script is None else FileBody(name="The script", base64=body.script).data()
        surroundings = jobs.admission.surroundings(body.utc_offset)
        read = await asyncio.to_thread(formats.read_bsub, body.arguments, script, surroundings)
        origin = replace(body.origin(), window=body.window, file_text=read.text)
        (job,), warnings = await jobs.submit(
            caller, Submission(origin, specs=(read.spec,), host=body.host), idempotency_key
        )
        return answer(
            replies.LsfSubmitted(
                wants=None,
                job=views.summary(jobs, job),
                warnings=[*read.warnings, *warnings],
                named_queue=read.named_queue,
                waits=read.waits,
                interactive=job.spec.interactive,
                terminal=job.spec.terminal,
            )
        )

    @router.post("/jobs/{job}/bmod", response_model=schema_of(replies.Submitted))
    async def bmod(caller: Calling, job: JobRef, body: BmodBody) -> Response:
        """Change a job by LSF's options. Once it has started, its resources and queue stay."""
        surroundings = jobs.admission.surroundings(body.utc_offset)
        changed, warnings = await services.alterations.modify(
            caller, job, lambda spec: formats.modified(spec, body.arguments, surroundings)
        )
        return answer(replies.Submitted(jobs=views.summaries(jobs, [changed]), warnings=warnings, portal=portal))

    @router.post("/jobs/{job}/signal", response_model=schema_of(replies.Job))
    async def signal(caller: Calling, job: JobRef, body: SignalBody) -> Response:
        """Send a signal to all its processes."""
        return answer(views.summary(jobs, await services.alterations.signal(caller, job, body.signal)))
