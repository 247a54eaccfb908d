"""The routes that list, show, stop and tag jobs."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from corral.api.gate import Calling
from corral.api.openpai import configs, event_views, job_views
from corral.api.openpai.bodies import Body, read
from corral.api.openpai.context import V1_JOBS, Named, Routes, Serving, v1_job
from corral.api.openpai.errors import Coded, answer, coded, done
from corral.api.openpai.job_views import PRIORITIES, STATES, Stage, latest_attempt
from corral.model.errors import NotFound, Refusal, quoted
from corral.model.events import Resume, Stop
from corral.model.job import State
from corral.service.catalogue import Order, Search
from corral.service.services import Services

V2 = "/v2/jobs/{job}"
_ORDERS = {
    "submissionTime": Order.SUBMITTED,
    "jobName": Order.NAME,
    "username": Order.USER,
    "vc": Order.QUEUE,
    "state": Order.STATE,
    "completionTime": Order.ENDED,
    "jobPriority": Order.PRIORITY,
    "retries": Order.RETRIES,
    "totalTaskNumber": Order.TASKS,
    "totalGpuNumber": Order.GPUS,
}
route = Routes("Job")

Filter = Annotated[str, Field(max_length=8000)]


class Listing(BaseModel):
    username: Filter = ""
    vc: Filter = ""
    state: Filter = ""
    keyword: Filter = ""
    with_tags: Filter = Field(default="", alias="tagsContain")
    without_tags: Filter = Field(default="", alias="tagsNotContain")
    priority: Filter = Field(default="", alias="jobPriority")
    offset: int = Field(default=0, ge=0, lt=2**62)
    limit: int = Field(default=5000, ge=0, le=50_000)
    order: str = "submissionTime,DESC"
    counted: bool = Field(default=False, alias="withTotalCount")

    def search(self, services: Services) -> Search:
        field, _, direction = self.order.partition(",")
        if field not in _ORDERS or direction not in ("ASC", "DESC"):
            raise Refusal(f"order: {quoted(self.order)} is not FIELD,ASC or FIELD,DESC. Fields: {', '.join(_ORDERS)}.")
        states = _choices("state", self.state, [*dict.fromkeys(STATES.values()), "UNKNOWN"])
        return Search(
            users=_parts(self.username) or None,
            queues=[services.cluster.site.queue_named(name) for name in _parts(self.vc)] or None,
            states=[state for state, name in STATES.items() if name in states] if states else None,
            priorities={PRIORITIES[name] for name in _choices("jobPriority", self.priority, list(PRIORITIES))} or None,
            with_tags=_parts(self.with_tags) or None,
            without_tags=_parts(self.without_tags),
            keyword=self.keyword,
            order=_ORDERS[field],
            descending=direction == "DESC",
            state_names=STATES,
            offset=self.offset,
            limit=self.limit,
        )


def _parts(text: str) -> list[str]:
    return list(filter(None, text.split(",")))


def _choices(name: str, text: str, known: list[str]) -> list[str]:
    if unknown := [part for part in _parts(text) if part not in known]:
        raise Refusal(f"{name}: {quoted(unknown[0])} is none of {', '.join(known)}.")
    return _parts(text)


class ExecutionBody(Body):
    value: Literal["START", "STOP"]


class TagBody(Body):
    value: str


@route("GET", "/v2/jobs", *V1_JOBS)
async def list_jobs(
    request: Request, caller: Calling, services: Serving, query: Annotated[Listing, Query()]
) -> Response:
    search = query.search(services)
    if user := request.path_params.get("user"):
        search = replace(search, users=[user])
    page = await services.catalogue.page(caller, search)
    total = await services.catalogue.count(search) if query.counted else None

    def encode() -> Response:
        data = list(map(job_views.summary, page))
        return answer(data if total is None else {"totalCount": total, "data": data})

    return await asyncio.to_thread(encode)


@route("GET", V2, *v1_job())
async def show(caller: Calling, services: Serving, listed: Named) -> Response:
    return await show_attempt(caller, services, listed, latest_attempt(listed.job))


@route("GET", V2 + "/attempts/{attempt}")
async def show_attempt(caller: Calling, services: Serving, listed: Named, attempt: int) -> Response:
    stage = Stage(listed, attempt)
    return answer(job_views.detail(stage, await services.catalogue.runs(caller, listed.job, attempt + 1)))


@route("GET", V2 + "/job-attempts/healthz")
async def history_is_kept(listed: Named) -> Response:
    return Response("ok", media_type="text/plain")


@route("GET", V2 + "/job-attempts")
async def history(caller: Calling, services: Serving, listed: Named) -> Response:
    runs = defaultdict(list)
    for run in await services.catalogue.runs(caller, listed.job):
        runs[run.key.attempt - 1].append(run)
    indices = range(latest_attempt(listed.job), -1, -1)
    return await asyncio.to_thread(lambda: answer([job_views.attempt(Stage(listed, at), runs[at]) for at in indices]))


@route("GET", V2 + "/job-attempts/{attempt}")
async def past_attempt(caller: Calling, services: Serving, listed: Named, attempt: int) -> Response:
    stage = Stage(listed, attempt)
    return answer(job_views.attempt(stage, await services.catalogue.runs(caller, listed.job, attempt + 1)))


@route("GET", V2 + "/events")
async def events(services: Serving, listed: Named, type: Literal["Normal", "Warning"] | None = None) -> Response:
    job = listed.job
    reason = (
        services.jobs.explanations.reasons()(job) if job.state in (State.HELD, State.PENDING, State.STARTING) else None
    )
    data = [event for event in event_views.events(listed, reason and reason.message) if type in (None, event["type"])]
    return answer({"totalCount": len(data), "data": data})


@route("GET", V2 + "/config")
async def config(caller: Calling, services: Serving, listed: Named) -> Response:
    origin = await services.jobs.origin(caller, listed.job)
    with coded(Refusal, 404, "NoJobConfigError"):
        return Response(await asyncio.to_thread(configs.as_yaml, listed.job.spec, origin), media_type="text/yaml")


@route("GET", *v1_job("/config"), "/v1/jobs/{user}/jobs/{job}/config")
async def config_as_json(caller: Calling, services: Serving, listed: Named) -> Response:
    origin = await services.jobs.origin(caller, listed.job)
    with coded(Refusal, 404, "NoJobConfigError"):
        return answer(await asyncio.to_thread(configs.as_data, listed.job.spec, origin))


@route("GET", V2 + "/ssh", *v1_job("/ssh"))
async def ssh(caller: Calling, listed: Named) -> Response:
    caller.must_own(listed.job, "ask how to enter it")
    if containers := job_views.ssh_servers(listed.job):
        return answer({"containers": containers, "keyPair": None})
    advice = f"Enter with: corral ssh {listed.job.id.in_shell}"
    raise Coded(404, "NoJobSshInfoError", f"No task of the job runs with an SSH server. {advice}")


@route("PUT", V2 + "/executionType", *v1_job("/executionType"))
async def execute(request: Request, caller: Calling, services: Serving, listed: Named) -> Response:
    job, stop = listed.job, (await read(request, ExecutionBody)).value == "STOP"
    if stop or job.suspended:
        _, refusals = await services.jobs.command(caller, [str(job.id)], Stop if stop else Resume)
        if refusals:
            raise refusals[0]
    else:
        caller.must_own(job, "start it")
    if not stop and (job.state.final or job.stop_requested):
        raise Refusal(f"Job {job.id} cannot start again. Submit it under a new name.")
    return done(f"Job {job.id} is told to {'stop' if stop else 'run'}.", 202)


@route("DELETE", *v1_job())
async def delete(caller: Calling, listed: Named) -> Response:
    caller.must_own(listed.job, "ask to delete it")
    raise Coded(405, "ReadOnlyJobError", "Corral keeps the record of every job. To stop one, set its executionType.")


@route("PUT", V2 + "/tag")
async def add_tag(request: Request, caller: Calling, services: Serving, listed: Named) -> Response:
    tag = (await read(request, TagBody)).value
    await services.catalogue.tag(caller, listed.job, tag, wanted=True)
    return done(f"Job {listed.job.id} has the tag {quoted(tag)}.")


@route("DELETE", V2 + "/tag")
async def delete_tag(request: Request, caller: Calling, services: Serving, listed: Named) -> Response:
    tag = (await read(request, TagBody)).value
    with coded(NotFound, 404, "NoTagError"):
        await services.catalogue.tag(caller, listed.job, tag, wanted=False)
    return done(f"Job {listed.job.id} no longer has the tag {quoted(tag)}.")
