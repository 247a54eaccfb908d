"""Joins this process's terminal or pipes to a stream into a task."""

import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue

from corral.cli.terminal import say, write
from corral.client import CorralError
from corral.client.attachment import Attachment
from corral.client.stream import Stream


class Signalled(BaseException):
    """This process was told to end, or its terminal is gone."""

    def __init__(self, number: int) -> None:
        self.code = 128 + number


def window() -> tuple[int, int]:
    """Rows and columns."""
    for fd in (0, 1, 2):
        with suppress(OSError):
            if all(size := os.get_terminal_size(fd)):
                return size.lines, size.columns
    return 24, 80


def terminal_wanted(keyboard: bool, terminal: bool) -> bool:
    """A terminal would echo piped input, and act on the control characters in it."""
    if keyboard and terminal and not os.isatty(0):
        say("warning: standard input is not a terminal, so -t is ignored.")
        return False
    return terminal


@contextmanager
def ending_in_order() -> Iterator[None]:
    """Turns the signals that would end this process on the spot into `Signalled`, once."""
    numbers = [n for n in (signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT) if signal.getsignal(n) == signal.SIG_DFL]
    came: list[int] = []

    def end(number: int, _: object) -> None:
        came.append(number)
        if len(came) == 1 or number != signal.SIGHUP:  # a hang-up comes from both the kernel and the shell
            raise Signalled(number)

    with ExitStack() as stack:
        for number in numbers:
            stack.enter_context(_handling(number, end))
        yield


def relay(stream: Stream | Attachment, keyboard: bool, terminal: bool) -> bool:
    """Until the output ends, or the user leaves with Enter ~ . in a terminal. Returns whether they left."""
    raw, left = keyboard and terminal and os.isatty(0), threading.Event()
    with ExitStack() as stack:
        if terminal:
            stack.enter_context(_passing_size(stream))
        if raw:
            stack.enter_context(_raw_mode())
        if keyboard:
            threading.Thread(target=_pass_input, args=[stream, Escape() if raw else None, left], daemon=True).start()
        for chunk in stream:
            try:
                write(1 if chunk.stream == "stdout" else 2, chunk.data)
            except OSError:
                if raw and not os.isatty(0):
                    raise Signalled(signal.SIGHUP) from None
                raise
        if raw and not os.isatty(0):
            raise Signalled(signal.SIGHUP)
    return left.is_set()


class Escape:
    """As in ssh: at the start of a line, ~. leaves and ~~ is one ~."""

    def __init__(self) -> None:
        self._line_start, self._held, self.seen = True, False, False

    def filter(self, typed: bytes) -> bytes:
        passed = bytearray()
        for key in typed:
            if self._held and key == ord("."):
                self.seen = True
                break
            if self._held:
                passed += b"~" if key == ord("~") else bytes([ord("~"), key])
                self._held = False
            elif self._line_start and key == ord("~"):
                self._held = True
            else:
                passed.append(key)
            self._line_start = key in b"\r\n"
        return bytes(passed)


def _pass_input(stream: Stream | Attachment, escape: Escape | None, left: threading.Event) -> None:
    with suppress(BrokenPipeError, CorralError):  # whoever reads the output says how it ended
        while data := _read_input():
            stream.write(escape.filter(data) if escape else data)
            if escape and escape.seen:
                left.set()
                break
        (stream.close if escape else stream.end_input)()  # a raw terminal has no end but a hang-up


def _read_input() -> bytes:
    while True:
        try:
            return os.read(0, 2**18)
        except BlockingIOError:  # another program has made the terminal or pipe non-blocking
            select.select([0], [], [])
        except OSError:
            return b""


@contextmanager
def _passing_size(stream: Stream | Attachment) -> Iterator[None]:
    changes = SimpleQueue[bool]()  # a handler cannot send: it may have interrupted a send

    def send() -> None:
        while changes.get():
            stream.resize(*window())

    threading.Thread(target=send, daemon=True).start()
    try:
        with _handling(signal.SIGWINCH, lambda *_: changes.put(True)):
            stream.resize(*window())
            yield
    finally:
        changes.put(False)


@contextmanager
def _raw_mode() -> Iterator[None]:
    """The terminal is also given back while this process is paused from outside."""
    saved = termios.tcgetattr(0)

    def restore() -> None:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, saved)

    def take(*_: object) -> None:
        with suppress(termios.error):
            tty.setraw(0, termios.TCSADRAIN)  # keeps what was typed ahead
        signal.raise_signal(signal.SIGWINCH)

    def pause(*_: object) -> None:
        restore()
        signal.raise_signal(signal.SIGSTOP)
        take()  # SIGCONT can reach another thread, and its handler then waits until this one wakes

    try:
        with _handling(signal.SIGTSTP, pause), _handling(signal.SIGCONT, take):
            take()
            yield
    finally:
        restore()


@contextmanager
def _handling(number: int, handler: Callable[[int, object], object]) -> Iterator[None]:
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)
