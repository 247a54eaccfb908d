"""One lasting sh in a task, which runs a line at a time. Entering a task anew for each would take far longer."""

import errno
import os
import secrets

from corral.gateway.guest import Guest
from corral.model.access import Channel, Visit
from corral.model.errors import Refusal

# `read` takes no byte past its line, so data may follow. The answer is: output, mark, status, messages, mark.
_LOOP = r"""
export LC_ALL=C; unset POSIXLY_CORRECT; nl='
'
exec 3>&1
while IFS= read -r mark && IFS= read -r line; do
  said=$(eval "$line" 2>&1 >&3)
  printf '%s%d %s%s' "$mark" "$?" "$said" "$mark"
done
"""
_ERRORS = {os.strerror(code).lower(): code for code in errno.errorcode} | {
    "no such file": errno.ENOENT,  # dash's words
    "directory nonexistent": errno.ENOENT,
    "nonexistent directory": errno.ENOENT,  # busybox's
}


def word(text: bytes) -> bytes:
    """Any bytes as one word of one line, in which the shell expands nothing."""
    if b"\0" in text:
        raise OSError(errno.EINVAL, "A name cannot hold a NUL character")
    return b"'" + text.replace(b"'", b"'\\''").replace(b"\n", b"'\"$nl\"'") + b"'"


def path_word(path: bytes) -> bytes:
    """As `word`, and no program takes it for an option."""
    return word(path if path.startswith(b"/") else b"./" + path)


def failing(code: int) -> bytes:
    """A command that ends the line with this error number."""
    return b"{ echo '%b' >&2; exit 1; }" % os.strerror(code).encode()


class Shell:
    """For one caller at a time. It starts on first use."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._channel: Channel | None = None

    async def run(self, line: bytes, data: bytes = b"") -> bytes:
        """The line's output, or `OSError`. The line must read all of `data`, whatever else fails."""
        try:
            channel = self._channel = self._channel or await self._guest.visit(Visit(("sh", "-c", _LOOP)))
        except Refusal as refusal:
            raise OSError(errno.EIO, str(refusal)) from None
        mark = secrets.token_hex(12).encode()  # new each time, so that no file can hold it
        await channel.write(b"%b\n%b\n%b" % (mark, line, data))
        answer, complaint = bytearray(), b""
        while not (answer.endswith(mark) and answer.count(mark) == 2):
            if not (chunk := await channel.read()):
                raise OSError(errno.EIO, os.fsdecode(complaint).strip() or "The task has ended")
            if chunk.stream == "stdout":
                answer += chunk.data
            else:
                complaint = chunk.data
        output, outcome, _ = bytes(answer).split(mark)
        status, _, said = outcome.partition(b" ")
        if status != b"0":
            raise _error(said.decode(errors="replace"))
        return output

    def close(self) -> None:
        if self._channel:
            self._channel.close()


def _error(said: str) -> OSError:
    """Programs end their message with the system's words for the error."""
    for line in said.splitlines():
        if code := _ERRORS.get(line.rpartition(": ")[2].lower()):
            return OSError(code, os.strerror(code))
    return OSError(errno.EIO, said or "Failure")
