"""The members of queues and volumes, seen and set from the side of one user or group."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from corral.model.errors import NotFound, Refusal, did_you_mean, quoted
from corral.model.people import GROUP, includes
from corral.service.callers import Caller
from corral.service.cluster import ClusterService
from corral.service.volume_use import VolumeService


@dataclass(frozen=True, slots=True)
class Entitlements:
    """A member is written `ada` or `group:vision`."""

    cluster: ClusterService
    volumes: VolumeService
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def queues_of(self, group: str) -> list[str]:
        queues = self.cluster.site.queues.values()
        return [queue.name for queue in queues if queue.members is None or GROUP + group in queue.members]

    def volumes_of(self, group: str) -> list[str]:
        return [one.name for one in self.volumes.volumes.register.all() if GROUP + group in one.readers + one.writers]

    def check_queues(self, names: Collection[str], groups: Collection[str] = ()) -> None:
        """That one in these groups can be given these queues, and no others that have members."""
        site = self.cluster.site
        wanted = {site.queue(site.queue_named(name)).name for name in names}
        for queue in site.queues.values():
            by = [group for group in groups if includes(queue.members or (), "", [group])]
            if by and queue.name not in wanted:
                raise Refusal(f"The group {by[0]} gives them queue {queue.name}. Take them out of that group first.")

    def check_volumes(self, names: Collection[str]) -> None:
        known = self.volumes.volumes.register
        for name in names:
            if name not in known:
                raise NotFound(f"There is no team volume {quoted(name)}.{did_you_mean(name, known)}")

    async def set_queues(
        self, caller: Caller, member: str, names: Collection[str], groups: Collection[str] = ()
    ) -> list[str]:
        """What a user has by one of their `groups` is not given again. It returns what the caller should know."""
        caller.must_be_admin("change who may use a queue")
        site = self.cluster.site
        async with self._turn:
            wanted = {site.queue_named(name) for name in names}
            for queue in list(site.queues.values()):
                if (members := queue.members) is None:
                    continue
                if queue.name not in wanted:
                    members = tuple(one for one in members if one != member)
                elif not includes(members, member, groups):
                    members = (*members, member)
                if members != queue.members:
                    await self.cluster.set_queue(caller, queue.name, {"members": list(members)}, create=False)
        unlisted = [one.name for one in site.queues.values() if one.members is None and one.name not in wanted]
        return [f"These queues stay open to everybody, as they list no members: {', '.join(unlisted)}."] * bool(
            unlisted
        )

    async def withdraw(self, caller: Caller, member: str) -> None:
        """From everything, so that whoever gets the name next does not inherit it."""
        await self.set_queues(caller, member, ())
        await self.set_volumes(caller, member, ())

    async def set_volumes(self, caller: Caller, member: str, names: Collection[str]) -> None:
        """A newcomer may write, and one who was a reader stays one."""
        caller.must_be_admin("change who may use a volume")
        async with self._turn:
            for volume in self.volumes.volumes.register.all():
                if (wanted := volume.name in names) != (member in volume.readers + volume.writers):
                    readers = [one for one in volume.readers if one != member]
                    writers = [one for one in volume.writers if one != member] + [member] * wanted
                    await self.volumes.change(caller, volume.name, readers, writers)
