"""What the routes get beside the request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Request

from corral.api.gate import Calling
from corral.api.openpai.wing import ROOT
from corral.service.catalogue import Listed
from corral.service.entitlements import Entitlements
from corral.service.passes import Passes
from corral.service.services import Services

V1_JOBS = ("/v1/jobs", "/v1/user/{user}/jobs", "/v2/user/{user}/jobs")  # OpenPAI 0.14 has the same routes under each
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Context:
    services: Services
    entitlements: Entitlements
    passes: Passes
    prefix: str  # the path under which users reach the server


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _services(request: Request) -> Services:
    return (await _context(request)).services


Within = Annotated[Context, Depends(_context)]
Serving = Annotated[Services, Depends(_services)]


async def _job(request: Request, caller: Calling, services: Serving) -> Listed:
    """v2 has `{user}~{name}` as one part of the path, and v1 also as two."""
    parts = request.path_params
    user, mark, title = parts["job"].partition("~")
    if "user" in parts or not mark:
        user, title = parts.get("user", caller.name), parts["job"]
    return await services.catalogue.find(caller, user, title)


Named = Annotated[Listed, Depends(_job)]


def v1_job(rest: str = "") -> list[str]:
    return [f"{jobs}/{{job}}{rest}" for jobs in V1_JOBS]


class Routes:
    """Routes about one subject, which goes into the codes of their errors."""

    def __init__(self, subject: str) -> None:
        async def note_subject(request: Request) -> None:
            request.state.subject = subject

        self.router = APIRouter(prefix=f"{ROOT}/api", dependencies=[Depends(note_subject)])

    def __call__(self, method: str, *paths: str) -> Callable[[Endpoint], Endpoint]:
        def add(endpoint: Endpoint) -> Endpoint:
            for path in paths:
                self.router.add_api_route(path, endpoint, methods=[method])
            return endpoint

        return add
