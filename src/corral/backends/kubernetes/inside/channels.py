"""Getting inside a pod: programs, signals and ports."""

import asyncio
import re
import secrets
import signal
from collections import deque
from contextlib import closing, suppress

from corral.backends.kubernetes import wrapper
from corral.backends.kubernetes.inside import sockets
from corral.backends.kubernetes.inside.ports import Port
from corral.backends.kubernetes.inside.sockets import ERRORS, INPUT, OUTPUT, STATUS, Socket, in_background, no_way_in
from corral.backends.kubernetes.link.connection import Connection
from corral.model.access import Channel, Chunk, Visit, Window
from corral.model.errors import Conflict, quoted

# Kubernetes leaves a program running when its client goes. So each says first who it is, to be hung up on.
_ANNOUNCE = 'echo "$1 $$"; shift; exec "$@"'
# A terminal's size comes in a message of its own, which a program that asks at once would miss.
_SET_SIZE = "stty rows {} cols {} 2>/dev/null; "
_HANG_UP = 'for name in HUP CONT; do kill -s $name -- "-$1" || kill -$name "-$1" || kill -$name "$1"; done 2>/dev/null'
_NO_END = b"corral: Kubernetes before 1.30 cannot tell a program that its input has ended, so it may wait for more\n"


class NoShell(Conflict):
    pass


async def execute(
    connection: Connection, pod: str, container: str, command: list[str], window: Window | None = None
) -> "Program":
    """Like the others here, it raises `Conflict` with a message for the user."""
    token, size = secrets.token_hex(8), _SET_SIZE.format(*window) if window else ""
    announced = ["/bin/sh", "-c", size + _ANNOUNCE, "corral", token, *command]
    program = await Program.start(connection, pod, container, announced, window)
    program.await_pid(token)
    try:
        async with asyncio.timeout(sockets.PATIENCE):
            await program.begun()
    except BaseException as error:
        program.close()
        if isinstance(error, TimeoutError):
            raise no_way_in("the node does not answer") from None
        raise
    return program


async def visit(connection: Connection, pod: str, container: str, wanted: Visit) -> Channel:
    command = wrapper.visit_command(wanted.command, wanted.line, dict(wanted.env))
    try:
        return await execute(connection, pod, container, command, wanted.window)
    except NoShell:
        if not wanted.command or set(wanted.env) - {"TERM"}:
            raise
    return await Program.start(connection, pod, container, list(wanted.command), wanted.window)


async def connect(connection: Connection, pod: str, port: int) -> Channel:
    return await Port.open(connection, pod, port)


async def send(connection: Connection, pod: str, container: str, number: signal.Signals) -> None:
    """To the task's processes, and not to its wrapper."""
    with closing(await execute(connection, pod, container, wrapper.signal_command(number))) as program:
        if await program.wait() is None:
            raise no_way_in("the connection broke")


class Program:
    def __init__(self, connection: Connection, pod: str, container: str, socket: Socket, name: str, terminal: bool):
        self._place, self._socket, self._name, self._terminal = (connection, pod, container), socket, name, terminal
        self._chunks: deque[Chunk] = deque()
        self._status: int | str | None = None
        self._has_ended = self._has_input = self._input_has_ended = self._is_closed = False
        self._greeting: asyncio.Task[int | None] | None = None
        self._reading = asyncio.Lock()

    @classmethod
    async def start(
        cls, connection: Connection, pod: str, container: str, command: list[str], window: Window | None
    ) -> "Program":
        if any(re.search("[\ud800-\udfff]", word) for word in command):
            command = _in_octal(command)
        query = [*sockets.streams(container, window is not None), *(("command", word) for word in command)]
        socket = await Socket.open(connection, pod, "exec", query)
        if window:
            socket.resize(window)
        return cls(connection, pod, container, socket, command[0], window is not None)

    @property
    def can_end_input(self) -> bool:
        return self._socket.can_end_input

    def await_pid(self, token: str) -> None:
        self._greeting = in_background(self._greet(token.encode()))

    async def begun(self) -> None:
        if self._greeting and await asyncio.shield(self._greeting) is None:
            said = b"".join(chunk.data for chunk in self._chunks).decode(errors="replace")
            if sockets.MISSING.search(f"{self._status} {said}") and "/bin/sh" in f"{self._status} {said}":
                raise NoShell("The task's image has no /bin/sh. Only a program can be run in it, without variables.")
            raise no_way_in(self._status if isinstance(self._status, str) else said or "the connection broke")

    async def read(self) -> Chunk | None:
        async with self._reading:
            while not self._chunks and not self._has_ended:
                await self._receive()
            if not self._chunks and isinstance(self._status, str):
                return self._explain(self._status)
            return self._chunks.popleft() if self._chunks else None

    async def write(self, data: bytes) -> None:
        if data and not self._input_has_ended:
            self._has_input = True
            await self._socket.send(INPUT, data)

    def end_input(self) -> None:
        if not (self._terminal or self._input_has_ended):
            self._input_has_ended = True
            self._socket.end_input()
            if self._has_input and not self.can_end_input:
                self._socket.interject(ERRORS, _NO_END)

    def resize(self, window: Window) -> None:
        if self._terminal:
            self._socket.resize(window)

    async def wait(self) -> int | None:
        while await self.read():
            pass
        return self._status if isinstance(self._status, int) else None

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            if self._greeting and not self._greeting.done():
                in_background(self._close_once_known(self._greeting))
            else:
                self._leave(self._greeting.result() if self._greeting and not self._greeting.cancelled() else None)

    async def _close_once_known(self, greeting: asyncio.Task[int | None]) -> None:
        done, _ = await asyncio.wait([greeting], timeout=sockets.PATIENCE)
        self._leave(greeting.result() if done else None)

    def _leave(self, pid: int | None) -> None:
        self._socket.close()
        if pid and pid > 1 and self._status is None:
            in_background(self._hang_up(pid))

    async def _hang_up(self, pid: int) -> None:
        with suppress(Conflict, TimeoutError):
            async with asyncio.timeout(sockets.PATIENCE):
                command = ["/bin/sh", "-c", _HANG_UP, "corral", str(pid)]
                with closing(await Program.start(*self._place, command, None)) as program:
                    await program.wait()

    async def _greet(self, token: bytes) -> int | None:
        while not self._has_ended and len(self._chunks) < 100:
            await self._receive()
            output = b"".join(chunk.data for chunk in self._chunks if chunk.stream == "stdout")
            if found := re.search(token + rb" (\d+)\r?\n", output):
                chunks = [
                    *(one for one in self._chunks if one.stream == "stderr"),
                    Chunk("stdout", output[found.end() :]),
                ]
                self._chunks = deque(chunk for chunk in chunks if chunk.data)
                return int(found[1])
        return None

    async def _receive(self) -> None:
        stream, data = await self._socket.receive() or (None, b"")
        if stream in (OUTPUT, ERRORS):
            self._chunks.append(Chunk("stdout" if stream == OUTPUT else "stderr", data))
        elif stream in (STATUS, None):
            self._has_ended, self._status = True, sockets.read_status(data) if data else None
            self._socket.close()

    def _explain(self, fault: str) -> Chunk:
        """The runtime could not start the program, or has lost it."""
        is_missing = sockets.MISSING.search(fault) and self._name in fault
        self._status = 127 if is_missing else 126 if "permission denied" in fault else None
        text = f"{quoted(self._name)}: command not found" if is_missing else str(no_way_in(fault))
        return Chunk("stdout" if self._terminal else "stderr", f"corral: {text}{chr(13) * self._terminal}\n".encode())


def _in_octal(command: list[str]) -> list[str]:
    """The runtime takes only UTF-8, and a file's name may be any bytes."""
    load = 'for word; do word=$(printf "%bx" "$word"); shift; set -- "$@" "${word%x}"; done; exec "$@"'
    raw = (word.encode(errors="surrogateescape") for word in command)
    words = (re.sub(rb"[\\\x80-\xff]", lambda found: b"\\0%03o" % found[0][0], word).decode() for word in raw)
    return ["/bin/sh", "-c", load, "corral", *words]
