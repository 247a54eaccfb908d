"""Looks after a task whose pod lives: its start, its log, its orders, its time limit and its debug hold."""

import asyncio
import math
import signal
import time
from dataclasses import asdict, replace
from typing import cast

from corral.backends.kubernetes import wrapper
from corral.backends.kubernetes.inside import delivery
from corral.backends.kubernetes.inside.consoles import Line
from corral.backends.kubernetes.link.connection import PODS
from corral.backends.kubernetes.names import ORDERS
from corral.backends.kubernetes.output.transcripts import Transcript
from corral.backends.kubernetes.tasks import verdicts
from corral.backends.kubernetes.tasks.ground import Ground
from corral.backends.kubernetes.tasks.musters import Muster
from corral.backends.kubernetes.tasks.notes import POSITION, Note
from corral.backends.kubernetes.tasks.sightings import Seen
from corral.backends.kubernetes.tasks.signals import Signals
from corral.backends.kubernetes.tasks.verdicts import Sight
from corral.backends.local.runtime import messages
from corral.backends.local.runtime.keeping import Keeping
from corral.model.errors import Conflict, Refusal
from corral.model.events import Order, TaskKept, TaskStarted
from corral.model.job import Cause, Exit, TaskKey

TRIES = 5  # to get the code in, and the terminal
SKEW = 5.0  # between the clocks of the server and of a node


class Steward:
    def __init__(self, ground: Ground, key: TaskKey, note: Note, muster: Muster | None, seen: Seen) -> None:
        self._ground, self._key, self._note, self._muster, self._seen = ground, key, note, muster, seen
        self._name = name = ground.names.of_task(key)
        position, mark = ground.notes.path(name, POSITION), ground.names.mark(key)
        self._transcript = Transcript(ground.connection, ground.log_path(key), position, mark, note.outlet, self._heard)
        self.line = Line(ground.connection, self._transcript, note.window is not None) if note.interactive else None
        keep = cast(messages.Keep, asdict(note.keep) | {"job": key.job.in_shell}) if note.keep else None
        self._keeping = Keeping(keep)
        self._limit = muster.gang.time_limit if muster else None
        self._readying: asyncio.Task[None] | None = None
        self._kept: wrapper.Kept | None = None
        self._kept_until: float | None = None  # as ordered
        self._said: str | None = None  # the orders that the pod has
        self._signals = Signals(ground.connection, note, self._save, self.say)
        self._stopped = self._reported = self._kept_reported = False

    @property
    def pod(self) -> tuple[str, str]:
        """Its name, and that of the task's container. Raises `Conflict` if that does not run."""
        if self._seen.pod is None or not self._note.containers or PODS in self._seen.gone or self._note.ending:
            if fault := self._ground.connection.fault:
                raise Conflict(f"The cluster does not answer: {fault}.")
            raise Conflict(f"Task {self._key.label} of job {self._key.job} has just ended.")
        return self._pod_name, self._note.containers[-1]

    @property
    def is_held(self) -> bool:
        return self._kept is not None or self._keeping.held

    @property
    def due(self) -> float:
        return min(self._time_up_at, self._signals.due)

    @property
    def _time_up_at(self) -> float:
        note = self._note
        if self.is_held:
            return self._keeping.until
        if note.started_at is None or note.paused_at or not self._limit:
            return math.inf
        return note.started_at + note.paused_for + self._limit

    def ending(self, now: float) -> Exit | None:
        if self._stopped or now >= self._time_up_at:
            return Exit(now, Cause.STOPPED if self._stopped or self.is_held else Cause.TIME_LIMIT)
        return None

    def tell(self, order: Order, value: float | None) -> None:
        match order:
            case Order.STOP:
                self._stopped = True
            case Order.PAUSE | Order.RESUME:
                self._signals.paused = order is Order.PAUSE
            case Order.KEEP if value:
                self._signals.paused, self._kept_until = False, value
                self._keeping.hold(value)
            case Order.LIMIT:
                self._limit = value
            case Order.SIGNAL if value:
                self._signals.waiting.append(signal.Signals(int(value)))
            case Order.WARN if value:
                self.say(f"This job reaches its time limit at {_clock(value)}. Save your work.")
        self._seen.changed.set()

    def say(self, text: str) -> None:
        self._transcript.say(f"corral: {text}\n")

    def launched(self) -> None:
        """A pod that waits to be let go has run nothing, so the next server may launch it again."""
        if not self._waits:
            self._save()

    async def tend(self, sight: Sight) -> None:
        """A `Refusal` completes the sentence "It could not start"."""
        if self._muster and (sight.node or not self._ground.settings.is_tenant):
            self._muster.holds_room()
        is_ready = sight.started_at is not None and self._is_ready()
        self._read(sight.begun if is_ready else sight.begun[: len(self._note.containers) - 1])
        if not is_ready:
            return
        if self._muster:
            self._muster.arrive(self._key)
        if self._waits and not self._note.go_at:
            if not (self._muster and self._muster.is_released(self._key)):
                return
            self._note.go_at = time.time()
            self._save()
        await self._give_orders()
        await self._report_start(sight)
        self._report_keeping()
        assert self._seen.pod
        if await self._signals.send(self._pod_name) and (end := verdicts.last_moment(self._seen.pod)):
            self.say(f"Suspended. Kubernetes ends its pod at {_clock(end)}, whether it is resumed or not.")

    async def before_the_end(self, sight: Sight) -> None:
        """A pod takes its log with it."""
        self._save()
        self._read(sight.begun)
        await self._signals.thaw(self._pod_name)
        if sight.begun:
            await self._transcript.attached()

    async def conclude(self, sight: Sight, exit: Exit) -> Exit:
        """Once the log is whole."""
        if sight.started_at and not self._reported and (not self._waits or self._note.go_at):
            at = self._note.started_at or self._note.go_at or sight.started_at
            self._ground.report(TaskStarted(min(at, exit.at), self._key, self._host(sight)))
        self._read(sight.begun)
        if sight.begun:
            await self._transcript.finish(PODS in self._seen.gone or sight.exit is None)
        self._report_keeping()
        if self._kept and self._keeping.held:
            cut_short = exit.detail if exit.at < self._keeping.until - SKEW else ""
            self.say(f"The debug hold has ended{f': {cut_short}' * bool(cut_short)}.")
        elif exit.cause in (Cause.NOT_STARTED, Cause.IMAGE_PULL, Cause.STALLED):
            self.say("The image cannot be pulled: " * (exit.cause is Cause.IMAGE_PULL) + exit.detail)
        self.close()
        on_time = self.is_held and abs(exit.at - self._keeping.until) < SKEW
        return replace(exit, at=max(exit.at, self._keeping.until)) if on_time else exit

    def close(self) -> None:
        if self._readying:
            self._readying.cancel()
        if self.line:
            self.line.close()
        self._transcript.close()

    def remove(self) -> None:
        self._transcript.remove()
        self._ground.notes.remove(self._name)

    @property
    def _waits(self) -> bool:
        return self._muster.blueprints[self._key].waits if self._muster else self._note.go_at is not None

    @property
    def _pod_name(self) -> str:
        assert self._seen.pod
        return str(self._seen.pod["metadata"]["name"])

    def _save(self) -> None:
        self._ground.notes.write(self._name, self._note)

    def _read(self, containers: tuple[str, ...]) -> None:
        for name in containers:
            self._transcript.follow(self._pod_name, name, name != self._note.containers[-1])

    def _heard(self, word: wrapper.Word) -> None:
        if isinstance(word, wrapper.Kept) and self._note.keep and not self._kept:
            self._kept = replace(word, at=min(word.at, time.time()))
            self._keeping.stays(word.code, self._kept.at)
            self._seen.changed.set()

    def _is_ready(self) -> bool:
        if not (self.line or (self._muster and self._muster.blueprints[self._key].workspace)):
            return True
        if self._readying is None:  # beside the run, which must still hear a stop
            self._readying = asyncio.create_task(self._get_ready(*self.pod))
            self._readying.add_done_callback(lambda _: self._seen.changed.set())
        return self._readying.done() and self._readying.result() is None

    async def _get_ready(self, pod: str, container: str) -> None:
        muster, tries = self._muster, 0
        while True:
            try:
                if muster and (folder := muster.blueprints[self._key].workspace):
                    await delivery.deliver(
                        self._ground.connection, pod, container, folder, muster.gang, self._transcript.say
                    )
                return await self.line.open(pod, container, self._note.window) if self.line else None
            except Conflict as fault:
                if (tries := tries + (not self._ground.connection.fault)) >= TRIES:
                    if muster is None:  # its command runs, and its log can still be read
                        return self.say(f"Its input is out of reach. {fault}")
                    raise Refusal(f"its pod could not be entered. {fault}".rstrip(".")) from None
                await asyncio.sleep(1 + tries)

    async def _give_orders(self) -> None:
        if not self._note.wrapped or self._seen.pod is None:
            return
        orders = wrapper.orders(True, self._kept_until)
        if orders != (self._said or self._seen.pod["metadata"].get("annotations", {}).get(ORDERS)):
            change = {"metadata": {"annotations": {ORDERS: orders}}}
            rejected = await self._ground.estate.patch(PODS, self._pod_name, change)
            if rejected and rejected.status != 404 and not self._note.started_at:
                raise Refusal(f"Kubernetes would not pass the order to start on to its pod: {rejected}")
        self._said = orders

    async def _report_start(self, sight: Sight) -> None:
        note, pod = self._note, self._seen.pod
        if self._reported or pod is None:
            return
        self._reported, note.started_at = True, note.started_at or note.go_at or sight.started_at or time.time()
        self._ground.report(TaskStarted(note.started_at, self._key, self._host(sight)))
        began, seconds = verdicts.moment(pod["status"].get("startTime")), pod["spec"].get("activeDeadlineSeconds", 0)
        unused = int(note.spare - (time.time() - began) - SKEW) if began and seconds else 0
        note.spare = 0
        self._save()
        if unused > 0 and self._ground.settings.is_tenant:  # its server may be asleep at the time limit
            await self._ground.estate.patch(PODS, self._pod_name, {"spec": {"activeDeadlineSeconds": seconds - unused}})

    def _host(self, sight: Sight) -> str | None:
        return sight.node if self._ground.settings.is_tenant else None

    def _report_keeping(self) -> None:
        if self._kept is None:
            return
        if self._keeping.held and self._note.announced != (until := int(self._keeping.until)) and not self._note.ending:
            self._transcript.say(self._keeping.banner(self._kept.code).decode())
            self._note.announced = until
            self._save()
        if not self._kept_reported:
            self._kept_reported = True
            self._ground.report(TaskKept(self._key, Exit(self._kept.at, Cause.EXITED, self._kept.code)))


def _clock(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(at))
