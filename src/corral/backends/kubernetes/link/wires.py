"""Notices TCP connections to the API server that have died without a word."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

import aiohttp

from corral.backends.kubernetes.link.failures import BROKEN, Unreachable, describe


class Wires:
    def __init__(self) -> None:
        self._made: WeakSet[socket.socket] = WeakSet()

    def make(self, address: aiohttp.AddrInfoType) -> socket.socket:
        """The kernel ends it within a minute of its peer's going, and its probes keep the way through a NAT open."""
        self._made.add(made := socket.socket(*address[:3]))
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in ((socket.TCP_KEEPIDLE, 30), (socket.TCP_KEEPINTVL, 10), (socket.TCP_KEEPCNT, 3)):
            made.setsockopt(socket.IPPROTO_TCP, option, value)
        return made

    def break_all(self) -> None:
        """One has died unheard, as after a sleep. The others took the same way, and cannot tell."""
        for one in list(self._made):
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)


class Pieces:
    def __init__(self, response: aiohttp.ClientResponse, silence: float | None, silent: Callable[[], None]) -> None:
        self._content, self._silence, self._silent = response.content, silence, silent

    def __aiter__(self) -> "Pieces":
        return self

    async def __anext__(self) -> bytes:
        limit = asyncio.timeout(self._silence)
        try:
            async with limit:
                piece = await self._content.readany()
        except BROKEN as error:
            if limit.expired():
                self._silent()
            raise Unreachable(describe(error)) from error
        if not piece:
            raise StopAsyncIteration
        return piece
