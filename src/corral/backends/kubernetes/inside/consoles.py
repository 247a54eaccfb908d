"""The input and the terminal of an interactive task's own command."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress

from corral.backends.kubernetes.inside import channels, sockets
from corral.backends.kubernetes.inside.sockets import ERRORS, INPUT, OUTPUT, Socket
from corral.backends.kubernetes.link.connection import Connection
from corral.backends.kubernetes.output import sieves
from corral.backends.kubernetes.output.readings import FIRST_PAUSE, SILENCE, Reading
from corral.backends.kubernetes.output.transcripts import Transcript
from corral.backends.local.runtime.log_writer import STDERR, STDOUT
from corral.backends.protocol import Console
from corral.model.access import Window
from corral.model.errors import Conflict

_MOMENT = 0.05  # the parts of a word come closer together than this, and typed letters do not
_LONGEST_PAUSE = 5.0
_MOST_OVERLAP = 2**16
_INPUT_LOST = "corral: Kubernetes ended the command's input when the server was cut off. Further input is dropped\n"
_MISSED = "corral: the node has rotated this log while the server was not attached. Output may be missing here\n"


class Line:
    """The server's own attachment to the command. While it lasts, it brings the output, since a prompt is no line."""

    def __init__(self, connection: Connection, transcript: Transcript, terminal: bool) -> None:
        self._connection, self._scribe, self._terminal = connection, transcript.scribe, terminal
        self._socket: Socket | None = None
        self._first: Socket | None = None  # it has missed nothing
        self._window: Window | None = None
        self._changed = asyncio.Event()
        self._is_over = self._input_has_ended = self._has_told_of_input = False
        transcript.relay, self._scribe.grown = self._relay, self.announce

    async def open(self, pod: str, container: str, window: tuple[int, int] | None) -> None:
        """Before the order to go, or after a restart, and before `Transcript.follow`. Raises `Conflict`."""
        if self._scribe.progress.was_attached:  # the terminal has the size that its clients have given it
            await self._attach(pod, container)
            return
        self._window = Window(*window) if window and self._terminal else None
        await self._attach(pod, container)
        # The API server accepts an attachment before the node has. A program that has gone the same way comes later.
        with closing(await channels.execute(self._connection, pod, container, ["/bin/sh", "-c", ":"])) as program:
            await program.wait()
        self._scribe.note(was_attached=True, terminal=self._terminal)
        self._first = self._socket

    def console(self) -> Console:
        return _Client(self)

    def close(self) -> None:
        """The command has ended, or the server stops."""
        self._is_over = True
        self._detach()

    @property
    def _has_ended(self) -> bool:
        """The wrapper speaks only once the command is over."""
        return self._is_over or bool(self._scribe.progress.words)

    async def printed(self, offset: int, has_left: Callable[[], bool]) -> bool:
        await self._until(lambda: self._scribe.size > offset or self._has_ended or has_left())
        return self._scribe.size > offset and not has_left()

    async def write(self, data: bytes, has_left: Callable[[], bool]) -> None:
        await self._until(lambda: bool(self._socket) or self._is_over or has_left())
        if not self._socket or self._input_has_ended or has_left():
            return
        if self._terminal or self._socket is self._first:
            await self._socket.send(INPUT, data)
        elif not self._has_told_of_input:
            self._has_told_of_input = True
            self._scribe.say(_INPUT_LOST)

    def end_input(self) -> None:
        if not (self._terminal or self._input_has_ended):
            self._input_has_ended = True
            self._pass_on()

    def resize(self, window: Window) -> None:
        if self._terminal:
            self._window = window
            self._pass_on()

    def announce(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()

    async def _attach(self, pod: str, container: str) -> None:
        if self._socket or self._is_over:
            return
        socket = await Socket.open(self._connection, pod, "attach", sockets.streams(container, self._terminal))
        if self._socket or self._is_over:
            socket.close()
            return
        self._socket = socket
        self._pass_on()
        self.announce()

    def _detach(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self.announce()

    def _pass_on(self) -> None:
        if self._socket and self._window:
            self._socket.resize(self._window)
        if self._socket and self._input_has_ended:
            self._socket.end_input()
            if not self._socket.can_end_input:
                self._socket.close()  # the only way that an older Kubernetes has. The output then comes in lines

    async def _relay(self, reading: Reading) -> None:
        pause = FIRST_PAUSE
        while not self._is_over:
            if not reading.has_ended and not self._input_has_ended:
                with suppress(Conflict):
                    await self._attach(reading.pod, reading.container)
            if socket := self._socket:
                before = self._scribe.size
                if socket is not self._first:
                    await self._catch_up(reading, socket)
                reading.opened.set()
                if await self._listen(reading, socket):
                    reading.has_come_whole()
                self._detach()
                pause = FIRST_PAUSE if self._scribe.size > before else pause
            elif not reading.has_ended:
                await reading.once(following=False)
            if reading.has_ended or self._input_has_ended:
                return
            await reading.pause(pause := min(2 * pause, _LONGEST_PAUSE))

    async def _catch_up(self, reading: Reading, socket: Socket) -> None:
        """On what was printed before the attachment. What has come both ways since then is taken once."""
        outcome, heard = await reading.once(following=False), b""
        if not outcome.fault and self._scribe.progress.ahead[0]:
            self._scribe.say_gap(_MISSED)
        if not outcome.output:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                while len(heard) < _MOST_OVERLAP and (message := await socket.receive(_MOMENT)):
                    heard += message[1] * (message[0] in (OUTPUT, ERRORS))
        if fresh := sieves.without_overlap(outcome.output, heard):
            self._scribe.take_live(fresh, STDOUT)

    async def _listen(self, reading: Reading, socket: Socket) -> bool:
        """Returns whether the node has ended the attachment in good order."""
        stream = STDOUT
        while True:
            await self._scribe.room()
            had_ended, holds = reading.has_ended, self._scribe.holds_a_guess
            try:
                message = await socket.receive(_MOMENT if holds else SILENCE / 2)
            except TimeoutError:
                if holds:
                    self._scribe.release(stream)
                elif had_ended:
                    return False
                continue
            if not message or message[0] not in (OUTPUT, ERRORS):
                return message is not None and sockets.read_status(message[1]) == 0
            before, stream = stream, STDOUT if message[0] == OUTPUT else STDERR
            if holds and stream != before:
                self._scribe.release(before)
            self._scribe.take_live(message[1], stream)


class _Client:
    def __init__(self, line: Line) -> None:
        self._line, self._has_left = line, False

    async def printed(self, offset: int) -> bool:
        return await self._line.printed(offset, lambda: self._has_left)

    async def write(self, data: bytes) -> None:
        await self._line.write(data, lambda: self._has_left)

    def end_input(self) -> None:
        self._line.end_input()

    def resize(self, window: Window) -> None:
        self._line.resize(window)

    def close(self) -> None:
        self._has_left = True
        self._line.announce()
