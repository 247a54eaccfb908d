"""Brings a job's code into a pod."""

import asyncio
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from weakref import WeakKeyDictionary

from corral.backends.kubernetes import wrapper
from corral.backends.kubernetes.inside import archives, channels, checkouts
from corral.backends.kubernetes.link.connection import Connection
from corral.backends.protocol import GangLaunch
from corral.model.errors import Conflict, Refusal

AT_ONCE = 8  # of uploads, and of checkouts
STALL = 300.0  # seconds in which a pod takes nothing
_SEAL = "./.corral-delivery"
_READY, _WHOLE, _NO_TAR = b"ready\n", b"whole\n", 97
# A delivery that has come whole is not made again: the command may have begun, and changed its files.
_RECEIVE = f"""
export LC_ALL=C PATH=$PATH:/usr/bin:/bin; unset TAR_OPTIONS is_whole; stamp=$2/.delivered
[ ! -e "$stamp" ] || {{ echo whole; exit; }}
command -v tar >/dev/null || exit {_NO_TAR}
mkdir -p "$1" && cd "$1" && rm -f {_SEAL} || exit
echo ready
(umask 0; exec tar -xpof - >&2) || exit
[ ! -f {_SEAL} ] || {{ . {_SEAL}; rm -f {_SEAL}; }}
[ "$is_whole" ] || exit 0
true 2>/dev/null >"$stamp"
echo whole
"""
_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[bool, asyncio.Semaphore]] = WeakKeyDictionary()


async def deliver(
    connection: Connection, pod: str, container: str, folder: str, gang: GangLaunch, say: Callable[[str], None]
) -> None:
    """It may be repeated. Raises `Conflict` where another try may work, and else a `Refusal`.

    That completes the sentence "It could not start".
    """
    assert gang.workspace
    turns = _turns.setdefault(asyncio.get_running_loop(), {})
    async with turns.setdefault(bool(gang.workspace.git), asyncio.Semaphore(AT_ONCE)):
        command = ["/bin/sh", "-c", _RECEIVE, "corral", folder, wrapper.SCRATCH]
        try:
            program = await channels.execute(connection, pod, container, command)
        except channels.NoShell:
            raise Refusal("its image has no /bin/sh, which is needed to bring its code in") from None
        with closing(program):
            await _Delivery(program, gang, say).make()


class _Delivery:
    def __init__(self, program: channels.Program, gang: GangLaunch, say: Callable[[str], None]) -> None:
        self._program, self._gang, self._say = program, gang, say
        self._answer = self._complaint = b""
        self._is_ready, self._abandoned = asyncio.Event(), threading.Event()

    async def make(self) -> None:
        listening, sending = asyncio.create_task(self._listen()), asyncio.create_task(self._send())
        try:
            await asyncio.wait([listening, sending], return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                sending.result()
            code = await asyncio.wait_for(listening, STALL)
        except TimeoutError:
            raise Conflict("Its pod has stopped taking the code.") from None
        finally:
            listening.cancel()
            sending.cancel()
        if self._answer.endswith(_WHOLE):
            return
        if code == _NO_TAR:
            raise Refusal("its image has no tar, which is needed to bring its code in. Use an image that has it")
        lines = self._complaint.decode(errors="replace").splitlines()
        said = "".join(filter(str.isprintable, lines[0] if lines else f"tar has exited with {code}"))[:500]
        if not code or code > 128:
            raise Conflict("The copy of its code was cut short.")
        raise Refusal(f"its code could not be copied into the pod: {said}")

    async def _listen(self) -> int | None:
        while chunk := await self._program.read():
            if chunk.stream == "stderr":
                self._complaint = (self._complaint + chunk.data)[:4096]
            else:
                self._answer = (self._answer + chunk.data)[:4096]
            if self._answer.startswith(_READY):
                self._is_ready.set()
        return await self._program.wait()

    async def _send(self) -> None:
        await asyncio.wait_for(self._is_ready.wait(), STALL)
        if not self._program.can_end_input:
            raise Refusal("its code cannot be brought in: that needs Kubernetes 1.30 or later")
        pieces, thread = self._pieces(asyncio.get_running_loop()), ThreadPoolExecutor(1, "delivery")
        try:
            while piece := await self._next(thread.submit(next, pieces, b"")):
                await asyncio.wait_for(self._program.write(piece), STALL)
            self._program.end_input()
        finally:
            self._abandoned.set()
            thread.submit(pieces.close)
            thread.shutdown(wait=False)

    async def _next(self, piece: Future[bytes]) -> bytes:
        try:
            return await asyncio.wrap_future(piece)
        except FileNotFoundError:
            raise Refusal(
                "its code could not be copied: a part of it has been removed from the server's store"
            ) from None
        except OSError as error:
            raise Refusal(f"its code could not be read on the server: {error.strerror}") from None
        except RecursionError:
            raise Refusal("its code could not be copied: its folders lie too deep") from None

    def _pieces(self, loop: asyncio.AbstractEventLoop) -> Generator[bytes, None, None]:
        def say(text: str) -> None:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(self._say, text)

        code = self._gang.workspace
        assert code
        if code.git:
            with closing(checkouts.entries(self._gang, code, say, self._abandoned)) as entries:
                yield from archives.archive(entries, _SEAL)
        else:
            yield from archives.archive(archives.of_snapshot(code.store or "", code.snapshot or ""), _SEAL)
