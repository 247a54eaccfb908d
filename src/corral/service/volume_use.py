"""The use cases for volumes. Those for their files are in `volume_files`."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from corral.config.sharing import Limits, parse_absolute
from corral.model.errors import Conflict, NotFound, Refusal, quoted
from corral.model.objects import Stored
from corral.model.people import parse_member
from corral.model.pods import Backing
from corral.model.quantities import parse_size
from corral.model.spec import Role
from corral.model.volumes import ClusterClaim, Volume, is_object_name, parse_volume_name
from corral.service.callers import Caller
from corral.service.control import Control
from corral.service.objects import Objects
from corral.service.registers import Registrar
from corral.service.roster import Roster
from corral.service.volume_files import VolumeFiles
from corral.service.volumes import Volumes
from corral.storage.descent import explained
from corral.storage.walking import beneath


@dataclass(frozen=True, slots=True)
class VolumeService:
    volumes: Volumes
    roster: Roster
    registrar: Registrar
    limits: Limits
    control: Control
    private: tuple[str, ...]  # the server's own files and folders, which no volume may hold or lie in

    async def create(
        self,
        caller: Caller,
        name: str,
        readers: Sequence[str] = (),
        writers: Sequence[str] = (),
        path: str | None = None,
        size: str | None = None,
        claim: str | None = None,
    ) -> Volume:
        """`claim` names one that the cluster has already."""
        caller.must_be_admin("create volumes")
        parse_volume_name(name, new=True)
        kept_in, cluster = self._claim_for(name, path, size, claim), self.volumes.cluster
        folder = None if path is None else await asyncio.to_thread(self._existing_folder, path)
        async with self.registrar.turn:
            if twin := next((one for one in self.volumes.register if one.lower() == name.lower()), None):
                raise Conflict(f"The volume {twin} exists already. Change it with: corral volume set {twin}")
            volume = self._with_members(
                Volume(name, path=folder, kept_in=kept_in), _members(readers), _members(writers)
            )
            if cluster and kept_in:
                await cluster.keeper.provide(kept_in, dry_run=True)
            where = f" at {folder}" if folder else f" in the claim {claim}" * bool(claim)
            await self._commit(caller, f"created the volume {name}{where}", volume)
            if cluster and kept_in:
                with suppress(Refusal):  # whoever needs it first tries again, and hears why it fails
                    await cluster.keeper.provide(kept_in)
        await asyncio.to_thread(self._prepare, volume)
        return volume

    def _claim_for(self, name: str, path: str | None, size: str | None, claim: str | None) -> ClusterClaim | None:
        if (cluster := self.volumes.cluster) is None:
            if size is not None or claim is not None:
                raise Refusal("--size and --claim are for Kubernetes. Here a volume is a folder, so leave them out.")
            return None
        if path is not None:
            raise Refusal(
                "Pods cannot reach a folder of the server's machine. Leave --path out and bring the files with "
                "corral volume put, or name a PersistentVolumeClaim that holds them with --claim."
            )
        if claim is None:
            if (amount := None if size is None else parse_size(size)) == 0:
                raise Refusal("A volume needs a size above 0, like --size 100Gi.")
            return ClusterClaim(cluster.keeper.name_for(name), size=amount)
        if size is not None:
            raise Refusal("A claim that exists keeps its size. Give either --size or --claim.")
        if not is_object_name(claim):
            raise Refusal(f"{quoted(claim)} cannot name a claim. See those that are there: kubectl get pvc")
        return ClusterClaim(claim, borrowed=True)

    async def change(
        self,
        caller: Caller,
        name: str,
        readers: Sequence[str] | None = None,
        writers: Sequence[str] | None = None,
        add_readers: Sequence[str] = (),
        add_writers: Sequence[str] = (),
        remove: Sequence[str] = (),
    ) -> Volume:
        """`readers` and `writers` replace those before. A writer who is named only as a reader becomes one."""
        caller.must_be_admin("change volumes")
        async with self.registrar.turn:
            before = self._team_volume(caller, name, "has no members")
            leaving, demoted = _members(remove), _members((*(readers or ()), *add_readers))
            if strangers := leaving.difference(before.readers, before.writers):
                raise NotFound(f"{min(strangers)} is no member of volume {name}. See who is: corral volume ls")
            writing = (set(before.writers) - demoted if writers is None else _members(writers)) | _members(add_writers)
            reading = set(before.readers if readers is None else ()) | demoted
            volume = self._with_members(before, reading - leaving, writing - leaving)
            await self._commit(caller, f"changed the volume {name}", volume)
        await asyncio.to_thread(self._prepare, volume)
        return volume

    def files(self, caller: Caller, name: str) -> VolumeFiles:
        return VolumeFiles(self.volumes, self.roster, self.limits, caller, name)

    async def delete(self, caller: Caller, name: str, with_files: bool = False) -> Volume:
        """A folder or a claim that was there before it stays as it is."""
        if self.volumes.cluster and not with_files:  # a porter may be slow to start, and the turn is everybody's
            await self._check_empty(await self._deletable(caller, name))
        async with self.registrar.turn:
            volume = await self._deletable(caller, name)
            if not with_files:
                await self._check_empty(volume)
            await self._discard(caller, volume)
        return volume

    async def _deletable(self, caller: Caller, name: str) -> Volume:
        if (claimed := self.volumes.register.get(name)) is None or claimed.maker != caller.name:
            caller.must_be_admin("delete volumes")
        volume = self._team_volume(caller, name, "cannot be deleted")
        if jobs := await self.control.call(lambda _: self.jobs_with(name)):
            raise Conflict(f"Job {min(jobs)} has the volume {name} and has not ended. Stop it, or wait for it.")
        return volume

    async def _check_empty(self, volume: Volume) -> None:
        """Of the files that would go with it."""
        if volume.path:
            return
        if (cluster := self.volumes.cluster) is None:
            holds_files = await asyncio.to_thread(self._holds_files, volume)
        elif not (holds_files := bool(await asyncio.to_thread(self.volumes.left_behind, volume))):
            try:
                holds_files = await cluster.holds_files(volume)
            except Refusal as refusal:
                raise Conflict(f"The volume {volume.name} may hold files. {refusal} Or add --force.") from None
        if holds_files:
            raise Conflict(f"The volume {volume.name} holds files. To delete them with it, add --force.")

    async def give_up(self, caller: Caller, claim: Stored, with_files: bool, objects: Objects) -> bool:
        """The volume of a deleted claim goes too, unless it holds files or is in use again. It says whether it went."""
        volume = self.volumes.register.get(claim.volume or "")
        if volume and self.volumes.cluster and not with_files and not await self._is_empty(volume):
            return False
        async with self.registrar.turn:
            if (volume := self.volumes.register.get(claim.volume or "")) is None:
                return True
            if await asyncio.to_thread(objects.volume_of, claim.queue, claim.name) or self.jobs_with(volume.name):
                return False
            if not with_files and not await self._is_empty(volume):
                return False
            await self._discard(caller, volume)
        return True

    async def _is_empty(self, volume: Volume) -> bool:
        try:
            await self._check_empty(volume)
        except Conflict:
            return False
        return True

    async def _discard(self, caller: Caller, volume: Volume) -> None:
        if (cluster := self.volumes.cluster) and not volume.path:  # first, or a failure would leave it to nobody
            await cluster.keeper.remove(cluster.claim_of(volume))
        change = self.volumes.register.change(volume.name, None)
        await self.registrar.commit(caller, f"deleted the volume {volume.name}", change)
        if not volume.path:
            with explained(volume.name):
                await asyncio.to_thread(self.volumes.upkeep.discard, volume)

    def _team_volume(self, caller: Caller, name: str, otherwise: str) -> Volume:
        if (volume := self.volumes.grant(caller, name)[0]).owner:
            raise Conflict(f"A personal volume {otherwise}.")
        return volume

    def _with_members(self, volume: Volume, reading: set[str], writing: set[str]) -> Volume:
        reading = reading - writing
        self.roster.check_members(tuple(sorted((reading | writing).difference(volume.readers, volume.writers))))
        return replace(volume, readers=tuple(sorted(reading)), writers=tuple(sorted(writing)))

    async def _commit(self, caller: Caller, deed: str, volume: Volume) -> None:
        read, write = (", ".join(members) or "none" for members in (volume.readers, volume.writers))
        change = self.volumes.register.change(volume.name, volume)
        await self.registrar.commit(caller, f"{deed}: readers {read}; writers {write}", change)

    def _prepare(self, volume: Volume) -> None:
        if self.volumes.cluster:
            return
        with explained(volume.name):
            self.volumes.upkeep.made(volume)
            self.volumes.upkeep.align(volume)

    def _existing_folder(self, path: str) -> str:
        """Without links, so that whoever can change one later cannot move the volume."""
        folder = os.path.realpath(parse_absolute(path))
        if not os.path.isdir(folder):
            raise Refusal(f"The server's machine has no folder {quoted(path)}. Make it first, or leave --path out.")
        if any(os.path.commonpath([folder, own]) in (folder, own) for own in map(os.path.realpath, self.private)):
            raise Refusal(f"{quoted(path)} holds Corral's own files, or lies among them. Name another folder.")
        if ":" in folder or not folder.isprintable():
            raise Refusal(f"{quoted(folder)} cannot be mounted in a container. Name a folder with a plainer path.")
        return folder

    def _holds_files(self, volume: Volume) -> bool:
        with self.volumes.top(volume) as top, explained(volume.name):
            return any(beneath(top, most=1, deep=False))

    def jobs_with(self, name: str, ending: bool = True) -> list[int]:
        """On the loop. Without `ending`, those that have been told to stop are left out."""
        claim = volume.claim if (volume := self.volumes.register.get(name)) else None

        def has_it(role: Role, queue: str) -> bool:
            shelves = role.pod.shelves if role.pod else ()
            claimed = any(one.backing is Backing.CLAIM and (queue, one.source) == claim for one in shelves)
            return claimed or any(mount.name == name for mount in role.volumes)

        return [
            job.id.number
            for job in self.control.ledger.jobs.values()
            if (ending or not job.stop_requested) and any(has_it(role, job.queue) for role in job.spec.roles)
        ]


def _members(names: Sequence[str]) -> set[str]:
    return set(map(parse_member, names))
