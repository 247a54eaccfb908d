"""The ASGI application: the routes behind the gate."""

from collections.abc import Callable

from fastapi import APIRouter, FastAPI
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp

from corral import __version__
from corral.api import belonging_routes, cluster_routes, job_routes, lsf_routes, stream_routes
from corral.api.answers import answer_errors, schema_of
from corral.api.gate import Gate, Owner
from corral.service.services import Services
from corral.wire import replies

OPENAPI = f"{replies.API}/openapi.json"
USUAL_OPENAPI = "/openapi.json"  # where tools look first


def create_application(
    services: Services, owner: Owner, describe: Callable[[], replies.Server], open_ssh: stream_routes.OpenSsh
) -> ASGIApp:
    app = FastAPI(
        title="Corral",
        version=__version__,
        openapi_url=OPENAPI,
        docs_url=None,  # FastAPI's pages load scripts from other hosts
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    error = {"model": schema_of(replies.Error), "description": "The request was not carried out."}
    router = APIRouter(prefix=replies.API, responses={"4XX": error, "5XX": error})
    job_routes.add_job_routes(router, services.jobs, owner)
    job_routes.add_output_routes(router, services.jobs, services.output)
    stream_routes.add_stream_route(router, services.access, open_ssh, owner)
    cluster_routes.add_cluster_routes(router, services.cluster, describe)
    belonging_routes.add_belonging_routes(router, services.belongings, owner)
    lsf_routes.add_lsf_routes(router, services, owner)
    app.include_router(router)
    app.add_route(USUAL_OPENAPI, lambda _: RedirectResponse(OPENAPI), include_in_schema=False)
    answer_errors(app)

    generate = app.openapi

    def with_token_scheme() -> dict[str, object]:  # the gate checks tokens, so FastAPI does not know of them
        document = generate()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"token": []}]}

    app.openapi = with_token_scheme  # type: ignore[method-assign]
    return Gate(app, owner, frozenset({OPENAPI, USUAL_OPENAPI}))
