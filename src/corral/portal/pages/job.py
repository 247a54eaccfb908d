"""A job's overview and its file, and what can be done to jobs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from fastapi import APIRouter, Query, Request, Response

from corral.api import views
from corral.api.gate import Calling
from corral.model.errors import Refusal
from corral.model.events import Command, Resume, Stop, Suspend
from corral.model.job import Job, State
from corral.model.quantities import counted, round_duration
from corral.portal.forms import Form, done
from corral.portal.frame import Portal
from corral.portal.job_frame import job_frame
from corral.service.browsing import PAGE
from corral.service.callers import Caller
from corral.service.outlooks import Outlooks
from corral.service.reruns import Reruns
from corral.service.sources import Sources
from corral.wire import replies

Row = TypeVar("Row")
Count = Annotated[int, Query(ge=0, lt=2**31)]

_COMMANDS: dict[str, tuple[type[Command], str]] = {
    "stop": (Stop, "Told {} to stop."),
    "suspend": (Suspend, "Suspended {}."),
    "resume": (Resume, "Resumed {}."),
}
_TROUBLE = ("debugging", "failed", "stalled")


@dataclass(frozen=True, slots=True)
class Window(Generic[Row]):
    """A page of a table that is whole in memory."""

    rows: Sequence[Row]
    start: int
    total: int
    size: int = PAGE


def _window(rows: Sequence[Row], start: int) -> Window[Row]:
    start = start if start < len(rows) else 0
    return Window(rows[start : start + PAGE], start, len(rows))


def add_pages(router: APIRouter, portal: Portal) -> None:
    jobs = portal.services.jobs
    outlooks, reruns, sources = Outlooks(jobs), Reruns(jobs), Sources(jobs)

    async def why(caller: Caller, job: Job) -> replies.Why | None:
        prospect = await outlooks.of(caller, job)
        if prospect or job.state is State.STARTING or jobs.explanations.hindrance(job):
            return views.why(jobs, job, prospect)
        return None

    @router.get("/jobs/{ref}")
    async def overview(
        request: Request,
        caller: Calling,
        ref: str,
        tasks: Count = 0,
        attempts: Count = 0,
        state: State | None = None,
        before: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
    ) -> Response:
        """`state` and `before` choose among an array's elements."""
        job, frame = await job_frame(portal, caller, ref)
        waits, elements = await why(caller, job), []
        if job.array:
            elements = await jobs.listing(caller, [state] if state else [], None, str(job.id), before, PAGE + 1)
        detail = views.detail(jobs, job, await jobs.folder(caller, job))
        return portal.page(
            request,
            "job/overview.html",
            **frame | {"job": detail},
            why=waits,
            tasks=_window(sorted(detail.tasks, key=lambda task: task.state not in _TROUBLE), tasks),
            task_states=Counter(task.state for task in detail.tasks),
            attempts=_window(detail.attempts[::-1], attempts),
            elements=views.summaries(jobs, elements[:PAGE]),
            element_state=state,
            element_paging=(before is not None, len(elements) > PAGE),
        )

    @router.get("/jobs/{ref}/file")
    async def file(request: Request, caller: Calling, ref: str) -> Response:
        job, frame = await job_frame(portal, caller, ref)
        return portal.page(request, "job/file.html", **frame, source=await sources.submitted(caller, job))

    @router.post("/commands/{verb}")
    async def command(caller: Calling, verb: Literal["stop", "suspend", "resume"], form: Form) -> Response:
        kind, notice = _COMMANDS[verb]
        if not (references := list(dict.fromkeys(form.all("job")))):
            raise Refusal(f"Tick the jobs to {verb} first.")
        reached, refusals = await jobs.command(caller, references, kind)
        if not reached:
            raise refusals[0]
        which = counted(len(reached), "job") if reached[1:] else f"job {reached[0].id}"
        return done("\n".join([notice.format(which), *map(str, refusals)]))

    @router.post("/jobs/{ref}/rerun")
    async def rerun(caller: Calling, ref: str) -> Response:
        (job,), warnings = await reruns.rerun(caller, ref)
        return done("\n".join([f"Submitted again, as job {job.id}.", *warnings]), portal.link("/jobs", job.id))

    @router.post("/jobs/{ref}/hold")
    async def change_hold(caller: Calling, ref: str, form: Form) -> Response:
        job = await jobs.change_hold(caller, ref, form.text("length"))
        left = round_duration(views.hold(job.hold).seconds_left if job.hold else 0)
        return done(f"Job {job.id} is kept for another {left}.")
