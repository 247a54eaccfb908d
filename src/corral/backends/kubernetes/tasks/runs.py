"""One task's way: its pod is made, runs and ends. Each step follows from what is seen, so it can be repeated."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import replace

from corral.backends.kubernetes.link.connection import JOBS, PODS
from corral.backends.kubernetes.tasks import verdicts
from corral.backends.kubernetes.tasks.ground import Ground
from corral.backends.kubernetes.tasks.musters import Muster
from corral.backends.kubernetes.tasks.notes import Note
from corral.backends.kubernetes.tasks.patience import Patience
from corral.backends.kubernetes.tasks.stewards import Steward
from corral.backends.kubernetes.tasks.verdicts import Sight
from corral.backends.protocol import Hindrance
from corral.model.errors import Refusal
from corral.model.events import TaskEnded
from corral.model.job import NODE_LOST, Cause, Exit, TaskKey

log = logging.getLogger(__name__)

LONGEST_WAIT = 30.0  # the machine may sleep, and the loop's own clock stands still meanwhile
MARGIN = 10.0  # beyond the grace, for a kubelet to tell of the end
BRIEF_GRACE = 2  # where there is no checkpoint to wait for


class Run:
    def __init__(self, ground: Ground, key: TaskKey, note: Note, muster: Muster | None = None) -> None:
        """Without a `muster`, an earlier server has launched it."""
        self._ground, self._key, self._note, self._muster = ground, key, note, muster
        self._name = ground.names.of_task(key)
        self._seen = ground.sightings.tasks[self._name]
        self.steward = Steward(ground, key, note, muster, self._seen)
        self._patience = Patience(ground, muster)
        self._sight = Sight()
        self._made_at = math.inf if muster else 0.0  # by `time.monotonic`
        self._making = asyncio.create_task(muster.make(key)) if muster else None
        if self._making:
            self._making.add_done_callback(lambda _: self._seen.changed.set())
        self._deleted_at: float | None = None
        self.course = asyncio.create_task(self._follow())

    @property
    def hindrance(self) -> Hindrance | None:
        if self._note.started_at or self.course.done():
            return None
        sight, notice, muster = self._sight, self._seen.notice, self._muster
        if fault := self._ground.connection.fault:
            return Hindrance("cluster", "the cluster does not answer", f"The cluster does not answer: {fault}.")
        if sight.started_at and muster and muster.is_gang and not muster.is_released(self._key):
            return Hindrance("gang", "waits for its peers", "Its pod is up, and waits for those of its peers.")
        outdated = sight.started_at or (sight.node and notice and notice.reason == "FailedScheduling")
        return sight.hindrance or (notice.hindrance if notice and not outdated else None)

    @property
    def is_over(self) -> bool:
        """Its exit only waits for its log."""
        return self._seen.pod is not None and self._look(time.time()).exit is not None

    def close(self) -> None:
        for task in filter(None, (self.course, self._making)):
            task.cancel()
        self.steward.close()

    def remove(self) -> None:
        self.close()
        self.steward.remove()
        if self._muster:
            self._muster.leave(self._key)

    async def _follow(self) -> None:
        try:
            while (exit := await self._step(time.time())) is None:
                due = self._forced_at() if self._note.ending else min(self._patience.due, self.steward.due)
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(LONGEST_WAIT, max(0.01, due - time.time()))):
                        await self._seen.changed.wait()
                self._seen.changed.clear()
            exit = await self.steward.conclude(self._sight, exit)
        except Refusal as refusal:
            exit = Exit(time.time(), Cause.NOT_STARTED, detail=str(refusal))
            self.steward.say(f"{refusal}")
        except Exception as error:  # one pod's odd status must not take the server down
            log.exception("Cannot follow task %s", self._key)
            exit = Exit(time.time(), Cause.LOST, detail=f"the server failed with {type(error).__name__}")
        self._ground.report(TaskEnded(self._key, exit))

    async def _step(self, now: float) -> Exit | None:
        if self._making and self._making.done():
            making, self._making, self._made_at = self._making, None, time.monotonic()
            making.result()
            self.steward.launched()
        if self._seen.pod is None and self._seen.has_job_ended:  # one watch may be ahead of the other
            for pod in await self._ground.estate.ended_pods(self._name):
                self._seen.take(PODS, pod)
        sight = self._sight = self._look(now)
        if exit := sight.exit or self._vanished(now):
            return self._as_meant(exit)
        if refusal := self._seen.notice and not self._seen.pod and not self._making and self._seen.notice.refusal:
            raise Refusal(refusal)
        if not self._note.ending:
            ending = self.steward.ending(now) or self._patience.ending(sight, self._seen, self._note, now)
            if ending is None:
                await self.steward.tend(sight)
                return None
            if self._seen.pod and ending.cause is not Cause.STOPPED and await self._has_news():
                return await self._step(time.time())
            self._note.ending = ending
        return await self._bring_down(self._note.ending, sight)

    def _look(self, now: float) -> Sight:
        if (pod := self._seen.pod) is None:
            return Sight()
        if not self._note.containers:  # the note is lost
            names = [one["name"] for one in (*pod["spec"]["initContainers"], pod["spec"]["containers"][0])]
            self._note.containers = tuple(names)
        return verdicts.look_at(pod, self._note.containers, now, self._note.started_at is not None)

    def _vanished(self, now: float) -> Exit | None:
        seen, listed_at = self._seen, self._ground.sightings.listed_at
        if seen.pod:
            return Exit(now, Cause.LOST, detail=verdicts.disruption(seen.pod)) if PODS in seen.gone else None
        if listed_at[PODS] <= self._made_at and JOBS not in seen.gone:
            return None
        status = seen.job["status"] if seen.job else {}
        if status.get("succeeded"):
            return Exit(verdicts.moment(status.get("completionTime")) or now, Cause.EXITED, 0)
        may_come = seen.job is not None or (self._note.kind != PODS and listed_at[JOBS] <= self._made_at)
        if self._ground.settings.is_tenant and may_come and not (JOBS in seen.gone or status.get("failed")):
            return None
        return Exit(now, Cause.LOST, detail="its pod was removed while Corral was not looking")

    def _as_meant(self, exit: Exit) -> Exit:
        """A command that had ended before it was told to keeps its own cause."""
        if (ending := self._note.ending) is None or exit.cause is not Cause.LOST:
            return exit
        return replace(ending, at=max(ending.at, exit.at), code=exit.code)

    async def _has_news(self) -> bool:
        """After a sleep, a timer is quicker than the watch. The pod may have started since, or ended."""
        assert self._seen.pod
        about = self._seen.pod["metadata"]
        if pod := await self._ground.estate.find(PODS, about["name"]):
            self._seen.take(PODS, pod)
        return bool(self._seen.pod["metadata"]["resourceVersion"] != about["resourceVersion"])

    async def _bring_down(self, ending: Exit, sight: Sight) -> Exit | None:
        estate, pod = self._ground.estate, self._seen.pod
        if pod is None or not sight.node or ending.detail.startswith(NODE_LOST) or time.time() >= self._forced_at():
            code = 137 if sight.started_at and ending.cause is not Cause.LOST else None
            return replace(ending, at=max(ending.at, time.time()), code=code)  # it is removed once that is committed
        if self._deleted_at is None:
            await self.steward.before_the_end(sight)
            await estate.delete(PODS, pod["metadata"]["name"], self._grace())
            self._deleted_at = time.time()
        return None

    def _grace(self) -> int:
        most = math.inf if self._note.started_at and not self.steward.is_held else BRIEF_GRACE
        return max(1, math.ceil(min(self._note.grace, most)))

    def _forced_at(self) -> float:
        return math.inf if self._deleted_at is None else self._deleted_at + self._grace() + MARGIN
