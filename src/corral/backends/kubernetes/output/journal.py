"""Appends to a task's log, in the format of `corral.storage.logs`, and notes beside it how far the source is read.

Output is written before its note. So what a killed server has left beyond the note is the start of what the source
gives next, and is left out then. Corral's own words cannot be read again, so they go into the note first.
"""

import json
import os
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from corral.backends.kubernetes.output.cursor import Place
from corral.backends.kubernetes.output.sieves import LEVEL, Lead
from corral.backends.local.runtime.log_writer import STDERR, STDOUT

_LONGEST_NOTED = 500  # bytes. A note within one page is written whole or not at all


@dataclass(frozen=True)
class Progress:
    begun: int = 0  # containers
    done: int = 0
    place: Place = Place()  # noqa: RUF009
    held: str = ""  # what may be the start of a word, in Latin-1
    mid_line: bool = False  # before that
    words: tuple[str, ...] = ()
    ahead: Lead = LEVEL
    was_attached: bool = False
    terminal: bool = False
    lacking: bool = False  # the log says that output could not be fetched
    copied: int | None = None  # bytes of the log that the outlet has. None: its files are not made yet


class Journal:
    """It holds no descriptor, and raises no `OSError`: what the disk refuses is kept for `flush`."""

    def __init__(self, log: str, state: str) -> None:
        self._log, self._state = log, state
        self._backlog: deque[tuple[str, bytes]] = deque()
        self.written = self._size = _size(log)
        self._stream = _size(log + ".streams") // 8 % 2
        self._mid_line, self._surplus = False, 0
        self.progress = Progress()
        with suppress(OSError), open(log, "rb") as file:
            self._mid_line = os.pread(file.fileno(), 1, self._size - 1) != b"\n"
        self._is_noted = self._is_forgotten = False
        with suppress(OSError, ValueError, KeyError, TypeError):
            self._recover()

    @property
    def stalled(self) -> bool:
        return bool(self._backlog)

    def write(self, data: bytes, progress: Progress, stream: int = STDOUT) -> None:
        if not self._is_noted:
            self._note()
        known = min(self._surplus, len(data))
        self._surplus -= known
        self._append(stream, data[known:])
        self.note(progress)

    def say(self, text: str, progress: Progress) -> None:
        data = b"\n" * self._mid_line + text.encode(errors="backslashreplace")
        data = data.replace(b"\n", b"\r\n") if progress.terminal else data
        self.progress = progress
        self._note(data)
        self._append(STDERR, data)
        self.flush()

    def note(self, progress: Progress) -> None:
        self.progress = progress
        self._note()
        self.flush()

    def break_off(self) -> None:
        """What comes next does not follow on what was read last."""
        self._surplus = 0

    def forget(self) -> None:
        """No server will go on from here."""
        self._is_forgotten = True

    def flush(self) -> None:
        with suppress(OSError):
            while self._backlog:
                path, data = self._backlog[0]
                count = _write(path, data, append=path != self._state)
                self.written += count if path == self._log else 0
                if count == len(data):
                    self._backlog.popleft()
                elif path == self._state:
                    return
                else:
                    self._backlog[0] = (path, data[count:])

    def _append(self, stream: int, data: bytes) -> None:
        if not data:
            return
        if stream != self._stream:
            self._stream = stream
            self._backlog.append((self._log + ".streams", self._size.to_bytes(8, "little")))
        self._size += len(data)
        self._mid_line = not data.endswith(b"\n")
        self._backlog.append((self._log, data))

    def _note(self, saying: bytes = b"") -> None:
        note = {
            "size": self._size + len(saying),
            "surplus": self._surplus,
            "saying": saying.decode("latin-1") if len(saying) <= _LONGEST_NOTED else "",
            "progress": self.progress,
        }
        self._is_noted = True
        if not self._is_forgotten:
            self._backlog.append((self._state, json.dumps(note, default=vars).encode() + b"\n"))

    def _recover(self) -> None:
        with open(self._state, "rb") as file:
            note = json.loads(file.readline())  # the rest is left from longer ones
        kept = note["progress"]
        typed = {"place": Place(**kept["place"]), "words": tuple(kept["words"]), "ahead": tuple(kept["ahead"])}
        self.progress = Progress(**kept | typed)
        self._surplus = note["surplus"] + max(0, self._size - note["size"])
        if 0 < (unsaid := note["size"] - self._size) <= len(note["saying"]):
            self._append(STDERR, note["saying"][-unsaid:].encode("latin-1"))
            self.flush()


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0


def _write(path: str, data: bytes, append: bool) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND * append
    try:
        fd = os.open(path, flags, 0o600)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        fd = os.open(path, flags, 0o600)
    try:
        return os.write(fd, data)
    finally:
        os.close(fd)
