"""The server's ends of what leads into a task. It holds the pipes and terminals, and the supervisor only spawns."""

import asyncio
import json
import os
import socket
import termios
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal, Self

from corral.backends.local.runtime import messages
from corral.model.access import Chunk, Visit, Window
from corral.model.errors import Conflict

PIECE = 256 * 1024
IUTF8 = 0o40000  # backspace takes a whole character
Stream = Literal["stdout", "stderr"]


class Descriptors:
    """Non-blocking descriptors that are waited for and closed together."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._open: set[int] = set()
        self._waiting: set[asyncio.Event] = set()

    def add(self, fd: int) -> int:
        os.set_blocking(fd, False)
        os.set_inheritable(fd, False)
        self._open.add(fd)
        return fd

    def __contains__(self, fd: object) -> bool:
        return fd in self._open

    async def ready(self, fds: Iterable[int], writing: bool = False) -> None:
        """It may return early."""
        watch, unwatch = (
            (self._loop.add_writer, self._loop.remove_writer)
            if writing
            else (self._loop.add_reader, self._loop.remove_reader)
        )
        self._waiting.add(woken := asyncio.Event())
        for fd in (fds := list(fds)):
            watch(fd, woken.set)
        try:
            await woken.wait()
        finally:
            self._waiting.discard(woken)
            for fd in self._open.intersection(fds):
                unwatch(fd)

    async def write(self, fd: int | None, data: bytes) -> None:
        view = memoryview(data)
        while view and fd is not None and fd in self._open:
            try:
                view = view[os.write(fd, view) :]
            except BlockingIOError:
                await self.ready([fd], writing=True)
            except OSError:
                return

    def wake(self) -> None:
        for woken in self._waiting:
            woken.set()

    def close(self, *fds: int | None) -> None:
        """Those given, or else all."""
        for fd in self._open.intersection(fds or self._open):
            self._open.remove(fd)
            self._loop.remove_reader(fd)
            self._loop.remove_writer(fd)
            os.close(fd)
        self.wake()


class Link:
    """A connection of its own to a supervisor. Closing it hangs up."""

    def __init__(self, link: socket.socket) -> None:
        self._socket, self._received = link, b""
        self.descriptors = Descriptors()
        self.files: list[int] = []  # that the supervisor has sent
        self.reports: dict[str, dict[str, Any]] = {}  # the latest of each kind
        self.gone = False
        self._news = asyncio.Event()
        asyncio.get_running_loop().add_reader(link.fileno(), self._read)

    @classmethod
    async def open(cls, address: str) -> Self:
        link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            while True:
                with suppress(BlockingIOError):  # its backlog is full
                    link.connect(address)
                    return cls(link)
                await asyncio.sleep(0.05)
        except BaseException:
            link.close()
            raise

    def send(self, order: str, *files: int) -> None:
        with suppress(OSError):  # it has just ended, and `_read` is about to learn of it
            socket.send_fds(self._socket, [order.encode() + b"\n"], files)

    async def until(self, *events: str) -> None:
        while not self.gone and not any(event in self.reports for event in events):
            self._news.clear()
            await self._news.wait()

    def close(self) -> None:
        self._drop()
        self.descriptors.close()

    def _drop(self) -> None:
        if not self.gone:
            self.gone = True
            asyncio.get_running_loop().remove_reader(self._socket.fileno())
            self._socket.close()
            self._news.set()

    def _read(self) -> None:
        try:
            data, files, _, _ = socket.recv_fds(self._socket, 65536, 1)
        except BlockingIOError:
            return
        except OSError:
            data, files = b"", []
        self.files += map(self.descriptors.add, files)
        *lines, self._received = (self._received + data).split(b"\n")
        self.reports |= {report["event"]: report for report in map(json.loads, lines)}
        if not data:
            self._drop()
        self._news.set()
        self.descriptors.wake()


class Visitor:
    def __init__(self, link: Link, terminal: bool) -> None:
        self._link, self._fds, self._terminal = link, link.descriptors, terminal
        self._input: int | None = None
        self._outputs: dict[int, Stream] = {}
        self._left_to_read = 2**21  # once the program has ended

    @classmethod
    async def begin(cls, link: Link, visit: Visit) -> Self:
        self, theirs = cls(link, visit.window is not None), list[int]()
        try:
            theirs.append(request := os.memfd_create("visit"))
            brief = messages.Visit(
                command=list(visit.command), line=visit.line, env=dict(visit.env), window=visit.window
            )
            os.write(request, json.dumps(brief).encode())
            if visit.window:
                theirs.append(self._open_terminal(visit.window))
            else:
                theirs.extend(map(self._open_pipe, (None, "stdout", "stderr")))
            link.send("visit", request, *(theirs[1:] * 3)[:3])
        except OSError as error:
            link.close()
            raise Conflict(f"The server cannot open another way in: {error.strerror}.") from None
        finally:
            for fd in theirs:
                os.close(fd)
        return self

    def _open_terminal(self, window: Window) -> int:
        ours, theirs = os.openpty()
        self._input, self._outputs = self._fds.add(ours), {ours: "stdout"}
        self.resize(window)
        modes = termios.tcgetattr(theirs)
        modes[0] |= IUTF8
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        return theirs

    def _open_pipe(self, stream: Stream | None) -> int:
        reading, writing = os.pipe()
        if stream is None:
            self._input = self._fds.add(writing)
            return reading
        self._outputs[self._fds.add(reading)] = stream
        return writing

    async def read(self) -> Chunk | None:
        """What the program has left in the background may keep its streams open, and is not waited for."""
        while outputs := [fd for fd in self._outputs if fd in self._fds]:
            ended = self._link.gone or "left" in self._link.reports
            for fd in outputs:
                try:
                    data = os.read(fd, PIECE)
                except BlockingIOError:
                    continue
                except OSError:  # how a terminal ends
                    data = b""
                stream = self._outputs.pop(fd)
                if data:
                    self._outputs[fd] = stream  # to the back of the line
                    self._left_to_read -= len(data) * ended
                    await asyncio.sleep(0)  # a program that never pauses must not stop the server
                    return Chunk(stream, data) if self._left_to_read > 0 else None
            if ended:
                break
            if self._outputs:
                await self._fds.ready(self._outputs)
        return None

    async def write(self, data: bytes) -> None:
        await self._fds.write(self._input, data)

    def end_input(self) -> None:
        if not self._terminal and self._input is not None:
            self._fds.close(self._input)
            self._input = None

    def resize(self, window: Window) -> None:
        if self._terminal and self._input is not None and self._input in self._fds:
            with suppress(termios.error, OverflowError):
                termios.tcsetwinsize(self._input, window)

    async def wait(self) -> int | None:
        await self._link.until("left")
        code: int | None = self._link.reports.get("left", {}).get("code")
        return code

    def close(self) -> None:
        self._link.close()


class Attachment:
    def __init__(self, link: Link) -> None:
        self._link, self._input = link, link.files[0] if link.files else None

    @classmethod
    async def begin(cls, link: Link) -> Self:
        link.send("attach")
        try:
            await link.until("attached")
        except BaseException:
            link.close()
            raise
        return cls(link)

    async def printed(self, offset: int) -> bool:
        self._link.reports.pop("printed", None)
        self._link.send(f"listen:{offset}")
        await self._link.until("printed", "kept", "ended")
        return "printed" in self._link.reports

    async def write(self, data: bytes) -> None:
        await self._link.descriptors.write(self._input, data)

    def end_input(self) -> None:
        if self._input is not None and self._input in self._link.descriptors and not os.isatty(self._input):
            self._link.descriptors.close(self._input)
            self._input = None
            self._link.send("end-input")

    def resize(self, window: Window) -> None:
        if self._input is not None and self._input in self._link.descriptors:
            with suppress(termios.error, OverflowError):
                termios.tcsetwinsize(self._input, window)

    def close(self) -> None:
        self._link.close()


class Port:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, host: str, port: int) -> Self:
        for address in ("127.0.0.1", "::1") if host == "localhost" else (host,):
            with suppress(OSError):
                return cls(*await asyncio.wait_for(asyncio.open_connection(address, port), 10))
        raise Conflict(f"Nothing listens on port {port} in the task.")

    async def read(self) -> Chunk | None:
        with suppress(OSError):
            if data := await self._reader.read(PIECE):
                return Chunk("stdout", data)
        return None

    async def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            with suppress(OSError, RuntimeError):
                self._writer.write(data)
                await self._writer.drain()

    def end_input(self) -> None:
        with suppress(OSError):
            self._writer.write_eof()

    def resize(self, window: Window) -> None:
        """A port has no window."""

    async def wait(self) -> int | None:
        return None

    def close(self) -> None:
        self._writer.close()
