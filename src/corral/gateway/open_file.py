"""A file that an SFTP client has open. Each call to the shell starts programs, so small reads and writes are joined."""

import errno

from corral.gateway.shell import Shell, failing, path_word

BATCH = 4 * 2**20
_FIRST_READ = 2**18


class OpenFile:
    """It is known by its path. `mode` is given to it when it is closed, since a read-only file could not be filled."""

    def __init__(self, shell: Shell, path: bytes, append: bool = False, mode: int | None = None) -> None:
        self._shell, self.path, self._append, self.mode = shell, path, append, mode
        self._unwritten, self._write_at = bytearray(), 0
        self._ahead, self._ahead_at, self._reaches_end = b"", 0, False
        self._failure: OSError | None = None

    async def read(self, offset: int, size: int) -> bytes:
        await self.flush()
        size, start = min(size, BATCH), offset - self._ahead_at
        if start < 0 or (start + size > len(self._ahead) and not self._reaches_end):
            in_order = 0 <= start <= len(self._ahead)
            wanted = max(size, _FIRST_READ, min(BATCH, 2 * len(self._ahead)) if in_order else 0)
            seek = b"dd bs=1 skip=%d count=0 2>/dev/null; " % offset if offset else b""
            line = b'f=%b; [ ! -d "$f" ] || %b; { %bhead -c %d; } <"$f"'
            self._ahead = await self._shell.run(line % (path_word(self.path), failing(errno.EISDIR), seek, wanted))
            self._ahead_at, self._reaches_end, start = offset, len(self._ahead) < wanted, 0
        return self._ahead[start : start + size]

    async def write(self, offset: int, data: bytes) -> None:
        if self._failure or offset != self._write_at + len(self._unwritten):
            await self.flush()
            self._write_at = offset
        self._unwritten += data
        self.forget()
        if len(self._unwritten) >= BATCH:
            await self.flush()

    def forget(self) -> None:
        """What was read ahead may no longer be true."""
        self._ahead, self._reaches_end = b"", False

    async def flush(self) -> None:
        """A failure is told again by every later call, since the writes that it lost were already answered."""
        if self._failure:
            raise self._failure
        if not (data := bytes(self._unwritten)):
            return
        path, offset = path_word(self.path), self._write_at
        self._unwritten.clear()
        self._write_at += len(data)
        seek = b"dd bs=1 seek=%d count=0 conv=notrunc 2>/dev/null </dev/null" % offset
        store = b"cat >>%b" % path if self._append else b"{ %b && cat; } 1<>%b" % (seek, path)
        try:
            await self._shell.run(b"head -c %d | { (%b) || { cat >/dev/null; false; }; }" % (len(data), store), data)
        except OSError as failure:
            self._failure = failure
            raise

    async def close(self) -> None:
        await self.flush()
        if self.mode is not None:
            await self._shell.run(b"chmod %o %b" % (self.mode, path_word(self.path)))
