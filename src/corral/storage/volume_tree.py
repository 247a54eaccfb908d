"""The files of one volume. Every call blocks, and a file appears whole or not at all."""

import errno
import itertools
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from corral.model.errors import Conflict, Refusal, quoted
from corral.model.volumes import MAX_DEPTH, Entry, Item, Parts
from corral.storage import acls, acting, descent
from corral.storage.descent import FOLDER, explained, opened, reach
from corral.storage.staging import staging
from corral.storage.walking import beneath, remove_tree

TOGETHER = 64  # small files that share one wait for the disk
RESERVE = 256 * 2**20  # left free, or a fiftieth of a small disk: the database may be on the same one


class Reading:
    """One version of a file."""

    def __init__(self, fd: int, volume: str, path: Parts) -> None:
        self._file, self._volume, self._path = open(fd, "rb", 0), volume, path  # noqa: SIM115
        self.entry = descent.describe(os.fstat(fd), path)

    def read(self, offset: int, count: int) -> bytes:
        with explained(self._volume, self._path):
            data = os.pread(self._file.fileno(), count, offset)
            if descent.describe(os.fstat(self._file.fileno()), self._path) != self.entry or len(data) < count:
                raise Conflict(f"{quoted(f'{self._volume}:{self.entry.path}')} has changed while it was read.")
        return data

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True, slots=True)
class VolumeTree:
    name: str
    top: int
    yard: int  # holds the staging folder
    owner: tuple[int, int] | None  # the uid and gid of what is made
    shared: bool  # where there are ACLs, every writer gets the owner's rights
    guarded: bool = True  # as for `staging`
    for_all: bool = False  # every uid gets the owner's rights, since only members can mount it

    def stat(self, path: Parts, follow: bool = False) -> Entry:
        with explained(self.name, path), reach(self.top, path, follow) as place:
            return descent.look(*place, path)

    def entries(self, path: Parts, after: Parts, most: int, deep: bool) -> tuple[list[Entry], Parts | None]:
        """A page of a folder, and the `after` of the next."""
        if after and after[: len(path)] != path:
            raise Refusal(f"{quoted('/'.join(after))} is not in the folder that is listed.")
        found, last = [], None
        with (
            explained(self.name, path),
            reach(self.top, path, follow=True) as (above, name),
            opened(name, FOLDER, above) as folder,
            closing(beneath(folder, after[len(path) :], most + 1, deep)) as walk,
        ):
            for parent, inner in itertools.islice(walk, most):
                if deep and len(path) + len(inner) > MAX_DEPTH:
                    place = quoted(f"{self.name}:{'/'.join((*path, inner[0]))}")
                    raise Refusal(f"{place} holds a path of over {MAX_DEPTH} names. Have a job pack or move it.")
                with suppress(FileNotFoundError):
                    found.append(descent.look(parent, inner[-1], last := (*path, *inner)))
            return found, last if next(walk, None) else None

    def open(self, path: Parts) -> Reading:
        with explained(self.name, path), reach(self.top, path, follow=True) as place:
            return Reading(descent.open_file(*place), self.name, path)

    def put(self, items: Sequence[Item]) -> None:
        """Folders on the way are made. The items before a refused one may have been put."""
        self.check_room(items[0].path if items else (), sum(len(item.content) for item in items))
        with explained(self.name), staging(self.yard, self.guarded) as drafts:
            for start in range(0, len(items), TOGETHER):
                self._put_together(drafts, items[start : start + TOGETHER])

    def _put_together(self, drafts: int, items: Sequence[Item]) -> None:
        with ExitStack() as stack:
            written = []
            for item in items:
                with explained(self.name, item.path):
                    if item.kind == "folder":
                        self._put_folder(item)
                        continue
                    stack.callback(_drop, drafts, draft := os.urandom(12).hex())
                    if item.kind == "link":
                        self._put_link(drafts, draft, item)
                        continue
                    fd = stack.enter_context(opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, drafts))
                    write_all(fd, item.content, 0)
                    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)  # the disk begins with it now
                    written.append((item, draft, fd))
            for item, _, fd in written:
                with explained(self.name, item.path):
                    os.fdatasync(fd)
            for item, draft, fd in written:
                self.land(drafts, draft, fd, item)

    def land(self, drafts: int, draft: str, fd: int, item: Item) -> None:
        """Give a whole file its place, and the rights that it would have had if it had been made there."""
        with self._place_for(item.path) as (parent, name):
            mode = _mode_of(parent, name) if item.mode is None else item.mode & 0o777
            if inherited := acls.read(parent, acls.DEFAULT):
                os.setxattr(fd, acls.ACCESS, inherited)
            os.fchmod(fd, self._widened(acls.shared(mode) if inherited and self.shared else mode))
            if item.modified_ns is not None:
                os.utime(fd, ns=(time.time_ns(), item.modified_ns))
            self._hand_over(fd, parent)
            os.rename(draft, name, src_dir_fd=drafts, dst_dir_fd=parent)

    def check_place(self, path: Parts) -> None:
        """Refuse early what `land` would refuse."""
        with explained(self.name, path), suppress(FileNotFoundError), reach(self.top, path) as place:
            if descent.look(*place, path).kind == "folder":
                raise OSError(errno.EISDIR, "folder")

    def check_room(self, path: Parts, size: int) -> None:
        with explained(self.name, path):
            disk = os.fstatvfs(self.top)
            free = disk.f_bavail * disk.f_frsize - min(RESERVE, disk.f_blocks * disk.f_frsize // 50)
            if disk.f_blocks and size > max(free, 0):
                raise OSError(errno.ENOSPC, f"it needs {size:,} bytes, and the disk has {max(free, 0):,} to spare")

    def remove(self, path: Parts, recursive: bool) -> Entry:
        if not path:
            raise Refusal(f"That is the volume itself. Name a file or a folder in it, like {self.name}:old.")
        with explained(self.name, path), reach(self.top, path) as (parent, name):
            if (entry := descent.look(parent, name, path)).kind != "folder":
                os.unlink(name, dir_fd=parent)
            elif recursive:
                remove_tree(parent, name)
            else:
                os.rmdir(name, dir_fd=parent)
        return entry

    def move(self, source: Parts, target: Parts, overwrite: bool) -> Entry:
        if not source or (target[: len(source)] == source and target != source):
            raise Refusal(f"{quoted(self.name + ':' + '/'.join(source))} cannot be moved into itself.")
        with explained(self.name, source), reach(self.top, source) as (above, old):
            descent.look(above, old, source)
            with self._place_for(target) as (parent, new):
                with suppress(FileNotFoundError):
                    if not overwrite and source != target and descent.look(parent, new, target):
                        raise OSError(errno.EEXIST, "exists")
                if source != target and self._leads_to(source, parent, new):
                    link = quoted(f"{self.name}:{'/'.join(source)}")
                    raise Conflict(f"{link} is a link to the file that it would replace. Remove the link instead.")
                os.rename(old, new, src_dir_fd=above, dst_dir_fd=parent)
                return descent.look(parent, new, target)

    def _leads_to(self, path: Parts, parent: int, name: str) -> bool:
        with suppress(OSError, Refusal), reach(self.top, path, follow=True) as (folder, last):
            return last == name and os.path.samestat(os.fstat(folder), os.fstat(parent))
        return False

    @contextmanager
    def _place_for(self, path: Parts) -> Iterator[tuple[int, str]]:
        with explained(self.name, path), reach(self.top, path, make=self._make_folder) as (parent, name):
            if name == ".":
                raise OSError(errno.EISDIR, "folder")
            yield parent, name

    def _put_folder(self, item: Item) -> None:
        with reach(self.top, item.path, follow=True, make=self._make_folder) as (parent, name):
            try:
                self._make_folder(parent, name, item.mode)
            except FileExistsError:
                if descent.look(parent, name, item.path).kind != "folder":
                    raise OSError(errno.ENOTDIR, "file") from None

    def _make_folder(self, parent: int, name: str, mode: int | None = None) -> None:
        mode = self._widened((0o755 if mode is None else mode & 0o777) | 0o700)
        mode = acls.shared(mode) if self.shared and acls.read(parent, acls.DEFAULT) else mode
        os.mkdir(name, mode, dir_fd=parent)
        with opened(name, FOLDER, parent) as folder:
            if (facts := os.fstat(folder)).st_uid == acting.uid() and not os.listdir(folder):  # or it was swapped
                os.fchmod(folder, mode | facts.st_mode & stat.S_ISGID)
                self._hand_over(folder, parent)

    def _widened(self, mode: int) -> int:
        return (mode >> 6 & 7) * 0o111 if self.for_all else mode

    def _put_link(self, drafts: int, draft: str, item: Item) -> None:
        os.symlink(item.target, draft, dir_fd=drafts)
        with self._place_for(item.path) as (parent, name):
            os.rename(draft, name, src_dir_fd=drafts, dst_dir_fd=parent)

    def _hand_over(self, fd: int, parent: int) -> None:
        uid, gid = self.owner or (-1, -1)
        gid = above.st_gid if (above := os.fstat(parent)).st_mode & stat.S_ISGID else gid
        if (uid, gid) != (-1, -1):
            with suppress(PermissionError):  # as on NFS, where root is nobody
                os.fchown(fd, uid, gid)


def write_all(fd: int, data: bytes, offset: int) -> None:
    view = memoryview(data)
    while view:
        view = view[os.pwrite(fd, view, offset + len(data) - len(view)) :]


def _mode_of(parent: int, name: str) -> int:
    """A file that is saved again keeps its mode."""
    with suppress(FileNotFoundError):
        if (entry := descent.look(parent, name, ())).kind == "file":
            return entry.mode
    return 0o644


def _drop(drafts: int, draft: str) -> None:
    with suppress(OSError):
        os.unlink(draft, dir_fd=drafts)
