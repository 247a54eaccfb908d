"""Pauses, resumes and signals a task. Each needs its node, so a pause or its end is tried until it arrives."""

import asyncio
import math
import signal
import time
from collections.abc import Callable

from corral.backends.kubernetes.inside import channels
from corral.backends.kubernetes.link.connection import Connection
from corral.backends.kubernetes.tasks.notes import Note
from corral.model.errors import Conflict

PATIENCE = 20.0
AGAIN = 15.0


class Signals:
    def __init__(
        self, connection: Connection, note: Note, save: Callable[[], None], say: Callable[[str], None]
    ) -> None:
        self._connection, self._note, self._save, self._say = connection, note, save, say
        self.paused = note.paused_at is not None  # as ordered
        self.waiting: list[signal.Signals] = []
        self.due = math.inf
        self._frozen: bool | None = None if self.paused else False  # None: it is not known
        self._complaint = ""

    async def send(self, pod: str) -> bool:
        """Returns whether the task has just been paused."""
        note, paused, before = self._note, self.paused, self._frozen
        if paused and note.paused_at is None:
            note.paused_at = time.time()
            self._save()
        if before != paused:
            self._frozen = paused if await self._one(pod, signal.SIGSTOP if paused else signal.SIGCONT) else None
        self.due = time.time() + AGAIN if self._frozen is None else math.inf
        if note.paused_at is not None and not paused and self._frozen is False:
            note.paused_for += time.time() - note.paused_at
            note.paused_at = None
            self._save()
        while self.waiting:
            await self._one(pod, self.waiting.pop(0))
        return self._frozen is True and before is False

    async def thaw(self, pod: str) -> None:
        """A paused process does not hear of its end."""
        if self._frozen is not False:
            await self._one(pod, signal.SIGCONT)

    async def _one(self, pod: str, number: signal.Signals) -> bool:
        try:
            async with asyncio.timeout(PATIENCE):
                await channels.send(self._connection, pod, self._note.containers[-1], number)
        except (Conflict, TimeoutError) as fault:
            complaint = f"{number.name} did not reach the task. {str(fault) or 'Its node does not answer.'}"
            if complaint != self._complaint:
                self._say(complaint)
            self._complaint = complaint
            return False
        return True
