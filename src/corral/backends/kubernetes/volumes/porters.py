"""Short-lived pods through which the server reaches the files of claims."""

import asyncio
import logging
import os
from contextlib import suppress
from dataclasses import dataclass

from corral.backends.kubernetes.inside import channels
from corral.backends.kubernetes.link.connection import CLAIMS, EVENTS, PODS, Connection, Json, Rejected, Unreachable
from corral.backends.kubernetes.link.mirror import Mirror
from corral.backends.kubernetes.names import Names
from corral.backends.kubernetes.volumes.porter_pods import (
    CONTAINER,
    PORTER,
    hindrance,
    holding,
    porter_pod,
    unprivileged,
)
from corral.config.kubernetes import KubernetesSection
from corral.model.access import Channel, Chunk, Window
from corral.model.errors import Conflict, Refusal
from corral.model.volumes import ClaimState

log = logging.getLogger(__name__)

PATIENCE = 8.0  # seconds for one call that a user waits for
GLANCE, START = 5.0, 35.0  # until a look at whether its claim can bind at all, and until the user hears why it waits
UNCLAIMED = 300.0  # for which one that was slow to start stays, for the next try
_NEVER_BINDS = ("ProvisioningFailed", "FailedBinding", "VolumeMismatch")
_UNBOUND = "unbound immediate PersistentVolumeClaims"


@dataclass(slots=True)
class _Porter:
    name: str
    claim: str
    beside: bool = False  # it was sent to the node where another pod has the claim
    timer: asyncio.TimerHandle | None = None
    channel: Channel | None = None


def _new_name() -> str:
    return f"corral-porter-{os.urandom(6).hex()}"


class Porters:
    """At most one for each claim, and one call at a time for it."""

    def __init__(self, connection: Connection, names: Names, settings: KubernetesSection) -> None:
        self._connection, self._names, self._settings = connection, names, settings
        self._porters: dict[str, _Porter] = {}  # by claim
        self._leaving: set[asyncio.Task[None]] = set()

    async def sweep(self) -> None:
        """Remove those of an earlier server."""
        with suppress(Rejected):
            query = {"labelSelector": f"{self._names.selector},{PORTER}"}
            for pod in (await self._connection.call("GET", self._connection.path(PODS), query=query))["items"]:
                if all(one.name != pod["metadata"]["name"] for one in self._porters.values()):
                    await self._delete(pod["metadata"]["name"])

    async def close(self) -> None:
        for porter in list(self._porters.values()):
            self.dismiss(porter)
        await self._gone(3.0)
        for task in self._leaving:
            task.cancel()

    async def remove(self, claim: str) -> None:
        if porter := self._porters.get(claim):
            self.dismiss(porter)
            await self._gone(PATIENCE)

    def make_way(self, claim: ClaimState) -> None:
        """A task needs the claim, and must not wait for a porter that holds it on another node."""
        porter = self._porters.get(claim.name)
        if porter and not _is_shared(claim) and (not porter.beside or "ReadWriteOncePod" in claim.access_modes):
            self.dismiss(porter)

    def dismiss(self, porter: _Porter) -> None:
        if self._porters.get(porter.claim) is not porter:
            return
        del self._porters[porter.claim]
        if porter.timer:
            porter.timer.cancel()
        if porter.channel:
            porter.channel.close()
        self._delete_soon(porter.name)

    async def run_python(self, claim: ClaimState, program: str) -> Channel:
        """Raises a `Refusal`, `Rejected` or `Unreachable`."""
        if (porter := self._porters.get(claim.name)) and porter.timer:
            porter.timer.cancel()
        elif porter:
            self.dismiss(porter)
        is_new = claim.name not in self._porters
        porter = self._porters.setdefault(claim.name, _Porter(_new_name(), claim.name))
        porter.timer = None
        try:
            if is_new:
                await self._make(porter, claim)
            if (why := await self._wait(porter, claim)) is None:
                command = holding(porter.name, program)
                async with asyncio.timeout(PATIENCE):
                    porter.channel = await channels.execute(self._connection, porter.name, CONTAINER, command)
                if self._porters.get(claim.name) is not porter:
                    porter.channel.close()
                    raise Conflict("It has been dismissed meanwhile. Try again.")
                return _Visit(porter.channel, self, porter)
        except BaseException as fault:
            self.dismiss(porter)
            if isinstance(fault, TimeoutError | Conflict):
                said = str(fault) or "Its node does not answer."
                raise Refusal(f"The pod that would reach the claim {claim.name} cannot be entered. {said}") from None
            raise
        porter.timer = asyncio.get_running_loop().call_later(UNCLAIMED, self.dismiss, porter)
        raise Refusal(f"The pod that would reach the claim {claim.name} has not started yet: {why}. Try again.")

    async def _make(self, porter: _Porter, claim: ClaimState) -> None:
        neighbour = None if _is_shared(claim) else await self._holder(claim.name)
        porter.beside = neighbour is not None
        pod = porter_pod(porter.name, claim.name, self._names, self._settings, neighbour)
        try:
            await self._create(pod)
        except Rejected as rejected:
            if "PodSecurity" not in str(rejected):
                raise
            await self._create(unprivileged(pod, claim.ours))

    async def _create(self, pod: Json) -> None:
        try:
            await self._connection.call("POST", self._connection.path(PODS), pod, patience=PATIENCE)
        except Rejected as rejected:
            if rejected.reason != "AlreadyExists":  # as after a lost answer
                raise

    async def _holder(self, claim: str) -> Json | None:
        """The spec of a pod that has the claim on a node."""
        query = {"fieldSelector": "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed", "limit": "200"}
        while True:
            page = await self._connection.call("GET", self._connection.path(PODS), query=query, patience=PATIENCE)
            for pod in page["items"]:
                claims = [
                    one.get("persistentVolumeClaim", {}).get("claimName") for one in pod["spec"].get("volumes", ())
                ]
                if claim in claims and PORTER not in pod["metadata"].get("labels", {}):
                    return dict(pod["spec"])
            if not (following := page["metadata"].get("continue")):
                return None
            query["continue"] = following

    async def _wait(self, porter: _Porter, claim: ClaimState) -> str | None:
        """None once it runs, or why it does not yet. Raises a `Refusal` if it never will.

        kube-scheduler can miss that a claim has bound, and then leaves its pod for minutes. A new pod is seen at once.
        """
        for seconds in (GLANCE, START - GLANCE):
            if (why := await self._watch(porter, seconds)) is None:
                return None
            if await self._is_bound(claim.name) and _UNBOUND in why and self._porters.get(claim.name) is porter:
                self._delete_soon(porter.name)
                porter.name = _new_name()
                await self._make(porter, claim)
        events = await events_of(self._connection, "Pod", porter.name)
        latest = events[-1][1] if events and events[-1][0] != "Scheduled" else None
        return (latest or why or "").rstrip(".")

    async def _watch(self, porter: _Porter, seconds: float) -> str | None:
        news, path = asyncio.Event(), self._connection.path(PODS)
        selectors = {"fieldSelector": f"metadata.name={porter.name}"}
        mirror = Mirror(self._connection, path, lambda *_: news.set(), selectors, listed=lambda _: news.set())
        watching, why = asyncio.create_task(mirror.run()), None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while await news.wait():
                        news.clear()
                        if (why := hindrance(next(iter(mirror.objects.values()), None), porter.claim)) is None:
                            return None
        finally:
            watching.cancel()
        return why or str(mirror.denied or "Kubernetes tells nothing of it")

    async def _is_bound(self, claim: str) -> bool:
        """Raises a `Refusal` if it never will be."""
        found = await self._connection.call("GET", self._connection.path(CLAIMS, claim), patience=PATIENCE)
        if found.get("status", {}).get("phase") == "Bound":
            return True
        for reason, message in reversed(await events_of(self._connection, "PersistentVolumeClaim", claim)):
            if reason in _NEVER_BINDS:
                raise Refusal(
                    f"The claim {claim} does not bind: {message.rstrip('.')}. "
                    "An admin can check its class and access mode, which `kubernetes` in corral.yaml can set."
                )
        return False

    def _delete_soon(self, name: str) -> None:
        self._leaving.add(task := asyncio.create_task(self._delete(name)))
        task.add_done_callback(self._leaving.discard)

    async def _delete(self, name: str) -> None:
        try:
            await self._connection.call("DELETE", self._connection.path(PODS, name))
        except Rejected as rejected:
            if rejected.status != 404:
                log.warning("The pod %s could not be deleted: %s", name, rejected)

    async def _gone(self, seconds: float) -> None:
        if self._leaving:
            await asyncio.wait(self._leaving, timeout=seconds)


@dataclass(frozen=True, slots=True)
class _Visit:
    """A channel that takes its pod along."""

    channel: Channel
    porters: Porters
    porter: _Porter

    async def read(self) -> Chunk | None:
        return await self.channel.read()

    async def write(self, data: bytes) -> None:
        await self.channel.write(data)

    def end_input(self) -> None:
        self.channel.end_input()

    def resize(self, window: Window) -> None:
        self.channel.resize(window)

    async def wait(self) -> int | None:
        return await self.channel.wait()

    def close(self) -> None:
        self.porters.dismiss(self.porter)


async def events_of(connection: Connection, kind: str, name: str) -> list[tuple[str, str]]:
    """The reason and the message of the latest few, with the newest last. Nothing, if they cannot be had."""
    query = {"fieldSelector": f"involvedObject.kind={kind},involvedObject.name={name}"}
    try:
        events = (await connection.call("GET", connection.path(EVENTS), query=query, patience=2.0))["items"]
    except (Rejected, Unreachable):
        return []
    events.sort(key=lambda one: one.get("lastTimestamp") or one["metadata"]["creationTimestamp"])
    return [(one.get("reason", ""), one.get("message", "")) for one in events[-5:]]


def _is_shared(claim: ClaimState) -> bool:
    return not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(claim.access_modes)
