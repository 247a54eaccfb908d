"""SFTP's operations as lines for a shell in the task, which needs only coreutils or busybox.

The base class would work on the server's own files, so every one of its operations is replaced; a test keeps it so.
"""

import errno
import re
import stat
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, NoReturn, cast

import asyncssh
from asyncssh import SFTPAttrs, SFTPName, SFTPVFSAttrs

from corral.gateway.guest import Guest
from corral.gateway.open_file import OpenFile
from corral.gateway.shell import Shell, failing, path_word, word

_FORMAT = b"'%f %s %u %g %X %Y %h %n/'"  # a name in a folder holds no slash, and may hold anything else
_ENTRY = re.compile(rb"((?:\S+ ){7})\./([^/]+)/\n")
_NAMES_AT_ONCE = 256
_KINDS = {
    stat.S_IFREG: asyncssh.FILEXFER_TYPE_REGULAR,
    stat.S_IFDIR: asyncssh.FILEXFER_TYPE_DIRECTORY,
    stat.S_IFLNK: asyncssh.FILEXFER_TYPE_SYMLINK,
}


class TaskFiles(asyncssh.SFTPServer):
    def __init__(self, channel: asyncssh.SSHServerChannel[bytes], guest: Guest) -> None:
        super().__init__(channel)
        self.shell = Shell(guest)
        self._open: set[OpenFile] = set()

    async def _run(self, line: bytes, *paths: bytes) -> bytes:
        """`line` has a %b for each path. Writes that were held back go first."""
        for file in self._open:
            with suppress(OSError):  # its own next call tells
                await file.flush()
        return await self.shell.run(line % tuple(map(path_word, paths)) if paths else line)

    async def open(self, path: bytes, pflags: int, attrs: SFTPAttrs) -> OpenFile:
        file = OpenFile(self.shell, path, append=bool(pflags & asyncssh.FXF_APPEND))
        if pflags & asyncssh.FXF_WRITE:
            file.mode = await self._prepare(path, pflags, attrs.permissions)
        else:
            await file.read(0, 1)
        self._open.add(file)
        return file

    async def _prepare(self, path: bytes, flags: int, wanted: int | None) -> int | None:
        """Make or empty a file. Returns the mode that it is still to get, if any."""
        mode = 0o666 if wanted is None else wanted & 0o777
        reuse = b'true >"$f"' if flags & asyncssh.FXF_TRUNC else b'true >>"$f"'
        create = b'umask; umask 077; true >"$f" && chmod "$(printf %%o $((0%o & ~$u | 0600)))" "$f"' % mode
        umask = await self._run(
            b'f=%b; u=$(umask); if [ -e "$f" ]; then %b; else %b; fi'
            % (
                path_word(path),
                failing(errno.EEXIST) if flags & asyncssh.FXF_EXCL else reuse,
                create if flags & asyncssh.FXF_CREAT else failing(errno.ENOENT),
            )
        )
        return mode & ~int(umask, 8) if umask and ~mode & 0o600 else None

    async def close(self, file_obj: object) -> None:
        self._open.discard(file := cast(OpenFile, file_obj))
        try:
            await file.close()
        except OSError:
            if not self.channel.is_closing():  # or asyncssh would skip `exit`
                raise

    async def read(self, file_obj: object, offset: int, size: int) -> bytes:
        return await cast(OpenFile, file_obj).read(offset, size)

    async def write(self, file_obj: object, offset: int, data: bytes) -> int:
        await cast(OpenFile, file_obj).write(offset, data)
        return len(data)

    async def fsync(self, file_obj: object) -> None:
        await (file := cast(OpenFile, file_obj)).flush()
        await self._run(b"sync %b", file.path)

    async def stat(self, path: bytes) -> SFTPAttrs:
        return _attributes(await self._run(b"stat -Lc %b %b" % (_FORMAT, path_word(path))))

    async def lstat(self, path: bytes) -> SFTPAttrs:
        return _attributes(await self._run(b"stat -c %b %b" % (_FORMAT, path_word(path))))

    async def fstat(self, file_obj: object) -> SFTPAttrs:
        return await self.stat(cast(OpenFile, file_obj).path)

    async def setstat(self, path: bytes, attrs: SFTPAttrs) -> None:
        await self._change(path, attrs, b"")

    async def lsetstat(self, path: bytes, attrs: SFTPAttrs) -> None:
        is_link = stat.S_ISLNK((await self.lstat(path)).permissions or 0)
        if is_link and (attrs.permissions is not None or attrs.size is not None):
            raise asyncssh.SFTPOpUnsupported("A link has no mode or size of its own")
        await self._change(path, attrs, b"-h")

    async def fsetstat(self, file_obj: object, attrs: SFTPAttrs) -> None:
        await (file := cast(OpenFile, file_obj)).flush()
        file.forget()
        if attrs.permissions is not None:
            file.mode = attrs.permissions & 0o7777 if ~attrs.permissions & 0o600 else None
            attrs.permissions |= 0o600
        await self._change(file.path, attrs, b"")

    async def _change(self, path: bytes, attrs: SFTPAttrs, flag: bytes) -> None:
        steps = [b'{ [ -e "$f" ] || stat "$f" >/dev/null; }']
        if attrs.size is not None:
            steps.append(b'{ [ ! -f "$f" ] || truncate -s %d "$f"; }' % attrs.size)
        if attrs.uid is not None and attrs.gid is not None:
            steps.append(b'chown %b %d:%d "$f"' % (flag, attrs.uid, attrs.gid))
        if attrs.permissions is not None:
            steps.append(b'chmod %05o "$f"' % (attrs.permissions & 0o7777))
        for which, moment in ((b"-a", attrs.atime), (b"-m", attrs.mtime)):
            if moment is not None:
                stamp = time.strftime("%Y%m%d%H%M.%S", time.gmtime(moment)).encode()
                steps.append(b'TZ=UTC0 touch -c %b %b -t %b "$f"' % (flag, which, stamp))
        await self._run(b"f=%b; %b" % (path_word(path), b" && ".join(steps)))

    async def scandir(self, path: bytes) -> AsyncIterator[SFTPName]:
        enter = b"cd -P %b" % path_word(path)
        check = b"stat %b/. >/dev/null && %b && { [ -r . ] || %b; }" % (path_word(path), enter, failing(errno.EACCES))
        listing = await self._run(check + b" && printf '%s/' .* *")
        names = list(dict.fromkeys([b".", b"..", *listing.split(b"/")[:-1]]))
        for start in range(0, len(names), _NAMES_AT_ONCE):
            words = b" ".join(map(path_word, names[start : start + _NAMES_AT_ONCE]))
            # It fails for names that have gone since, and for a pattern that matched nothing.
            found = await self._run(b"%b && { stat -c %b %b; true; }" % (enter, _FORMAT, words))
            for fields, name in _ENTRY.findall(found):
                yield SFTPName(name, attrs=_attributes(fields))

    def format_user(self, uid: int | None) -> str:
        return str(uid)  # the server's names for accounts may not be the task's

    def format_group(self, gid: int | None) -> str:
        return str(gid)

    async def realpath(self, path: bytes) -> bytes:
        return (await self._run(b'f=%b; readlink -f "$f" || { stat -L "$f"; false; }', path)).removesuffix(b"\n")

    async def readlink(self, path: bytes) -> bytes:
        line = b'f=%%b; stat "$f" >/dev/null && { readlink "$f" || %b; }' % failing(errno.EINVAL)
        return (await self._run(line, path)).removesuffix(b"\n")

    async def mkdir(self, path: bytes, attrs: SFTPAttrs) -> None:
        mode = 0o777 if attrs.permissions is None else attrs.permissions & 0o777
        await self._run(b'umask "$(printf %%o $(($(umask) | 0%o)))"; mkdir %b' % (0o777 & ~mode, path_word(path)))

    async def rmdir(self, path: bytes) -> None:
        await self._run(b"rmdir %b", path)

    async def remove(self, path: bytes) -> None:
        await self._run(b"unlink %b", path)

    async def rename(self, oldpath: bytes, newpath: bytes) -> None:
        await self._move(oldpath, newpath, b'if [ -e "$new" ] || [ -L "$new" ]; then %b; fi' % failing(errno.EEXIST))

    async def posix_rename(self, oldpath: bytes, newpath: bytes) -> None:
        await self._move(oldpath, newpath, b"true")

    async def _move(self, old: bytes, new: bytes, check: bytes) -> None:
        await self._run(b'old=%b; new=%b; %b; mv -fT "$old" "$new"' % (path_word(old), path_word(new), check))
        for file in self._open:
            if file.path == old or file.path.startswith(old + b"/"):
                file.path = new + file.path[len(old) :]

    async def symlink(self, oldpath: bytes, newpath: bytes) -> None:
        await self._run(b"ln -sT -- %b %b" % (word(oldpath), path_word(newpath)))

    async def link(self, oldpath: bytes, newpath: bytes) -> None:
        await self._run(b"ln -T %b %b", oldpath, newpath)

    async def statvfs(self, path: bytes) -> SFTPVFSAttrs:
        said = await self._run(b"stat -fc '%%s %%S %%b %%f %%a %%c %%d %%l' %b", path)
        size, fragment, blocks, free, available, files, free_files, longest = map(int, said.split())
        return SFTPVFSAttrs(size, fragment, blocks, free, available, files, free_files, free_files, 0, 0, longest)

    async def fstatvfs(self, file_obj: object) -> SFTPVFSAttrs:
        return await self.statvfs(cast(OpenFile, file_obj).path)

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise asyncssh.SFTPOpUnsupported("The gateway speaks version 3 of SFTP")

    open56 = lock = unlock = map_path = reverse_map_path = _unsupported

    def exit(self) -> None:
        self.shell.close()
        self.channel.exit(0)  # scp takes a missing status for a failure


def _attributes(line: bytes) -> SFTPAttrs:
    mode, *numbers = line.split(b" ", 7)[:7]
    size, uid, gid, atime, mtime, links = map(int, numbers)
    atime, mtime = (min(max(0, moment), 2**32 - 1) for moment in (atime, mtime))
    kind = _KINDS.get(stat.S_IFMT(permissions := int(mode, 16)), asyncssh.FILEXFER_TYPE_SPECIAL)
    return SFTPAttrs(
        type=kind, size=size, uid=uid, gid=gid, permissions=permissions, atime=atime, mtime=mtime, nlink=links
    )
