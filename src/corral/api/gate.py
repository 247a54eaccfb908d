"""What every request passes before its body is read: who is calling, and how much they send."""

import hmac
import socket
import struct
from asyncio import BaseTransport, Protocol, Transport
from dataclasses import dataclass, field
from typing import Any

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from corral.api.answers import error
from corral.service.callers import Caller

MAX_BODY_BYTES = 16 * 2**20
_UNIX_PEER = "unix-uid"  # in place of a client's address, where no TCP peer can put it


@dataclass(frozen=True, slots=True)
class Owner:
    """The one user of a personal server."""

    name: str
    uid: int
    folder: str
    token: str = field(repr=False)

    @property
    def caller(self) -> Caller:
        return Caller(self.name, admin=True)


class PeerProtocol(H11Protocol):
    """Tells the application which account is at the other end of a unix socket."""

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.client = unix_peer(transport) or self.client


def websocket_protocol(**arguments: Any) -> Protocol:
    """Stands in for the class, so that an idle server does not hold its library."""
    from corral.api.websocket_protocol import PeerWebSocketProtocol

    return PeerWebSocketProtocol(**arguments)


def unix_peer(transport: BaseTransport) -> tuple[str, int] | None:
    link = transport.get_extra_info("socket")
    if link.family != socket.AF_UNIX:
        return None
    _, uid, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return _UNIX_PEER, uid


@dataclass(frozen=True, slots=True)
class Gate:
    app: ASGIApp
    owner: Owner
    public_paths: frozenset[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if scope["path"] not in self.public_paths and not self._is_owner(scope, headers):
            message = "The token is missing or wrong. Set CORRAL_TOKEN to what `corral server token` prints."
            return error(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
        if scope["type"] == "websocket" and _from_another_site(headers):
            return error(403, "forbidden", "A page of another site may not open a stream.")
        if "transfer-encoding" in headers:
            return error(411, "invalid_request", "Send the body with a Content-Length.")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return error(
                413, "too_large", f"The request is over {MAX_BODY_BYTES >> 20} MiB. Submit fewer files at once."
            )
        return None

    def _is_owner(self, scope: Scope, headers: Headers) -> bool:
        if scope["client"] in ((_UNIX_PEER, self.owner.uid), (_UNIX_PEER, 0)):
            return True
        scheme, _, token = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self.owner.token.encode())


def _from_another_site(headers: Headers) -> bool:
    """Browsers let any page open a WebSocket to any host, and only say where the page came from."""
    origin = headers.get("origin")
    return origin is not None and origin.lower().partition("://")[2] != headers.get("host", "").lower()
