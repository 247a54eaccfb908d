"""Gives each opened port an origin of its own, and takes the requests for those origins before the gate sees them."""

import asyncio
import re
from collections.abc import Callable
from functools import cached_property, partial
from ssl import SSLContext
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from corral.api.peers import Front, PeerProtocol, websocket_protocol
from corral.model.errors import Conflict
from corral.service.callers import Caller
from corral.service.passages import Passage, Passages
from corral.service.services import Services

if TYPE_CHECKING:
    from corral.portal.ports.porch import Porch

ENTRY = "/.corral/enter"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_FORWARDING = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


class PortSites:
    """The portal's pages find it in their scope, as `port_sites`."""

    def __init__(self, app: ASGIApp, services: Services, front: Front, tls: SSLContext | None) -> None:
        self._app, self._front, self._tls = app, front, tls
        self._passages = Passages(services.access, services.credentials)
        self._wildcard = services.jobs.site.settings.port_url
        domain = (urlsplit(self._wildcard or "").hostname or "*.localhost").removeprefix("*.")
        self._host = re.compile(rf"([0-9a-f]{{24}})\.{re.escape(domain)}(:\d+)?")
        self._listeners: dict[tuple[str, str], asyncio.Server] = {}
        self._closers: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if named := self._host.fullmatch(Headers(scope=scope).get("host", "").lower()):
            await self._porch.serve(named[1], (self._wildcard or "").startswith("https:"), scope, receive, send)
        else:
            await self._app({**scope, "port_sites": self}, receive, send)

    def can_serve(self, scope: Scope) -> bool:
        """Whether the browser that has sent this request could be given an origin."""
        return bool(self._pattern(scope) or self._is_direct(scope))

    async def link(self, scope: Scope, caller: Caller, reference: str, task: str | None, port: int) -> str:
        """It lets one browser in, once."""
        if not self.can_serve(scope):
            raise Conflict("This server is behind a proxy, and has no port_url. Use: corral forward JOB PORT")
        passage, ticket = await self._passages.open(caller, reference, task, port)
        if pattern := self._pattern(scope):
            return f"{pattern.replace('*', passage.name)}{ENTRY}?ticket={ticket}"
        host, number = _addressed(scope)[0], await self._listen(passage, scope["server"][0])
        return f"http{'s' * bool(self._tls)}://{f'[{host}]' if ':' in host else host}:{number}{ENTRY}?ticket={ticket}"

    @cached_property
    def _porch(self) -> "Porch":
        from corral.portal.ports.porch import Porch

        return Porch(self._passages, ENTRY)

    def _pattern(self, scope: Scope) -> str | None:
        """Browsers take every name under localhost for their own machine, which also works through a tunnel."""
        host, number = _addressed(scope)
        is_local = host in _LOOPBACK and not self._tls and not self._is_proxied(scope)
        return self._wildcard or (f"http://*.localhost:{number}" if is_local else None)

    def _is_direct(self, scope: Scope) -> bool:
        return not self._is_proxied(scope) and _addressed(scope)[1] == (scope.get("server") or ("", None))[1]

    def _is_proxied(self, scope: Scope) -> bool:
        return bool(self._front.prefix) or any(name in Headers(scope=scope) for name in _FORWARDING)

    async def _listen(self, passage: Passage, address: str) -> int:
        if (place := (passage.name, address)) not in self._listeners:
            try:
                loop = asyncio.get_running_loop()
                listener = await loop.create_server(self._protocol(passage), address, 0, ssl=self._tls)
            except OSError as error:
                raise Conflict(f"The server cannot open another port: {error.strerror}.") from None
            self._listeners.setdefault(place, listener)
            self._closers.add(closer := asyncio.create_task(self._close_after(passage, place, listener)))
            closer.add_done_callback(self._closers.discard)
        return int(self._listeners[place].sockets[0].getsockname()[1])

    async def _close_after(self, passage: Passage, place: tuple[str, str], listener: asyncio.Server) -> None:
        await passage.closed.wait()
        self._listeners.pop(place, None)
        listener.close()

    def _protocol(self, passage: Passage) -> Callable[[], asyncio.Protocol]:
        config = uvicorn.Config(
            partial(self._porch.serve, passage.name, bool(self._tls)),
            ws=websocket_protocol,  # type: ignore[arg-type]
            ws_per_message_deflate=False,
            lifespan="off",
            interface="asgi3",
            proxy_headers=False,
            access_log=False,
            log_config=None,
        )
        return partial(PeerProtocol, config, uvicorn.server.ServerState(), {})


def _addressed(scope: Scope) -> tuple[str, int | None]:
    """The host and the port that the browser believes it is talking to."""
    try:
        parts = urlsplit(f"//{Headers(scope=scope).get('host', '')}")
        return parts.hostname or "", parts.port or (443 if scope["scheme"] == "https" else 80)
    except ValueError:
        return "", None
