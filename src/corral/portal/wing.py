"""The portal behind the gate. Its pages are loaded when they are first asked for.

A browser holds a session in two parts. Its cookie only lets it read pages, since every port of the host gets that
cookie, a job's too. Whatever changes something needs the token, which only the portal's own scripts can read.
"""

import hashlib
import re
from urllib.parse import quote

from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from corral.api.answers import as_error
from corral.api.gate import Wing
from corral.api.lazy import Lazy
from corral.api.peers import Front
from corral.model.errors import Unauthorized
from corral.service.callers import Caller
from corral.service.services import Services

PUBLIC = re.compile(r"GET /static/[^/]+/.+|(GET|POST) /sign-in|POST /sign-in/code")


def cookie_name(services: Services) -> str:
    """Several servers may share a host."""
    return "corral_" + hashlib.sha256(f"cookie/{services.credentials.owner_token}".encode()).hexdigest()[:8]


def wants_page(scope: Scope) -> bool:
    return scope.get("method") in ("GET", "HEAD") and "text/html" in HTTPConnection(scope).headers.get("accept", "")


def portal_wing(services: Services, front: Front, url: str) -> Wing:
    def build() -> ASGIApp:
        from corral.portal.application import create_app

        return create_app(services, front, url)

    def viewer(scope: Scope) -> Caller:
        shown = HTTPConnection(scope).cookies.get(cookie_name(services))
        return services.credentials.by_token("") if shown is None else services.credentials.by_viewing_pass(shown)

    def refusing(fault: Exception) -> ASGIApp:
        async def refuse(scope: Scope, receive: Receive, send: Send) -> None:
            response = as_error(fault)
            if isinstance(fault, Unauthorized) and wants_page(scope):
                wanted = scope["raw_path"] + b"?" * bool(scope["query_string"]) + scope["query_string"]
                response = RedirectResponse(f"{front.prefix}/sign-in?next={quote(wanted, safe='')}", 303)
            await response(scope, receive, send)

        return refuse

    return Wing("/", Lazy(build), PUBLIC, refusing, viewer, uncounted=("/static/",))
