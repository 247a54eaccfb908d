"""OpenPAI's API behind the gate. Its routes are loaded when they are first asked for."""

import re

from starlette.types import ASGIApp, Receive, Scope, Send

from corral.api.gate import Wing
from corral.api.lazy import Lazy
from corral.api.openpai.errors import as_error
from corral.service.services import Services

ROOT = "/rest-server"
NO_IMAGE = f"{ROOT}/no-image"  # the same API, whose submits have --no-image. Clients can set nothing but the address
PUBLIC = re.compile(
    rf"(GET ({ROOT}|{NO_IMAGE})/api/(v[12](/info|/authn/info|/authn/oidc/(login|logout))?|internal/logs/[^/]+/[^/]+)"
    rf"|POST ({ROOT}|{NO_IMAGE})/api/(v1/token|v2/tokens|v[12]/authn/basic/login))/?"
)


def openpai_wing(services: Services, url: str) -> Wing:
    def build() -> ASGIApp:
        from corral.api.openpai.application import create_app

        return create_app(services, url)

    return Wing(f"{ROOT}/", _Entrance(build), PUBLIC, as_error)


class _Entrance(Lazy):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        no_image = scope["path"].startswith(f"{NO_IMAGE}/")
        path = ROOT + scope["path"].removeprefix(NO_IMAGE if no_image else ROOT).removesuffix("/")
        await super().__call__({**scope, "path": path, "no_image": no_image}, receive, send)
