"""Unpacking an archive from a task, which may hold anything. Nothing is written but the target and what is under it.

Every step is taken from a folder's descriptor and follows no link, whether the archive made it or it was there before.
"""

import errno
import os
import stat
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from corral.client.errors import CorralError
from corral.client.packing import PIECE

_MAX_HEADERS = 2**20  # before one member; tarfile would hold a name of any length in memory
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class _Input:
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self.allowed = read, _MAX_HEADERS

    def read(self, size: int) -> bytes:
        self.allowed -= len(data := self._read(size))
        if self.allowed < 0:
            raise tarfile.ReadError("a header is too long")
        return data


class Unpacker:
    """The archive's member `root` becomes `target`. `count` hears of bytes, and `skip` of devices and pipes."""

    def __init__(self, root: str, target: str, count: Callable[[int], None], skip: Callable[[str], None]) -> None:
        self._root, self._count, self._skip = _parts(root), count, skip
        self._parent, name = os.path.split(target)
        self._name = name or "."
        self._read_only: list[tuple[list[str], int]] = []  # folders that get their mode once they are filled

    def unpack(self, read: Callable[[int], bytes]) -> None:
        """Raises `tarfile.TarError` for an archive that is cut or damaged."""
        try:
            self._unpack(_Input(read))
        finally:
            for parts, mode in reversed(self._read_only):
                with self._naming(parts), self._folder(parts[:-1]) as folder:
                    os.chmod(parts[-1], mode, dir_fd=folder)

    def save(self, read: Callable[[int], bytes], mode: int, mtime: float) -> None:
        """For one file that comes without an archive."""
        with self._naming([self._name]), self._folder([]) as folder:
            self._write(folder, self._name, read, mode, mtime)

    def _unpack(self, source: _Input) -> None:
        with tarfile.open(fileobj=source, mode="r|", bufsize=2**16) as archive:  # type: ignore[call-overload]
            while member := archive.next():
                archive.members.clear()
                source.allowed = _MAX_HEADERS + max(0, member.size)
                parts = self._place(member.name)
                with self._naming(parts):
                    self._make(archive, member, parts)
                source.allowed = _MAX_HEADERS

    @contextmanager
    def _naming(self, parts: list[str]) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CorralError(f"{os.path.join(self._parent, *parts)}: {error.strerror}.") from None

    def _place(self, name: str) -> list[str]:
        parts = _parts(name)
        if name.startswith("/") or "\0" in name or ".." in parts or parts[: len(self._root)] != self._root:
            raise CorralError(f"The job sent {name!r}, which is outside of what was asked for. The copy is stopped.")
        return [self._name, *parts[len(self._root) :]]

    @contextmanager
    def _folder(self, parts: list[str]) -> Iterator[int]:
        folder = os.open(self._parent or ".", _FOLDER)
        try:
            for part in parts:
                outer, folder = folder, os.open(part, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
                os.close(outer)
            yield folder
        finally:
            os.close(folder)

    def _make(self, archive: tarfile.TarFile, member: tarfile.TarInfo, parts: list[str]) -> None:
        with self._folder(parts[:-1]) as folder:
            if member.isdir():
                self._make_folder(folder, parts, member.mode & 0o777)
            elif member.isreg() and (content := archive.extractfile(member)):
                self._write(folder, parts[-1], content.read, member.mode, member.mtime)
            elif member.issym() and len(parts) > 1:
                with _replacing(folder, parts[-1]) as draft:
                    os.symlink(member.linkname, draft, dir_fd=folder)
            elif member.islnk():
                *above, name = self._place(member.linkname)
                with self._folder(above) as origin, _replacing(folder, parts[-1]) as draft:
                    os.link(name, draft, src_dir_fd=origin, dst_dir_fd=folder, follow_symlinks=False)
            else:
                self._skip(os.path.join(self._parent, *parts))

    def _make_folder(self, folder: int, parts: list[str], mode: int) -> None:
        try:
            os.mkdir(parts[-1], 0o700, dir_fd=folder)
        except FileExistsError:
            old = os.lstat(parts[-1], dir_fd=folder).st_mode
            if not stat.S_ISDIR(old):
                raise OSError(errno.ENOTDIR, "A folder cannot replace what is there") from None
            if ~old & ~mode & 0o700:  # read-only, as an earlier copy left it
                os.chmod(parts[-1], stat.S_IMODE(old) | 0o700, dir_fd=folder)
                self._read_only.append((parts, stat.S_IMODE(old)))
            return
        os.chmod(parts[-1], mode | 0o700, dir_fd=folder)
        if ~mode & 0o700:
            self._read_only.append((parts, mode))

    def _write(self, folder: int, name: str, read: Callable[[int], bytes], mode: int, mtime: float) -> None:
        with _replacing(folder, name) as draft, open(os.open(draft, _NEW_FILE, 0o600, dir_fd=folder), "wb") as file:
            while data := read(PIECE):
                file.write(data)
                self._count(len(data))
            file.flush()
            os.chmod(file.fileno(), mode & 0o777)
            with suppress(OverflowError, ValueError):
                os.utime(file.fileno(), (mtime, mtime))


@contextmanager
def _replacing(folder: int, name: str) -> Iterator[str]:
    """A name to make something under, which becomes `name` once it is whole."""
    with suppress(FileNotFoundError):
        kind = stat.S_IFMT(os.lstat(name, dir_fd=folder).st_mode)
        if kind not in (stat.S_IFREG, stat.S_IFLNK):
            raise OSError(errno.EEXIST, f"A file cannot replace a {'folder' if kind == stat.S_IFDIR else 'device'}")
    draft = f".corral-cp-{os.urandom(6).hex()}"
    try:
        yield draft
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]
