"""The WebSockets that lead into a pod. The first byte of each message says which stream it belongs to."""

import asyncio
import json
import re
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

import aiohttp

from corral.backends.kubernetes.link.connection import PODS, Connection, Query, Rejected, Unreachable
from corral.model.access import Window
from corral.model.errors import Conflict

V5, V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"  # only the first can end the input and go on reading
INPUT, OUTPUT, ERRORS, STATUS, SIZE, CLOSE = 0, 1, 2, 3, 4, 255
PATIENCE = 30.0
MISSING = re.compile(r"executable file.*not found|no such file or directory", re.IGNORECASE)  # from a runtime
_PIECE = 2**16
_PING_EVERY = 25.0  # proxies drop a connection that is silent for a minute
_errands: set[asyncio.Task[Any]] = set()
T = TypeVar("T")


def in_background(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    _errands.add(task := asyncio.create_task(work))
    task.add_done_callback(_errands.discard)
    return task


class Socket:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket, self._turn = socket, asyncio.Lock()
        self.can_end_input, self.is_closed = socket.protocol == V5, False
        self._ping = asyncio.get_running_loop().call_later(_PING_EVERY, self._keep_alive)
        self._sending: set[asyncio.Task[None]] = set()
        self._next: asyncio.Task[tuple[int, bytes] | None] | None = None
        self._own: asyncio.Future[tuple[int, bytes]] = asyncio.Future()

    @classmethod
    async def open(
        cls, connection: Connection, pod: str, way: str, query: Query, protocols: Sequence[str] = (V5, V4)
    ) -> Self:
        try:
            async with asyncio.timeout(PATIENCE):
                return cls(await connection.socket(f"{connection.path(PODS, pod)}/{way}", query, protocols))
        except Rejected as error:
            if error.status == 404:
                raise Conflict("The task has ended: its pod has gone.") from None
            if error.status == 403:
                raise Conflict(
                    f"Corral's account needs get and create on pods/{way}. Kubernetes says: {error}"
                ) from None
            raise no_way_in(str(error)) from None
        except (Unreachable, TimeoutError) as error:
            raise no_way_in(str(error) or "the node does not answer") from None

    @property
    def is_awaited(self) -> bool:
        return self._next is not None and not self._next.done()

    async def receive(self, patience: float | None = None) -> tuple[int, bytes] | None:
        """None at the end. After `patience` it raises `TimeoutError`, and may be called again."""
        self._next = self._next or in_background(self._receive())
        either: list[asyncio.Future[Any]] = [self._next, self._own]
        await asyncio.wait(either, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        if self._own.done():
            own, self._own = self._own, asyncio.Future()
            return own.result()
        if not self._next.done():
            raise TimeoutError
        done, self._next = self._next, None
        return done.result()

    def interject(self, stream: int, data: bytes) -> None:
        """As if the other end had sent it."""
        if not self._own.done():
            self._own.set_result((stream, data))

    async def send(self, stream: int, data: bytes) -> None:
        """It returns when the socket is closed, also if the other end takes nothing."""
        if not self.is_closed:
            await asyncio.wait([self.post(stream, data)])

    def post(self, stream: int, data: bytes) -> asyncio.Task[None]:
        """After all that was sent before."""
        self._sending.add(task := asyncio.create_task(self._send(stream, data)))
        task.add_done_callback(self._sending.discard)
        return task

    def end_input(self) -> None:
        if self.can_end_input:
            self.post(CLOSE, bytes([INPUT]))

    def resize(self, window: Window) -> None:
        size = {"Height": min(window.rows, 2**16 - 1), "Width": min(window.columns, 2**16 - 1)}
        self.post(SIZE, json.dumps(size).encode())

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._ping.cancel()
            for task in self._sending:
                task.cancel()
            in_background(self._close())

    async def _receive(self) -> tuple[int, bytes] | None:
        """In a task of its own, since aiohttp takes a cancelled wait for a broken socket."""
        with suppress(aiohttp.ClientError, OSError):
            while not self.is_closed and (message := await self._socket.receive()).type is aiohttp.WSMsgType.BINARY:
                if len(message.data) > 1:
                    return message.data[0], message.data[1:]
        return None

    async def _send(self, stream: int, data: bytes) -> None:
        async with self._turn:
            with suppress(aiohttp.ClientError, OSError):
                for start in range(0, len(data), _PIECE):
                    await self._socket.send_bytes(bytes([stream]) + data[start : start + _PIECE])

    def _keep_alive(self) -> None:
        async def ping() -> None:
            with suppress(aiohttp.ClientError, OSError):
                await self._socket.pong()  # it asks for no answer, which a reader that is held back would not see

        if not self._socket.closed:
            self._ping = asyncio.get_running_loop().call_later(_PING_EVERY, self._keep_alive)
            if not self._sending:
                in_background(ping())

    async def _close(self) -> None:
        with suppress(aiohttp.ClientError, OSError):
            async with asyncio.timeout(2):
                await self._socket.close()


def streams(container: str, terminal: bool) -> list[tuple[str, str]]:
    names = ("stdin", "stdout", "tty" if terminal else "stderr")
    return [("container", container), *((name, "true") for name in names)]


def read_status(data: bytes) -> int | str:
    """The exit code, or else what has gone wrong."""
    try:
        status = json.loads(data)
        if status.get("status") == "Success":
            return 0
        causes = status.get("details", {}).get("causes", ())
        codes = [int(cause["message"]) for cause in causes if cause.get("reason") == "ExitCode"]
        return codes[0] if codes else str(status["message"]).removeprefix("Internal error occurred: ")
    except (ValueError, KeyError, AttributeError, TypeError):
        return data.decode(errors="replace")


def no_way_in(why: str) -> Conflict:
    why = "".join(filter(str.isprintable, why))[:600].rstrip(". ")
    return Conflict(f"Kubernetes gives no way into the task: {why}.")
