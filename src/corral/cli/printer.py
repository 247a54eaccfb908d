"""Prints a job's output: untouched for one task, and with a label before each line for several."""

from __future__ import annotations

import os

from corral.cli.terminal import is_terminal, status_line, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.wire.frames import Output

MAX_HELD = 65536  # of a line that has no end yet
_COLOURS = (36, 33, 32, 35, 34, 31)


class Printer:
    def __init__(self, descriptors: dict[str, int]) -> None:
        """`descriptors` says where each stream goes. One that it leaves out is not printed."""
        self._descriptors = descriptors
        self._held: dict[tuple[int, str], bytes] = {}
        self._unfinished: dict[int, str] = {}  # descriptor -> the label whose line is open there
        self._colours: dict[str, int] = {}
        self._coloured = {fd for fd in (1, 2) if is_terminal(fd) and not os.environ.get("NO_COLOR")}

    @property
    def mid_line(self) -> bool:
        return any(map(os.isatty, self._unfinished))

    def print(self, output: Output) -> None:
        if not output.data or (fd := self._descriptors.get(output.stream)) is None:
            return
        if not output.label:
            self._write(fd, "", output.data)
            return
        data = self._held.pop((fd, output.label), b"") + output.data
        end = len(data) if len(data) > MAX_HELD and b"\n" not in data else data.rfind(b"\n") + 1
        if end < len(data):
            self._held[fd, output.label] = data[end:]
        if end:
            self._write(fd, output.label, data[:end])

    def flush(self, everything: bool = False) -> None:
        """Print lines that still wait for their end. In a pipe only progress bars do, so that lines stay whole."""
        for (fd, label), data in list(self._held.items()):
            if everything or b"\r" in data or os.isatty(fd):
                self._write(fd, label, self._held.pop((fd, label)))

    def end_line(self) -> None:
        """Make room for a message. Only a terminal gets the extra newline: a pipe must get the job's bytes alone."""
        self.flush(everything=True)
        if fd := next(filter(os.isatty, self._unfinished), None):
            write(fd, b"\n")
            self._unfinished.clear()

    def _write(self, fd: int, label: str, data: bytes) -> None:
        status_line.clear()
        open_label, finished = self._unfinished.pop(fd, None), data.endswith(b"\n")
        if label:
            prefix = self._prefix(fd, label)
            lead = b"" if open_label == label else prefix if open_label is None else b"\n" + prefix
            data = lead + data[:-1].replace(b"\n", b"\n" + prefix) + data[-1:]
        write(fd, data)
        if not finished:
            self._unfinished[fd] = label

    def _prefix(self, fd: int, label: str) -> bytes:
        if fd not in self._coloured:
            return f"[{label}] ".encode()
        colour = self._colours.setdefault(label, _COLOURS[len(self._colours) % len(_COLOURS)])
        return f"\x1b[{colour}m[{label}]\x1b[0m ".encode()
