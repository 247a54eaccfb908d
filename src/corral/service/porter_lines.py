"""The server's end of the streams on which porters do errands in claims. What comes back on them is input."""

import asyncio
import inspect
import itertools
import json
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from corral.backends.protocol import ClaimKeeper
from corral.model.access import Channel
from corral.model.errors import Refusal
from corral.model.volumes import ClusterClaim, Entry, parse_inner_path
from corral.storage import porter
from corral.storage.errands import REPEATABLE
from corral.storage.parcels import HEAD, LARGEST, hints, pack, unpack
from corral.storage.porter import Sender

IDLE = 120.0  # seconds for which a line, and so its pod, outlasts its last errand
GREETING, LONGEST = 15.0, 600.0  # for the porter's first word, and for one errand
SLICE = 2**18

# The modules arrive as one line of JSON, and nothing follows it until the porter has spoken.
_START = """
import importlib.util, json, sys
if sys.version_info < (3, 11):
    sys.exit("kubernetes.helper_image needs Python 3.11 or later")
sources = json.loads(sys.stdin.buffer.readline())
class Sent:
    def find_spec(self, name, *_):
        if name.split(".")[0] == "corral":
            return importlib.util.spec_from_loader(name, self, is_package=name not in sources)
    def create_module(self, spec):
        pass
    def exec_module(self, module):
        exec(compile(sources.get(module.__name__, ""), module.__name__, "exec"), vars(module))
sys.meta_path.insert(0, Sent())
from corral.storage.porter import serve
serve()
"""


class Broken(Refusal):
    """The line has ended before the answer came."""


class Lines:
    """One line to each claim that is in use."""

    def __init__(self, keeper: ClaimKeeper) -> None:
        self._keeper = keeper
        self._lines: dict[str, _Line] = {}

    async def do(self, claim: ClusterClaim, sender: Sender, errand: Callable[..., Any], *arguments: object) -> Any:
        """`errand` is a method of `Errands`."""
        line = await self._line(claim)
        try:
            return await line.do(sender, errand, arguments)
        except Broken as broken:
            if errand.__name__ not in REPEATABLE:
                raise Refusal(f"{broken} See whether it was done, and else try again.") from None
        return await (await self._line(claim)).do(sender, errand, arguments)

    async def _line(self, claim: ClusterClaim) -> "_Line":
        if (line := self._lines.get(claim.name)) is None or line.fault:
            self._lines = {name: one for name, one in self._lines.items() if not one.fault}
            line = self._lines[claim.name] = _Line(self._keeper, claim)
        await line.ready()
        return line


class _Line:
    def __init__(self, keeper: ClaimKeeper, claim: ClusterClaim) -> None:
        self.fault: Refusal | None = None
        self._claim, self._numbers = claim, itertools.count(porter.READY + 1)
        self._channel: Channel
        self._awaited: dict[int, asyncio.Future[tuple[bytes, bytes] | None]] = {}
        self._room, self._speaking = asyncio.Semaphore(porter.AT_ONCE), asyncio.Lock()
        self._settled, self._clock = asyncio.Event(), asyncio.timeout(None)
        self._buffer, self._complaint = bytearray(), b""
        self._running = asyncio.create_task(self._run(keeper))

    async def ready(self) -> None:
        await self._settled.wait()
        if self.fault:
            raise Refusal(str(self.fault))

    async def do(self, sender: Sender, errand: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
        # Shielded: a caller who hangs up must not leave half a parcel on the line.
        answer = await asyncio.shield(self._exchange([sender, errand.__name__, arguments]))
        if answer is None:
            raise Broken(str(self.fault))
        try:
            outcome, value = await asyncio.to_thread(_read, errand, sender, *answer)
        except (ValueError, TypeError, RecursionError):
            raise Refusal(self._about("has sent what is no answer")) from None
        if outcome != porter.DONE:
            raise porter.FAULTS.get(outcome, Refusal)(value)
        return value

    async def _exchange(self, request: object) -> tuple[bytes, bytes] | None:
        async with self._room:
            if self.fault:
                return None
            self._awaited[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
            answer = self._awaited[number]
            self._allow(LONGEST)
            async with self._speaking:
                await self._send(pack(number, request))
            return await answer

    async def _send(self, data: bytes) -> None:
        for start in range(0, len(data), SLICE):
            await self._channel.write(data[start : start + SLICE])

    async def _run(self, keeper: ClaimKeeper) -> None:
        what = "has ended"
        try:
            modules = await asyncio.to_thread(_modules)
            self._channel = await keeper.run_python(self._claim, _START)
            try:
                async with self._clock:
                    self._allow(GREETING)
                    await self._send(modules)
                    await self._listen()
            finally:
                self._channel.close()
        except Refusal as refusal:
            self.fault = refusal
        except TimeoutError:
            what = "does not answer"
        except EOFError:
            what += f": {said}" if (said := _plain(self._complaint.decode(errors="replace").strip())) else ""
        except (ValueError, KeyError):
            what = "has sent what is no answer"
        finally:
            self.fault = self.fault or Refusal(self._about(what))
            self._settled.set()
            for answer in self._awaited.values():
                answer.set_result(None)

    async def _listen(self) -> None:
        while True:
            number, text, blob = HEAD.unpack(await self._take(HEAD.size))
            if text + blob > LARGEST:
                raise ValueError
            parcel = await self._take(text), await self._take(blob)
            if number == porter.READY:
                self._settled.set()
            else:
                self._awaited.pop(number).set_result(parcel)
            self._allow(LONGEST if self._awaited else IDLE)

    async def _take(self, count: int) -> bytes:
        while len(self._buffer) < count:
            if (chunk := await self._channel.read()) is None:
                raise EOFError
            if chunk.stream == "stdout":
                self._buffer += chunk.data
            else:
                self._complaint = (self._complaint + chunk.data)[-300:]
        taken = bytes(memoryview(self._buffer)[:count])
        del self._buffer[:count]
        return taken

    def _allow(self, seconds: float) -> None:
        if not self._clock.expired():
            self._clock.reschedule(asyncio.get_running_loop().time() + seconds)

    def _about(self, what: str) -> str:
        return f"The pod that reaches the claim {self._claim.name} {what.rstrip('.')}."


def _read(errand: Callable[..., Any], sender: Sender, text: bytes, blob: bytes) -> tuple[str, Any]:
    def checked(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(checked, value))
        if not isinstance(value, Entry):
            return value
        is_plain = "/".join(parse_inner_path(value.path)) == value.path and 0 <= value.size < 2**63
        if not (is_plain and re.fullmatch("[0-9a-f-]{1,100}", value.version)):
            raise ValueError
        # That all may write within the claim must not travel with a copy to somebody's machine.
        return replace(value, mode=value.mode & (0o777 if sender.borrowed else 0o755))

    outcome, value = json.loads(text)
    if outcome == porter.DONE:
        return outcome, checked(unpack(hints(errand)["return"], value, blob))
    return str(outcome), _plain(str(value))


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text[:1000])


@cache
def _modules() -> bytes:
    """The porter's source, with that of all it imports from Corral."""
    sources: dict[str, str] = {}
    ahead = [porter.__name__]
    while ahead:
        if (name := ahead.pop()) not in sources:
            sources[name] = inspect.getsource(sys.modules[name])
            for above, names in re.findall(r"^from (corral\.[\w.]+) import (.*)", sources[name], re.MULTILINE):
                ahead += [above] if above.count(".") > 1 else [f"{above}.{one}" for one in names.split(", ")]
    return json.dumps(sources).encode() + b"\n"
