"""Collects the output of a pod's containers into the task's log."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from corral.backends.kubernetes.link.connection import Connection
from corral.backends.kubernetes.output.cursor import Place
from corral.backends.kubernetes.output.outlets import Outlet as Outlet
from corral.backends.kubernetes.output.readings import SILENCE, Reading
from corral.backends.kubernetes.output.scribe import Scribe
from corral.backends.kubernetes.output.sieves import LEVEL
from corral.backends.kubernetes.wrapper import Word

Relay = Callable[[Reading], Awaitable[None]]


class Transcript:
    def __init__(
        self, connection: Connection, log: str, state: str, mark: str, outlet: Outlet, heard: Callable[[Word], None]
    ) -> None:
        """`state` is a file of its own, by which the next server goes on. `heard` may get a word twice.

        It does no I/O yet. A word that an earlier server heard is heard again by this one.
        """
        self._connection = connection
        self.scribe = Scribe(log, state, mark, outlet, heard)
        self.relay: Relay | None = None  # brings the output of the task's own container, for as long as it runs
        self._readings: list[tuple[Reading, bool]] = []
        self._turn = 0
        self._work: asyncio.Task[None] | None = None
        self._has_begun = self._is_closed = False

    def follow(self, pod: str, container: str, is_init: bool) -> None:
        """The container has started, and may have ended. It is called again and again, in the containers' order."""
        if self._is_closed or any((one.pod, one.container) == (pod, container) for one, _ in self._readings):
            return
        if self._readings:
            self._readings[-1][0].end()
        self._readings.append((Reading(self._connection, self.scribe, pod, container), is_init))
        self._start()

    def say(self, text: str) -> None:
        """Whole lines of Corral's own, as stderr."""
        if text and not self._is_closed:
            self.scribe.say(text)

    async def attached(self) -> None:
        """Returns once the last container is being read, or within a few seconds. The pod may then be deleted."""
        if self._readings and not self._is_closed:
            self._readings[-1][0].wake()
            with suppress(TimeoutError):
                async with asyncio.timeout(SILENCE / 2):
                    await self._readings[-1][0].opened.wait()

    async def finish(self, gone: bool) -> None:
        """The containers have ended, or the pod is gone. Returns once the log is whole, or says what it lacks."""
        if self._is_closed:
            return
        for reading, _ in self._readings:
            reading.end(is_urgent=True, is_gone=gone)
        await asyncio.wait([work := self._start()])
        if work.cancelled():
            return
        work.result()
        if (progress := self.scribe.progress).done < progress.begun or (progress.place.peak and not self._readings):
            self._say_lack("the pod has gone while the server was away")
        await self.scribe.settle()

    def close(self) -> None:
        self._is_closed = True
        if self._work:
            self._work.cancel()
        self.scribe.close()

    def remove(self) -> None:
        """Close, and drop `state`."""
        self.close()
        self.scribe.remove()

    def _start(self) -> asyncio.Task[None]:
        if not self._work or self._work.done():
            self._work = asyncio.create_task(self._read_in_turn())
        return self._work

    async def _read_in_turn(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self.scribe.begin()
        while self._turn < len(self._readings):
            reading, is_init = self._readings[self._turn]
            if self._turn >= self.scribe.progress.done:
                await self._read(reading, is_init)
            reading.opened.set()
            self._turn += 1

    async def _read(self, reading: Reading, is_init: bool) -> None:
        scribe, count = self.scribe, self._turn + 1
        if is_init and scribe.progress.begun < count:
            scribe.say(f"corral: init container {reading.container}\n", begun=count)
        if self.relay and not is_init:
            await self.relay(reading)
        fault = await reading.run()
        scribe.release()
        if fault:
            self._say_lack(fault)
        scribe.note(begun=count, done=count, place=Place(), mid_line=False, ahead=LEVEL)

    def _say_lack(self, why: str) -> None:
        self.scribe.release()
        if not (progress := self.scribe.progress).lacking:
            what = "the rest of the output, if there is any," if progress.place.peak else "the output"
            why = "".join(filter(str.isprintable, why))[:300].rstrip(". ")
            self.scribe.say(f"corral: {what} could not be fetched: {why}\n", lacking=True)
