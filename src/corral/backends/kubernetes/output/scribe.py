"""Turns what a pod prints into its task's log, the copies of that, and the wrapper's words."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from corral.backends.kubernetes.inside.sockets import in_background
from corral.backends.kubernetes.output import sieves
from corral.backends.kubernetes.output.cursor import Place
from corral.backends.kubernetes.output.journal import Journal, Progress
from corral.backends.kubernetes.output.outlets import Copier, Outlet
from corral.backends.kubernetes.wrapper import Word, read_word
from corral.backends.local.runtime.log_writer import STDOUT

RETRY_DISK = 1.0
COPY_EVERY = 1.0
_MOST_WORDS = 4
_BARE_NEWLINE = re.compile(rb"(?<!\r)\n")
_copy_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


class Scribe:
    def __init__(self, log: str, state: str, mark: str, outlet: Outlet, heard: Callable[[Word], None]) -> None:
        self._paths, self._mark, self._heard = (log, state), mark.encode(), heard
        self._copier = Copier(outlet, log) if outlet.output or outlet.errors else None
        self._upkeep: asyncio.Task[None] | None = None
        self._hurry = asyncio.Event()
        self.grown: Callable[[], None] = lambda: None

    @cached_property
    def _journal(self) -> Journal:
        return Journal(*self._paths)

    @property
    def progress(self) -> Progress:
        return self._journal.progress

    @property
    def size(self) -> int:
        return self._journal.written

    @property
    def holds_a_guess(self) -> bool:
        """The end of the output is held back only because the mark begins in the same way."""
        return 0 < len(self.progress.held) < len(self._mark)

    def begin(self) -> None:
        for word in self.progress.words:
            self._pass_on(word.encode("latin-1"))
        self._tend()

    def note(self, **changes: Any) -> None:
        self._journal.note(replace(self.progress, **changes))
        self._tend()

    def say(self, text: str, **changes: Any) -> None:
        self._journal.say(text, replace(self.progress, **changes))
        self._tend()

    def say_gap(self, text: str, **changes: Any) -> None:
        self.release()
        self._journal.break_off()
        self.say(text, ahead=sieves.LEVEL, **changes)

    def take_logged(self, data: bytes, place: Place) -> None:
        ahead, data = sieves.caught_up(self.progress.ahead, data)
        data = _BARE_NEWLINE.sub(b"\r\n", data) if self.progress.terminal else data
        self._take(data, STDOUT, replace(self.progress, place=place, ahead=ahead))

    def take_live(self, data: bytes, stream: int) -> None:
        """From an attachment. The kubelet's log will have it too."""
        ahead = sieves.advanced(self.progress.ahead, data, stream != STDOUT)
        self._take(data, stream, replace(self.progress, ahead=ahead))

    def release(self, stream: int = STDOUT) -> None:
        """What was held back has turned out to be no word."""
        if held := self.progress.held:
            progress = replace(self.progress, held="", mid_line=not held.endswith("\n"))
            self._journal.write(held.encode("latin-1"), progress, stream)
            self._tend()

    async def room(self) -> None:
        """While the disk is full nothing is read. It also gives the other tasks their turn."""
        await asyncio.sleep(0)
        while self._journal.stalled:  # noqa: ASYNC110 (a disk has no event)
            await asyncio.sleep(RETRY_DISK / 4)

    async def settle(self) -> None:
        """Returns once all is on disk, also in the copies."""
        self._hurry.set()
        self._tend()
        if self._upkeep:
            await asyncio.wait([self._upkeep])

    def close(self) -> None:
        """The copies still get the last lines, such as why the task could not start."""
        self._hurry.set()
        if self._upkeep and self._journal.stalled:
            self._upkeep.cancel()

    def remove(self) -> None:
        if self._upkeep:
            self._journal.forget()
        with suppress(OSError):
            os.unlink(self._paths[1])

    def _take(self, data: bytes, stream: int, progress: Progress) -> None:
        output, words, held = sieves.sift(progress.held.encode("latin-1") + data, self._mark, progress.mid_line)
        known = (*progress.words, *(word.decode("latin-1") for word in words))[-_MOST_WORDS:]
        mid_line = not output.endswith(b"\n") if output else progress.mid_line and not words
        progress = replace(progress, held=held.decode("latin-1"), mid_line=mid_line, words=known)
        self._journal.write(output, progress, stream)
        self._tend()
        for word in words:
            self._pass_on(word)

    def _pass_on(self, line: bytes) -> None:
        if word := read_word(line):
            self._heard(word)

    @property
    def _is_behind(self) -> bool:
        copied = self.progress.copied
        return self._journal.stalled or bool(self._copier and (copied is None or copied < self.size))

    def _tend(self) -> None:
        self.grown()
        if self._is_behind and (not self._upkeep or self._upkeep.done()):
            self._upkeep = in_background(self._keep_up())

    async def _keep_up(self) -> None:
        while self._is_behind:
            if self._journal.stalled:
                await asyncio.sleep(RETRY_DISK)
                self._journal.flush()
                self.grown()
            elif self._copier:
                # A few at a time, or a file system that hangs would take all of the server's threads.
                async with _copy_turns.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(2)):
                    size = self.size
                    copied, complaints = await asyncio.to_thread(self._copier.copy, self.progress.copied, size)
                self.note(copied=copied)
                if complaints:
                    self.say(complaints)
                with suppress(TimeoutError):
                    async with asyncio.timeout(COPY_EVERY if copied == size else 0):
                        await self._hurry.wait()
