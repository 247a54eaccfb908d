"""A job's code as a tar archive, made a piece at a time. Busybox and GNU tar unpack it alike, under any user."""

import json
import os
import shlex
import stat
import tarfile
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass

from corral.model.listings import EMPTY

PIECE = 2**20


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    kind: bytes  # one of tarfile's types
    mode: int = 0o777
    size: int = 0
    content: Iterable[bytes] = ()  # to be read before the next entry is asked for
    target: str = ""


def archive(entries: Iterable[Entry], seal: str) -> Generator[bytes, None, None]:
    """Its last file, `seal`, shows that it has come whole. That is a script, which closes the read-only folders."""
    waiting = bytearray()
    for block in _blocks(entries, seal):
        waiting += block
        if len(waiting) >= PIECE:
            yield bytes(waiting)
            waiting.clear()
    yield bytes(waiting) + bytes(2 * tarfile.BLOCKSIZE)


def of_snapshot(store: str, digest: str, place: str = "./") -> Iterator[Entry]:
    """The store has checked each listing as it came."""
    if digest == EMPTY:
        return
    with open(f"{store}/{digest}", "rb") as file:
        listing = json.load(file)
    for part in listing.get("parts", ()):
        yield from of_snapshot(store, part, place)
    for kind, name, *rest in listing.get("entries", ()):
        if kind == "link":
            yield Entry(place + name, tarfile.SYMTYPE, target=rest[0])
        elif kind == "file":
            pieces = [f"{store}/{piece}" for piece in rest[1]]
            yield Entry(place + name, tarfile.REGTYPE, rest[0], sum(map(os.path.getsize, pieces)), _joined(pieces))
        else:
            yield Entry(place + name, tarfile.DIRTYPE, rest[0])
            yield from of_snapshot(store, rest[1], f"{place}{name}/")


def of_folder(path: str, owner: int, within: int | None = None, place: str = "./") -> Iterator[Entry]:
    """It follows no link and takes only what is the owner's, who may be changing the folder meanwhile."""
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=within)
    try:
        if (found := os.fstat(fd)).st_uid != owner:
            raise PermissionError(0, f"{place} belongs to another account")
        if stat.S_ISREG(found.st_mode):
            yield Entry(place, tarfile.REGTYPE, found.st_mode, found.st_size, _content(fd, found.st_size))
        elif stat.S_ISDIR(found.st_mode):
            if within is not None:
                yield Entry(place, tarfile.DIRTYPE, found.st_mode)
            for name in sorted(os.listdir(fd)):
                inner = os.path.join(place, name)
                if stat.S_ISLNK(os.lstat(name, dir_fd=fd).st_mode):
                    yield Entry(inner, tarfile.SYMTYPE, target=os.readlink(name, dir_fd=fd))
                else:
                    yield from of_folder(name, owner, fd, inner)
    finally:
        os.close(fd)


def _blocks(entries: Iterable[Entry], seal: str) -> Iterator[bytes]:
    now, closings = int(time.time()), list[str]()
    for entry in entries:
        if entry.kind == tarfile.DIRTYPE and entry.mode & 0o700 != 0o700:
            closings.append(f"chmod {entry.mode & 0o777:o} {shlex.quote(entry.path)}\n")
        yield from _member(entry, now)
    script = "".join([*reversed(closings), "is_whole=yes\n"]).encode(errors="surrogateescape")
    yield from _member(Entry(seal, tarfile.REGTYPE, 0o600, len(script), [script]), now)


def _member(entry: Entry, now: int) -> Iterator[bytes]:
    header = tarfile.TarInfo(entry.path)
    header.type, header.size, header.linkname, header.mtime = entry.kind, entry.size, entry.target, now
    header.mode = entry.mode & 0o777 | 0o700 * (entry.kind == tarfile.DIRTYPE)
    yield header.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")
    yield from entry.content
    yield bytes(-entry.size % tarfile.BLOCKSIZE)


def _joined(paths: list[str]) -> Iterator[bytes]:
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            yield from _content(file.fileno(), os.fstat(file.fileno()).st_size)


def _content(fd: int, size: int) -> Iterator[bytes]:
    while size:
        if not (data := os.read(fd, min(size, PIECE))):
            raise OSError(0, "a file has changed while it was read")
        size -= len(data)
        yield data
