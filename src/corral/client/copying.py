"""Copying files and folders to and from a task, with the rules of `cp -r`."""

import os
import re
import stat
import tarfile
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from corral.client import copy_scripts, packing
from corral.client.errors import CorralError, Refused
from corral.client.stream import Stream
from corral.client.unpacking import Unpacker

OnProgress = Callable[[int, int | None], None]  # bytes so far, and about how many there are
Spawn = Callable[[Sequence[str]], Stream]
_HARMLESS = ("file changed as we read it", "socket ignored")
_MAX_COMPLAINTS = 2**16


class Copied(NamedTuple):
    size: int  # of the files' contents, in bytes
    warnings: list[str]


class _Tally:
    def __init__(self, on_progress: OnProgress | None) -> None:
        self._on_progress, self.size = on_progress, 0
        self.total: int | None = None
        self.warnings: list[str] = []

    def count(self, size: int) -> None:
        self.size += size
        if self._on_progress:
            self._on_progress(self.size, self.total)

    def skip(self, path: str) -> None:
        self.warnings.append(f"{path} is left out: it is not a file, a folder or a link.")


class _Output:
    """A program's stdout as a file, with the start of its stderr kept aside."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._rest, self.complaints = stream, memoryview(b""), b""

    def read(self, size: int) -> bytes:
        while not self._rest and (chunk := self._stream.read()):
            if chunk.stream == "stdout":
                self._rest = memoryview(chunk.data)
            elif len(self.complaints) < _MAX_COMPLAINTS:
                self.complaints += chunk.data
        data, self._rest = self._rest[:size], self._rest[size:]
        return bytes(data)

    def read_whole(self, size: int) -> bytes:
        """As `read`, but the end is an error unless the program succeeded."""
        if not (data := self.read(size)) and (code := self.finish()) != 0:
            raise _failure(code, self.complaints)
        return data

    def line(self) -> bytes:
        line = b""
        while len(line) < 100 and (byte := self.read(1)) not in (b"", b"\n"):
            line += byte
        return line

    def finish(self) -> int | None:
        while self.read(packing.PIECE):
            pass
        return self._stream.wait()


def upload(spawn: Spawn, source: str, target: str, on_progress: OnProgress | None) -> Copied:
    tally, draft = _Tally(on_progress), f".corral-cp-{os.urandom(6).hex()}"

    def archive() -> Iterator[bytes]:
        gathered = bytearray()  # many small files make few messages
        entries = packing.walk(source, "item", leave_out=draft)  # the task may share this machine's folders
        for piece in packing.pack(entries, tally.count, tally.skip):
            gathered += piece
            if len(gathered) >= packing.PIECE:
                yield bytes(gathered)
                gathered.clear()
        yield bytes(gathered)

    try:
        mode = os.stat(source).st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise Refused(f"{source} is neither a file nor a folder.")
        if on_progress:
            statuses = (status for _, _, status in packing.walk(source, "item", draft))
            tally.total = sum(status.st_size for status in statuses if stat.S_ISREG(status.st_mode))
        arguments = [_anchored(target), _name(source), "folder" if stat.S_ISDIR(mode) else "file", draft]
        with spawn(["sh", "-c", copy_scripts.RECEIVE, "corral cp", *arguments]) as stream:
            done = stream.communicate(archive())
    except OSError as error:
        raise Refused(f"{error.filename or source}: {error.strerror}.") from None
    if done.exit_code != 0:
        raise _failure(done.exit_code, done.stderr)
    return Copied(tally.size, tally.warnings)


def download(spawn: Spawn, source: str, target: str, on_progress: OnProgress | None) -> Copied:
    tally, damage = _Tally(on_progress), None
    with spawn(
        ["sh", "-c", copy_scripts.SEND, "corral cp", _anchored(source), "size" if on_progress else ""]
    ) as stream:
        stream.end_input()
        output = _Output(stream)
        kind, _, size = output.line().partition(b" ")
        if kind == b"bare" and (facts := re.fullmatch(rb"([0-7]+) (-?\d+)", size)):
            unpacker = Unpacker(".", _place(target, _name(source), False), tally.count, tally.skip)
            unpacker.save(output.read_whole, int(facts[1], 8), int(facts[2]))
            return Copied(tally.size, [])
        if kind not in (b"folder", b"file"):
            raise _failure(output.finish(), output.complaints)
        tally.total, is_folder = int(size) if size.isdigit() else None, kind == b"folder"
        root, place = "." if is_folder else _name(source), _place(target, _name(source), is_folder)
        try:
            Unpacker(root, place, tally.count, tally.skip).unpack(output.read)
        except (tarfile.TarError, ValueError, RecursionError) as error:
            damage = error
        code = output.finish()
    complaints = os.fsdecode(output.complaints).splitlines()
    if code != 0 and not (code == 1 and complaints and all(line.endswith(_HARMLESS) for line in complaints)):
        raise _failure(code, output.complaints)
    if damage:
        raise CorralError(f"The task's tar sent a damaged archive: {damage}.")
    return Copied(tally.size, tally.warnings + complaints)


def _anchored(path: str) -> str:
    """So that no program takes it for an option."""
    return path if path.startswith("/") else f"./{path}"


def _name(source: str) -> str:
    """What the copy is called inside a target folder. As in cp, `folder/.` stands for its contents."""
    name = os.path.basename(source.rstrip("/"))
    return "." if name in ("", "..") else name


def _place(target: str, name: str, is_folder: bool) -> str:
    """Links are followed in the path that the user gave, and no further."""
    real = os.path.realpath(target)
    if os.path.isdir(real):
        return real if name == "." else os.path.join(real, name)
    if target.endswith("/") and not is_folder:
        raise Refused(f"{target}: No such folder.")
    if not os.path.isdir(os.path.dirname(real)):
        raise Refused(f"{os.path.dirname(target.rstrip('/')) or target}: No such folder.")
    return real


def _failure(code: int | None, complaints: bytes) -> CorralError:
    lines = os.fsdecode(complaints).splitlines()
    if code is None or code > 128 or not lines:
        return CorralError("The copy was cut short: the task, or the program that copies in it, has ended.")
    return CorralError("\n".join(["The copy failed in the task. " + lines[0], *lines[1:10]]))
