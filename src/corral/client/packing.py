"""A local file or folder as a tar archive, piece by piece."""

import mmap
import os
import shlex
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator

from corral.client.errors import CorralError

PIECE = 2**18
_MAX_SIZELESS = 2**26
Entry = tuple[str, str, os.stat_result]  # its path, its name in the archive, and what it is


def walk(source: str, name: str, leave_out: str) -> Iterator[Entry]:
    """Parents come first. Only `source` itself is followed if it is a link."""
    pending = [(source, name)]
    while pending:
        path, member = pending.pop()
        status = os.stat(path, follow_symlinks=member == name)
        yield path, member, status
        if stat.S_ISDIR(status.st_mode):
            children = sorted((child for child in os.listdir(path) if child != leave_out), reverse=True)
            pending += ((os.path.join(path, child), f"{member}/{child}") for child in children)


def pack(entries: Iterable[Entry], count: Callable[[int], None], skip: Callable[[str], None]) -> Iterator[bytes]:
    """The last member, "whole", is sh code that sets the modes of read-only folders, which busybox could not fill.

    `count` hears of bytes, and `skip` of devices and pipes.
    """
    read_only: list[str] = []
    for path, name, status in entries:
        if stat.S_ISDIR(status.st_mode):
            yield _header(name, tarfile.DIRTYPE, status.st_mode | 0o700, status.st_mtime)
            if ~status.st_mode & 0o700:
                read_only.append(f"chmod {status.st_mode & 0o777:o} {shlex.quote(name)}\n")
        elif stat.S_ISLNK(status.st_mode):
            yield _header(name, tarfile.SYMTYPE, status.st_mode, status.st_mtime, link=os.readlink(path))
        elif stat.S_ISREG(status.st_mode) and not status.st_blocks and status.st_size in (0, mmap.PAGESIZE):
            data = _sizeless(path)
            count(len(data))
            yield _header(name, tarfile.REGTYPE, status.st_mode, status.st_mtime, len(data))
            yield data + bytes(-len(data) % tarfile.BLOCKSIZE)
        elif stat.S_ISREG(status.st_mode):
            yield _header(name, tarfile.REGTYPE, status.st_mode, status.st_mtime, status.st_size)
            yield from _content(path, status.st_size, count)
        else:
            skip(path)
    code = os.fsencode("".join(reversed(read_only)))
    yield _header("whole", size=len(code)) + code + bytes(-len(code) % tarfile.BLOCKSIZE + 2 * tarfile.BLOCKSIZE)


def _header(
    name: str, kind: bytes = tarfile.REGTYPE, mode: int = 0o600, mtime: float = 0, size: int = 0, link: str = ""
) -> bytes:
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.mtime, info.size, info.linkname = kind, mode & 0o777, max(0, int(mtime)), size, link
    return info.tobuf(tarfile.GNU_FORMAT)  # its names are plain bytes, and busybox reads it


def _sizeless(path: str) -> bytes:
    """Files in /proc claim to be empty, and those in /sys to be one page long."""
    data = bytearray()
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(PIECE):
            data += piece
            if len(data) > _MAX_SIZELESS:
                raise CorralError(f"{path} is far longer than its size says. Copy it to an ordinary file first.")
    return bytes(data)


def _content(path: str, size: int, count: Callable[[int], None]) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        left = size
        while left:
            if not (data := file.read(min(left, PIECE))):
                raise CorralError(f"{path} shrank while it was copied. Try again.")
            left -= len(data)
            count(len(data))
            yield data
    yield bytes(-size % tarfile.BLOCKSIZE)
