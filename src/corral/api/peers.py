"""Where a request comes from: the account behind a unix socket, or the address and path behind a proxy."""

import ipaddress
import socket
import struct
from asyncio import BaseTransport, Protocol, Transport
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

from corral.model.networks import machine_at, parse_address

UNIX_PEER = "unix-uid"  # in place of a client's address, where no TCP peer can put it


class PeerProtocol(H11Protocol):
    """Tells the application which account is at the other end of a unix socket.

    uvicorn's protocol for httptools is a little quicker, but sets no limit to the size of a request's headers.
    """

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
    return UNIX_PEER, uid


class Front:
    """The server as its users see it. `url` may have a path, which a proxy may or may not take off."""

    def __init__(self, url: str | None, proxies: Sequence[str]) -> None:
        parts = urlsplit(url or "")
        self.prefix, self._host = parts.path, parts.netloc.lower()
        self._proxies = list(map(ipaddress.ip_network, proxies))

    def see_through(self, scope: Scope, headers: Headers) -> None:
        """Takes the prefix off the path, and adds `address`."""
        if self.prefix and f"{scope['path']}/".startswith(f"{self.prefix}/"):
            scope["path"] = scope["path"].removeprefix(self.prefix) or "/"
            scope["raw_path"] = scope["raw_path"].removeprefix(self.prefix.encode()) or b"/"
        host, number = scope["client"] = scope.get("client") or ("unknown", 0)
        hops = ",".join(headers.getlist("x-forwarded-for")).split(",")
        while hops and self._is_proxy(host) and (hop := parse_address(hops.pop())):
            host = str(hop)
        scope["address"] = f"uid {number}" if host == UNIX_PEER else machine_at(host)
        if host == UNIX_PEER and any(name in headers for name in ("x-forwarded-for", "x-real-ip", "forwarded")):
            scope["client"] = ("proxy", 0)  # or all its visitors would pass for the account that it runs as

    def _is_proxy(self, host: str) -> bool:
        address = parse_address(host) if self._proxies else None
        return address is not None and any(address in one for one in self._proxies)

    def is_from_another_site(self, headers: Headers) -> bool:
        """Browsers let any page open a WebSocket to any host, and only say where the page came from."""
        origin = headers.get("origin")
        own = filter(None, [headers.get("host", "").lower(), self._host])
        return origin is not None and origin.lower().partition("://")[2] not in own


def is_everywhere(host: str) -> bool:
    """Whether it is an address to listen on, which no client can be sent to."""
    return (address := parse_address(host)) is not None and address.is_unspecified


def reachable(url: str) -> str:
    """With the machine's name in place of an address that is only for listening."""
    parts = urlsplit(url)
    if not is_everywhere(parts.hostname or ""):
        return url
    return parts._replace(netloc=socket.gethostname() + (f":{parts.port}" if parts.port else "")).geturl()
