"""Submitting a command or a job file, with a look at what would become of it."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from corral import documents
from corral.api import views
from corral.api.gate import Calling
from corral.model import kinds
from corral.model.errors import Refusal
from corral.model.quantities import counted
from corral.portal import submit_form
from corral.portal.forms import Form, done
from corral.portal.frame import Portal
from corral.service import rights
from corral.service.applying import Step
from corral.service.drafts import Draft, Drafts, Made
from corral.service.precedents import precedent_of

STARTERS = {  # a template under submit/starters: its format's name
    "job.yaml": "Corral",
    "openpai.yaml": "OpenPAI",
    "job.lsf": "LSF",
    "kubernetes.yaml": "Kubernetes",
}
MOST_SHOWN = 10  # of jobs, objects and warnings


def add_pages(router: APIRouter, portal: Portal) -> None:
    services = portal.services
    drafts, site = Drafts(services.manifests), services.jobs.site

    @router.get("/submit")
    async def submit_page(
        request: Request,
        caller: Calling,
        kind: Annotated[str, Query(alias="as")] = "",
        reference: Annotated[str, Query(alias="from")] = "",
    ) -> Response:
        draft, like = Draft("", "job.yaml" if kind == "file" else None), None
        if reference:
            like = await precedent_of(services.jobs, caller, reference)
            draft = Draft(like.text, like.file_name, await asyncio.to_thread(like.options))
        queues = [one for one in site.queues.values() if rights.may_submit(caller, one)]
        return portal.page(
            request,
            "submit/page.html",
            draft=draft,
            like=like,
            key=secrets.token_hex(16),  # for a submit that comes before the page's script
            values=submit_form.fields_of(draft.options),
            labels=submit_form.LABELS,
            queues=queues,
            models=sorted({node.gpu_model for node in site.nodes if node.gpu_model}),
            volumes=services.volumes.volumes.usable(caller),
            in_pods=bool(site.settings.kubernetes),
            starters=STARTERS,
        )

    @router.post("/submit")
    async def submit(caller: Calling, form: Form) -> Response:
        with _in_the_pages_words():
            made = await drafts.submit(caller, submit_form.draft_of(form), form.text("key")[:255] or None)
        notice = "\n".join([_summary(made), *(f"Warning: {one}" for one in made.warnings[:MOST_SHOWN])])
        if len(made.warnings) > MOST_SHOWN:
            notice += f"\nThere are {len(made.warnings) - MOST_SHOWN:,} more warnings."
        if not made.jobs:
            return done(notice)
        return done(notice, portal.link("/jobs", made.jobs[0]) if len(made.jobs) == 1 else portal.link("/jobs"))

    @router.post("/submit/check")
    async def check(request: Request, caller: Calling, form: Form) -> Response:
        reading = await drafts.check(caller, submit_form.text_of(form))
        return portal.page(request, "submit/problems.html", reading=reading)

    @router.post("/submit/preview")
    async def preview(request: Request, caller: Calling, form: Form) -> Response:
        """A refusal is the answer to what was asked, and no failure."""
        try:
            outlook = await drafts.preview(caller, submit_form.draft_of(form))
        except Refusal as refusal:
            message, needs_no_image = submit_form.in_its_words(str(refusal)), "--no-image" in str(refusal)
            return portal.page(request, "submit/refused.html", message=message, needs_no_image=needs_no_image)
        return portal.page(
            request,
            "submit/outlook.html",
            preview=views.preview(outlook.jobs[:MOST_SHOWN], outlook.warnings),
            more=max(0, len(outlook.jobs) - MOST_SHOWN),
            steps=list(map(_step, outlook.steps)),
            setting_of=submit_form.setting_of,
        )

    @router.post("/submit/open")
    async def open_file(request: Request) -> Response:
        """A file's bytes as the editor's text."""
        text, notice = await asyncio.to_thread(_text_of, await request.body())
        return done(notice, text=text)


@contextmanager
def _in_the_pages_words() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        refusal.args = (submit_form.in_its_words(str(refusal)),)
        raise


def _step(step: Step) -> str:
    return f"{kinds.resource(step.identity.kind)}/{step.identity.name} {step.action}"


def _summary(made: Made) -> str:
    if made.steps:
        rest = len(made.steps) - MOST_SHOWN
        return "\n".join([*map(_step, made.steps[:MOST_SHOWN]), *[f"and {rest:,} more"] * (rest > 0)])
    if len(made.jobs) == 1:
        return f"Job {made.jobs[0]} is submitted."
    return f"{counted(len(made.jobs), 'job')} are submitted, from {made.jobs[0]} to {made.jobs[-1]}."


def _text_of(data: bytes) -> tuple[str, str]:
    """Unlike the command line, this may guess at an old encoding, since the reader sees the result first."""
    try:
        return documents.decode(data), ""
    except documents.Unreadable as fault:
        problem = fault.problems[0]
    if "not valid UTF-8" in problem.message:
        try:
            text = documents.decode(data.decode("cp1252"))
        except (UnicodeDecodeError, documents.Unreadable):
            pass
        else:
            return text, f"The file is not UTF-8, so it was read as Windows-1252. Check line {problem.line}."
    raise Refusal(f"Line {problem.line}: {problem.message}" if problem.line else problem.message)
