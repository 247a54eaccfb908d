"""The start of a launch: its objects are made, and its commands begin together or not at all."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from corral.backends.kubernetes.link.connection import Json, Rejected
from corral.backends.kubernetes.pods.blueprints import Blueprint
from corral.backends.kubernetes.tasks.ground import Ground
from corral.backends.kubernetes.tasks.notices import Notice
from corral.backends.kubernetes.tasks.sightings import Seen
from corral.backends.protocol import GangLaunch
from corral.model.errors import Refusal
from corral.model.job import TaskKey

LONGEST_PAUSE = 30.0  # between two tries at a full quota, or a webhook that is down

T = TypeVar("T")
First = Callable[[GangLaunch], Awaitable[None]]


class Muster:
    def __init__(self, ground: Ground, gang: GangLaunch, blueprints: Mapping[TaskKey, Blueprint], first: First) -> None:
        """`first` is awaited before any object is made."""
        self._ground, self.gang, self.blueprints = ground, gang, blueprints
        self._seen = {key: ground.sightings.tasks[ground.names.of_task(key)] for key in blueprints}
        self._absent, self._left = set(blueprints), set(blueprints)
        self._made: list[Json] = []
        self._furnished = asyncio.create_task(self._furnish(first))
        self._furnished.add_done_callback(lambda done: done.cancelled() or done.exception())
        self.since: float | None = None  # when one of them first held room for the others

    async def make(self, key: TaskKey) -> None:
        """A `Refusal` completes the sentence "It could not start"."""
        estate, blueprint = self._ground.estate, self.blueprints[key]
        await asyncio.shield(self._furnished)
        made, _ = await self._persist(lambda: estate.make(blueprint.workload), [self._seen[key]])
        if self._ground.settings.is_tenant:
            self._made.append(made)
            await estate.tie(blueprint.secrets, [made])
            if blueprint.service and self.is_gang and len(self._made) == len(self.blueprints):
                await estate.tie([blueprint.service], self._made)

    @property
    def is_gang(self) -> bool:
        return len(self.blueprints) > 1 and self.gang.together

    def holds_room(self) -> None:
        if self.since is None:
            self.since = time.time()
            self._wake_all()

    def is_released(self, key: TaskKey) -> bool:
        return not self._absent if self.is_gang else key not in self._absent

    def arrive(self, key: TaskKey) -> None:
        """The task is ready for its command."""
        if key in self._absent:
            self._absent.remove(key)
            if not self._absent:
                self._wake_all()

    def leave(self, key: TaskKey) -> None:
        """Its exit is committed, so its peers have been told if they are not to go on."""
        self.arrive(key)
        self._left.discard(key)
        if not self._left:
            self.cancel()

    def cancel(self) -> None:
        self._furnished.cancel()

    async def _furnish(self, first: First) -> None:
        await first(self.gang)
        # The Secrets of a launch hold keys that were made for it, so they are renewed all or none.
        renew = not any(seen.pod or seen.job for seen in self._seen.values())
        blueprints = list(self.blueprints.values())
        await self._persist(lambda: self._ground.estate.furnish(blueprints, renew), list(self._seen.values()))

    async def _persist(self, make: Callable[[], Awaitable[T]], waiting: list[Seen]) -> T:
        pause = 0.5
        while True:
            try:
                made = await make()
            except Rejected as rejected:
                notice = Notice("FailedCreate", str(rejected))
                if notice.refusal or rejected.status not in (403, 409, 500):
                    raise Refusal(notice.refusal or f"Kubernetes refused it: {rejected}") from None
                for seen in waiting:
                    seen.notice = notice
                    seen.changed.set()
                await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE))
            else:
                for seen in waiting:
                    seen.notice = seen.notice if seen.notice and seen.notice.at else None
                return made

    def _wake_all(self) -> None:
        for seen in self._seen.values() if self.is_gang else ():
            seen.changed.set()
