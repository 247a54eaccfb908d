"""The routes for a task's attempts and logs."""

from typing import Annotated, Literal
from urllib.parse import quote, urlencode

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from corral.api.gate import Calling
from corral.api.openpai import job_views
from corral.api.openpai.context import Named, Routes, Serving, Within
from corral.api.openpai.errors import answer, coded
from corral.api.openpai.job_views import Stage
from corral.api.openpai.wing import ROOT
from corral.model.errors import NotFound
from corral.model.job import Task
from corral.service.callers import Caller
from corral.service.directory import check_task
from corral.service.output import Piece, Selection
from corral.service.services import Services

TAIL_LINES = 200
_TASK = "/v2/jobs/{job}/attempts/{attempt}/taskRoles/{role}/taskIndex/{index}/attempts"
_AS_TEXT = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
route = Routes("Job")


async def _runs(caller: Caller, services: Services, stage: Stage, role: str, index: int) -> list[Task]:
    check_task(stage.job, label := f"{role}.{index}")
    return [run for run in await services.catalogue.runs(caller, stage.job, stage.index + 1) if run.key.label == label]


@route("GET", _TASK)
async def task_attempts(
    caller: Calling, services: Serving, listed: Named, attempt: int, role: str, index: int
) -> Response:
    with coded(NotFound, 404, "NoTaskError"):
        runs = await _runs(caller, services, stage := Stage(listed, attempt), role, index)
    return answer(job_views.task_attempts(stage, role, index, runs))


@route("GET", _TASK + "/{run}/logs")
async def list_logs(
    caller: Calling,
    context: Within,
    listed: Named,
    attempt: int,
    role: str,
    index: int,
    run: int,
    tail: Annotated[bool, Query(alias="tailMode")] = False,
    tail_as_the_portal_spells_it: Annotated[bool, Query(alias="tail-mode")] = False,
) -> Response:
    """Clients follow these links without their token, so each carries a pass."""
    caller.must_own(listed.job, "list its logs", is_look=True)
    with coded(NotFound, 404, "NoTaskLogError"):
        runs = await _runs(caller, context.services, Stage(listed, attempt), role, index)
        if all(one.key.run != run for one in runs):
            raise NotFound(f"Task {role}.{index} of job {listed.job.id} has not made that attempt.")
    log = f"{listed.job.id}.{attempt + 1}.{role}.{index}.{run}"
    tailing = {"tail-mode": "true"} if tail or tail_as_the_portal_spells_it else {}
    query = urlencode({"token": context.passes.issue(caller, log), **tailing})
    folder = f"{context.prefix}{ROOT}/api/internal/logs/{quote(log)}"
    return answer(
        {"locations": [{"name": one, "uri": f"{folder}/{one}?{query}"} for one in ("all", "stdout", "stderr")]}
    )


@route("GET", "/internal/logs/{log}/{stream}")
async def read_log(
    context: Within,
    log: str,
    stream: Literal["all", "stdout", "stderr"],
    token: str = "",
    tail: Annotated[bool, Query(alias="tail-mode")] = False,
) -> Response:
    caller = context.passes.bearer(token, log)
    job, attempt, role, index, run = log.split(".")
    selection = Selection(f"{role}.{index}", int(attempt), tail=TAIL_LINES if tail else None)
    items = await context.services.output.open(caller, job, selection)
    data = (
        item.run.data
        async for item in items
        if isinstance(item, Piece) and item.key.run == int(run) and stream in ("all", item.run.stream)
    )
    return StreamingResponse(data, headers=_AS_TEXT, media_type="text/plain")
