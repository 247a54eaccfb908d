"""Volumes where they are a cluster's claims, and what else an admin's pod may take from the namespace."""

import shlex
from collections.abc import Callable, Collection
from typing import Concatenate, ParamSpec, TypeVar, cast

from corral.backends.protocol import ClaimKeeper
from corral.model.errors import Conflict, Forbidden, Refusal
from corral.model.pods import Bundle, Claim, Identity
from corral.model.volumes import ClusterClaim, Volume
from corral.service.callers import Caller
from corral.service.porter_lines import Lines
from corral.storage.errands import Errands
from corral.storage.porter import Sender

P = ParamSpec("P")
T = TypeVar("T")


class ClusterVolumes:
    def __init__(self, keeper: ClaimKeeper) -> None:
        self.keeper, self._lines = keeper, Lines(keeper)

    def claim_of(self, volume: Volume) -> ClusterClaim:
        if volume.path:
            raise Conflict(out_of_reach(volume))
        return volume.kept_in or ClusterClaim(self.keeper.name_for(volume.full_name))

    async def do(
        self, volume: Volume, user: str, errand: Callable[Concatenate[Errands, P], T], *args: P.args, **_: P.kwargs
    ) -> T:
        claim = self.claim_of(volume)
        return cast(T, await self._lines.do(claim, Sender(volume.name, user, claim.borrowed), errand, *args))

    async def holds_files(self, volume: Volume) -> bool:
        """Raises a `Refusal` if that cannot be told."""
        state = await self.keeper.look(self.claim_of(volume).name)
        if state is None or state.phase in ("Pending", "Terminating") or not state.ours:
            return False
        return await self.do(volume, "", Errands.holds_files)

    def for_manifest(
        self, caller: Caller, volume: Volume, wanted: Claim, taken: Collection[str]
    ) -> tuple[ClusterClaim, str]:
        """The claim that the volume of a manifest's claim is to have, and any warning. It blocks, and makes nothing."""
        name, warning = wanted.identity.name or "", ""
        claim = self.claim_of(volume)
        if volume.kept_in is None and not self.keeper.wait_for(self.keeper.look(claim.name)):
            claim, warning = self._choose(caller, name, claim, taken)
        if not claim.borrowed:
            claim = ClusterClaim(claim.name, False, wanted.size, wanted.storage_class, wanted.access_modes)
        else:
            warning = "exists in the cluster already, and is used as it is. Corral never changes or deletes it."
        self.keeper.wait_for(self.keeper.amend(claim, dry_run=True))
        return claim, warning

    def _choose(
        self, caller: Caller, name: str, derived: ClusterClaim, taken: Collection[str]
    ) -> tuple[ClusterClaim, str]:
        there = self.keeper.wait_for(self.keeper.look(name))
        if there and not there.ours and caller.admin:
            return ClusterClaim(name, borrowed=True), ""
        if not self.keeper.keeps_names:
            return derived, ""
        if there and not there.ours:
            raise Forbidden("the cluster's namespace has a claim of this name. Ask an admin to apply it, or rename it.")
        if (there and there.phase != "Terminating") or name in taken or name.startswith("corral-"):
            return derived, f"is called {derived.name} in the cluster, where its own name is taken."
        return ClusterClaim(name), ""

    def outline(self, kind: str, name: str) -> Bundle | None:
        """A Secret or a ConfigMap of the cluster's namespace, in no queue and with empty values. It blocks."""
        keys = self.keeper.wait_for(self.keeper.keys(kind, name))
        return None if keys is None else Bundle(Identity(kind, name), dict.fromkeys(keys, ""))

    def has_outside_claim(self, name: str) -> bool:
        """It blocks."""
        there = self.keeper.wait_for(self.keeper.look(name))
        if there and there.ours:
            raise Refusal(f"The claim {name} holds one of Corral's volumes. Use it with --volume, or in its own queue.")
        return there is not None and there.phase != "Terminating"


def out_of_reach(volume: Volume) -> str:
    name = volume.name
    return (
        f"The volume {name} is the folder {volume.path} of the server's machine, which pods cannot reach. An admin can "
        "delete the volume, which leaves the files, create it again, and run on that machine: "
        f"corral volume put {shlex.quote(f'{volume.path}/.')} {name}:"
    )
