"""A connection to a port of a pod. Each has a WebSocket of its own."""

import asyncio
from contextlib import suppress
from typing import Self

from corral.backends.kubernetes.inside import sockets
from corral.backends.kubernetes.inside.sockets import Socket, no_way_in
from corral.backends.kubernetes.link.connection import Connection
from corral.model.access import Chunk, Window
from corral.model.errors import Conflict

_DATA, _FAULT = 0, 1
_REFUSAL_TIME = 0.1  # nothing says that a port has been reached, so a refusal is waited for
# Kubernetes cannot pass on the end of the input alone. The whole connection ends, after a silence of these seconds.
AFTER_AN_ANSWER, BEFORE_AN_ANSWER = 5.0, 60.0


class Port:
    def __init__(self, socket: Socket) -> None:
        self._socket, self._first = socket, b""
        self._input_has_ended = self._is_asked = False
        self._ending: asyncio.TimerHandle | None = None

    @classmethod
    async def open(cls, connection: Connection, pod: str, port: int) -> Self:
        self = cls(await Socket.open(connection, pod, "portforward", {"ports": str(port)}, [sockets.V4]))
        try:
            await self._begin(port)
        except BaseException:
            self.close()
            raise
        return self

    async def _begin(self, port: int) -> None:
        for _ in (_DATA, _FAULT):  # each begins with the port's number
            with suppress(TimeoutError):
                if await self._socket.receive(sockets.PATIENCE):
                    continue
            raise no_way_in("the node does not answer")
        with suppress(TimeoutError):
            stream, data = await self._socket.receive(_REFUSAL_TIME) or (_DATA, b"")
            if stream == _FAULT and b"refused" in data.lower():
                raise Conflict(f"Nothing listens on port {port} in the task.")
            if stream == _FAULT:
                raise no_way_in(data.decode(errors="replace"))
            self._first = data

    async def read(self) -> Chunk | None:
        if data := self._first:
            self._first = b""
            return Chunk("stdout", data)
        self._count_down(self._input_has_ended)
        try:
            stream, data = await self._socket.receive() or (_FAULT, b"")
        finally:
            self._count_down(False)  # a slow reader is no silence
        self._is_asked = False
        if stream == _DATA:
            return Chunk("stdout", data)
        self.close()
        return None

    async def write(self, data: bytes) -> None:
        if data and not self._input_has_ended:
            self._is_asked = True
            await self._socket.send(_DATA, data)

    def end_input(self) -> None:
        self._input_has_ended = True
        self._count_down(self._socket.is_awaited)

    def resize(self, window: Window) -> None:
        """A port has no window."""

    async def wait(self) -> int | None:
        return None

    def close(self) -> None:
        self._count_down(False)
        self._socket.close()

    def _count_down(self, runs: bool) -> None:
        if self._ending:
            self._ending.cancel()
        seconds = BEFORE_AN_ANSWER if self._is_asked else AFTER_AN_ANSWER
        self._ending = asyncio.get_running_loop().call_later(seconds, self.close) if runs else None
