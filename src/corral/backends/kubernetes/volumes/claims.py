"""The PersistentVolumeClaims that hold the volumes."""

import asyncio
import hashlib
import re
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from corral.backends.kubernetes.link.connection import CLAIMS, SECRETS, Connection, Json, Rejected, Unreachable
from corral.backends.kubernetes.link.mirror import Mirror
from corral.backends.kubernetes.names import INSTALLATION, Names
from corral.backends.kubernetes.volumes.porters import PATIENCE, Porters, events_of
from corral.backends.protocol import GangLaunch
from corral.config.kubernetes import KubernetesSection
from corral.model.access import Channel
from corral.model.errors import Conflict, Forbidden, Refusal
from corral.model.volumes import ClaimState, ClusterClaim, is_object_name

T = TypeVar("T")

_KINDS = {"Secret": SECRETS, "ConfigMap": "configmaps"}


class _Unusable(Conflict):
    """`fault` completes the sentence "It could not start"."""

    def __init__(self, fault: str, advice: str) -> None:
        super().__init__(f"{fault[0].upper()}{fault[1:]}. {advice}")
        self.fault = fault


class Claims:
    def __init__(self, connection: Connection, names: Names, settings: KubernetesSection) -> None:
        self._connection, self._names, self._settings = connection, names, settings
        self.porters = Porters(connection, names, settings)
        self._seen: dict[str, ClaimState] = {}  # by the watch. For what it lacks, the API server is asked
        self._loop: asyncio.AbstractEventLoop

    async def run(self) -> None:
        """Until it is cancelled."""
        self._loop = asyncio.get_running_loop()
        mirror = Mirror(self._connection, self._connection.path(CLAIMS), self._changed, slim=_slim)
        await asyncio.gather(mirror.run(), self.porters.sweep())

    async def close(self) -> None:
        await self.porters.close()

    async def ensure(self, gang: GangLaunch) -> None:
        """Before its pods are made. A `Refusal` completes the sentence "It could not start"."""
        wanted = [bind.claim for task in gang.tasks for bind in task.volumes]
        wanted += [stock.claim for task in gang.tasks for stock in task.stocks]
        for claim in filter(None, dict.fromkeys(wanted)):
            try:
                state = await self._provide(claim, patience=None)
            except _Unusable as unusable:
                raise Refusal(unusable.fault) from None
            except Rejected as rejected:
                raise Refusal(f"Kubernetes refuses its claim {claim.name}: {rejected}") from None
            self.porters.make_way(state)

    @property
    def keeps_names(self) -> bool:
        return self._settings.is_tenant

    def name_for(self, volume: str) -> str:
        tag = hashlib.sha256(f"{self._names.installation}/volume/{volume}".encode()).hexdigest()[:10]
        return "-".join(re.findall("[a-z0-9]+", f"corral {volume.lower()[:40]} {tag}"))

    def wait_for(self, call: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()

    async def look(self, name: str, events: bool = False) -> ClaimState | None:
        with self._explained(f"to show the claim {name}"):
            state = await self._look(name, PATIENCE)
        if state and events and state.phase != "Bound":
            told = await events_of(self._connection, "PersistentVolumeClaim", name)
            return replace(state, events=tuple(f"{reason}: {message}" for reason, message in told))
        return state

    async def keys(self, kind: str, name: str) -> frozenset[str] | None:
        with self._explained(f"to show the {kind} {name}"):
            found = await self._get(_KINDS[kind], name, PATIENCE)
        if found is None:
            return None
        if self._is_ours(found):
            raise Forbidden(f"The {kind} {name} is Corral's own, and belongs to another task.")
        return frozenset((*found.get("data", ()), *found.get("binaryData", ())))

    async def provide(self, claim: ClusterClaim, dry_run: bool = False) -> None:
        with self._explained(f"the claim {claim.name}"):
            await self._provide(claim, PATIENCE, dry_run)

    async def amend(self, claim: ClusterClaim, dry_run: bool = False) -> None:
        self._seen.pop(claim.name, None)
        with self._explained(f"the claim {claim.name}"):
            existed = await self._look(claim.name, PATIENCE)
            await self._provide(claim, PATIENCE, dry_run)
            if existed and not claim.borrowed:
                path, change = self._connection.path(CLAIMS, claim.name), {"spec": _spec(claim)}
                await self._connection.call("PATCH", path, change, _query(dry_run), PATIENCE)

    async def remove(self, claim: ClusterClaim) -> None:
        if claim.borrowed:
            return
        with self._explained(f"to delete the claim {claim.name}"):
            if (found := await self._get(CLAIMS, claim.name, PATIENCE)) and self._is_ours(found):
                await self.porters.remove(claim.name)
                self._seen.pop(claim.name, None)
                only = {"preconditions": {"uid": found["metadata"]["uid"]}}
                with _unless(404):
                    path = self._connection.path(CLAIMS, claim.name)
                    await self._connection.call("DELETE", path, only, patience=PATIENCE)

    async def run_python(self, claim: ClusterClaim, program: str) -> Channel:
        with self._explained(f"the claim {claim.name}"):
            state = await self._provide(claim, PATIENCE)
        with self._explained(f"the pod that would reach the claim {claim.name}"):
            return await self.porters.run_python(state, program)

    async def _provide(self, claim: ClusterClaim, patience: float | None, dry_run: bool = False) -> ClaimState:
        state, namespace = await self._look(claim.name, patience), self._connection.namespace
        if state is None and not claim.borrowed:
            with _unless(409):
                path, whole = self._connection.path(CLAIMS), self._whole(claim)
                return self._state(await self._connection.call("POST", path, whole, _query(dry_run), patience))
            state = await self._look(claim.name, patience)
        if state is None:
            fault = f"there is no claim {claim.name} in the namespace {namespace}"
            raise _Unusable(fault, f"See those that are there: kubectl get pvc -n {namespace}")
        if state.phase == "Terminating":
            raise _Unusable(f"the claim {claim.name} is being deleted", "Try again once no pod has it any more.")
        if state.ours and claim.borrowed:
            raise _Unusable(f"the claim {claim.name} holds another of Corral's volumes", "Use that volume.")
        if not (state.ours or claim.borrowed):
            fault = f"the claim {claim.name} is not the one that Corral has made"
            raise _Unusable(fault, f"An admin can use it with: corral volume create NAME --claim {claim.name}")
        return state

    def _whole(self, claim: ClusterClaim) -> Json:
        settings = self._settings
        usual = ClusterClaim(claim.name, False, settings.volume_size, settings.storage_class, (settings.access_mode,))
        metadata = {"name": claim.name, "labels": self._names.labels}
        spec = _spec(usual) | _spec(claim)
        return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}

    async def _look(self, name: str, patience: float | None) -> ClaimState | None:
        if (state := self._seen.get(name)) and state.phase != "Terminating":
            return state
        return self._state(found) if (found := await self._get(CLAIMS, name, patience)) else None

    async def _get(self, kind: str, name: str, patience: float | None) -> Json | None:
        if is_object_name(name):
            with _unless(404):
                return await self._connection.call("GET", self._connection.path(kind, name), patience=patience)
        return None

    def _changed(self, before: Json | None, after: Json | None) -> None:
        if after:
            self._seen[after["metadata"]["name"]] = self._state(after)
        elif before:
            self._seen.pop(before["metadata"]["name"], None)

    def _state(self, found: Json) -> ClaimState:
        metadata, spec, status = found["metadata"], found["spec"], found.get("status", {})
        return ClaimState(
            metadata["name"],
            "Terminating" if metadata.get("deletionTimestamp") else status.get("phase", "Pending"),
            self._is_ours(found),
            spec.get("volumeName"),
            status.get("capacity", {}).get("storage"),
            spec.get("storageClassName"),
            tuple(spec.get("accessModes", ())),
        )

    def _is_ours(self, found: Json) -> bool:
        return bool(found["metadata"].get("labels", {}).get(INSTALLATION) == self._names.installation)

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except Rejected as rejected:
            said = str(rejected).partition("\n")[0]  # a refused change is followed by a diff of Go's structures
            raise Refusal(f"Kubernetes refuses {what}: {said}") from None
        except Unreachable as fault:
            raise Refusal(f"Kubernetes at {self._connection.server} does not answer ({fault}). Try again.") from None


@contextmanager
def _unless(status: int) -> Iterator[None]:
    try:
        yield
    except Rejected as rejected:
        if rejected.status != status:
            raise


def _spec(claim: ClusterClaim) -> Json:
    size = claim.size and {"requests": {"storage": _quantity(claim.size)}}
    fields = {"accessModes": list(claim.access_modes), "storageClassName": claim.storage_class, "resources": size}
    return {key: value for key, value in fields.items() if value}


def _quantity(size: int) -> str:
    """Kubernetes shows it in the largest unit of the same family."""
    return str(size) if size % 2**20 else f"{size // 2**20}Mi"


def _query(dry_run: bool) -> dict[str, str]:
    return {"dryRun": "All"} if dry_run else {}


def _slim(found: Json) -> Json:
    unused = ("managedFields", "annotations")
    return found | {"metadata": {key: value for key, value in found["metadata"].items() if key not in unused}}
