"""Reads one container's log from the kubelet until it is whole."""

import asyncio
import random
import time
from contextlib import suppress
from dataclasses import dataclass

from corral.backends.kubernetes.link.connection import PODS, Connection, Rejected, Unreachable
from corral.backends.kubernetes.output.cursor import Cursor
from corral.backends.kubernetes.output.scribe import Scribe

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 10.0
SILENCE = 4.0  # the longest wait for a kubelet, once there is nothing left for it to wait for
TRIES = 3  # at the end. A kubelet that has answered before gets two more
_PROMPT = 1.0  # an API server that takes longer may itself be why a try has failed
_ROTATED = "corral: the node has rotated this log while the server was not reading it. Output may be missing here\n"


@dataclass(frozen=True, slots=True)
class Outcome:
    fault: str | None = None
    is_final: bool = False  # another try would hardly go better
    output: bytes = b""  # the end of what was new
    wait: float = 0.0  # what a busy API server has asked for


class Reading:
    def __init__(self, connection: Connection, scribe: Scribe, pod: str, container: str) -> None:
        self._connection, self._scribe, self.pod, self.container = connection, scribe, pod, container
        self.opened = asyncio.Event()
        self.has_ended = self._is_urgent = self._is_gone = False
        self._woken = asyncio.Event()
        self._limit: asyncio.Timeout | None = None
        self._seems_whole = False  # the last answer of the kubelet ended as it should

    def end(self, is_urgent: bool = False, is_gone: bool = False) -> None:
        """The container has ended. If it `is_urgent`, somebody waits for the log."""
        was = self.has_ended
        self.has_ended, self._is_urgent, self._is_gone = True, self._is_urgent or is_urgent, self._is_gone or is_gone
        self.wake()
        if not was:
            self._renew_limit()

    def has_come_whole(self) -> None:
        """By another way, as far as can be told."""
        self._seems_whole = True

    def wake(self) -> None:
        self._woken.set()

    async def pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds * random.uniform(0.7, 1)):
                await self._woken.wait()
        self._woken.clear()

    async def run(self) -> str | None:
        """Returns why the log may not be whole."""
        pause, failures = FIRST_PAUSE, 0.0
        while True:
            # A stream that is cut behind the API server ends like any other. Only a reading with no news is proof.
            following, began = not self.has_ended, time.monotonic()
            outcome = await self.once(following)
            if following:
                lively = outcome.output or (not outcome.fault and time.monotonic() - began > LONGEST_PAUSE)
                pause = FIRST_PAUSE if lively else self._longer(pause)
                if not self.has_ended:
                    await self.pause(pause)
            elif outcome.output:
                failures = 0
            elif not outcome.fault or (outcome.is_final and self._seems_whole):
                return None
            elif outcome.wait:
                await asyncio.sleep(outcome.wait)
            elif outcome.is_final or self._is_urgent:
                self._seems_whole = False
                failures += 1 if outcome.is_final else await self._blame(time.monotonic() - began)
                if failures >= TRIES + 2 * self.opened.is_set() or (self._is_gone and outcome.is_final):
                    return outcome.fault
                await asyncio.sleep(FIRST_PAUSE * max(1, failures))
            else:
                await self.pause(pause := self._longer(pause))

    async def once(self, following: bool) -> Outcome:
        cursor, output = Cursor(self._scribe.progress.place), b""
        query = {"container": self.container, "timestamps": "true", "follow": str(following).lower()}
        query |= {"sinceTime": since} if (since := cursor.place.since) else {}
        path = self._connection.path(PODS, self.pod) + "/log"
        try:
            async with asyncio.timeout(None) as self._limit:
                self._renew_limit()
                async with self._connection.stream(path, query) as pieces:
                    self.opened.set()
                    async for piece in pieces:
                        self._limit.reschedule(None)
                        output = output[-(2**16) :] + self._take(cursor, piece)
                        await self._scribe.room()
                        self._renew_limit()
        except Rejected as error:
            self._seems_whole &= error.status < 500
            return Outcome(str(error), error.status < 500, output)
        except (Unreachable, TimeoutError) as error:
            self._seems_whole = False
            return Outcome(str(error) or "the node does not answer", False, output, getattr(error, "wait", 0.0))
        finally:
            self._limit = None
        if cursor.is_cut:
            self._seems_whole &= bool(cursor.complaint) and not output
            return Outcome(cursor.complaint or "it was cut short", bool(cursor.complaint), output)
        self._seems_whole = True
        return Outcome(output=output)

    def _longer(self, pause: float) -> float:
        """Thousands of pods may be on nodes that never answer."""
        return min(2 * pause, LONGEST_PAUSE) if self.opened.is_set() else min(4 * pause, 6 * LONGEST_PAUSE)

    def _take(self, cursor: Cursor, piece: bytes) -> bytes:
        gap, fresh = cursor.feed(piece)
        if gap:
            self._scribe.say_gap(_ROTATED, place=gap)
        if fresh:
            self._scribe.take_logged(fresh, cursor.place)
        return fresh

    def _renew_limit(self) -> None:
        if self._limit and self.has_ended and not self._limit.expired():
            self._limit.reschedule(asyncio.get_running_loop().time() + SILENCE)

    async def _blame(self, took: float) -> float:
        """How many tries a failure counts as. It waits while the API server is away, and then it counts as none."""
        was_away, began = self._connection.fault, time.monotonic()
        if not was_away and took < _PROMPT:
            return 1
        with suppress(Rejected):
            await self._connection.call("GET", self._connection.path(PODS, self.pod))
        if time.monotonic() - began > _PROMPT:
            return 0
        return TRIES if took >= SILENCE else 0.25 if was_away else 1
