"""Makes and removes the objects of tasks. Whatever bears the installation's label and has no task is removed."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from corral.backends.kubernetes.link.connection import JOBS, PODS, SECRETS, SERVICES, Connection, Json, Rejected
from corral.backends.kubernetes.names import INSTALLATION, PEERS, TASK, Names
from corral.backends.kubernetes.pods.blueprints import Blueprint
from corral.model.errors import Refusal
from corral.model.job import TaskKey

log = logging.getLogger(__name__)

PAGE = 500
_KINDS = {"Pod": PODS, "Job": JOBS, "Secret": SECRETS, "Service": SERVICES}


def kind_of(state: Json) -> str:
    return _KINDS[state["kind"]]


class Estate:
    def __init__(self, connection: Connection, names: Names) -> None:
        self._connection, self._names = connection, names
        self._tasks: set[str] = set()
        self._peers: Counter[str] = Counter()  # the tasks that need each Service
        self._parts: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)  # by task, or by Service: kind, name
        self._makings: set[asyncio.Task[bool]] = set()
        self._removals: dict[tuple[str, str], asyncio.Task[None]] = {}

    def enter(self, key: TaskKey) -> None:
        self._tasks.add(self._names.of_task(key))
        self._peers[self._names.of_peers(key.job, key.attempt)] += 1

    def leave(self, key: TaskKey) -> None:
        """The task's Secrets go, and its Service with the last of its peers."""
        self._tasks.remove(task := self._names.of_task(key))
        parts, peers = self._parts.pop(task, set()), self._names.of_peers(key.job, key.attempt)
        self._peers[peers] -= 1
        if not self._peers[peers]:
            del self._peers[peers]
            parts |= self._parts.pop(peers, set())
        for kind, name in parts:
            self.discard(kind, name)

    async def furnish(self, blueprints: Sequence[Blueprint], renew: bool) -> None:
        """What the pods of a launch need first. Without `renew`, a Secret that an earlier server made stays."""
        service = next((one.service for one in blueprints if one.service), None)
        for part in (*([service] if service else ()), *(secret for one in blueprints for secret in one.secrets)):
            kind, name = kind_of(part), part["metadata"]["name"]
            if removal := self._removals.get((kind, name)):
                await asyncio.shield(removal)
            if self._is_needed(kind, part) and not await self._make_part(part) and renew and kind == SECRETS:
                await self.delete(kind, name)
                await self._make_part(part)

    async def make(self, wanted: Json) -> tuple[Json, bool]:
        """The object, and whether it is new. Raises `Rejected`, or a `Refusal` if another has its name."""
        kind, name = kind_of(wanted), wanted["metadata"]["name"]
        try:
            return await self._connection.call("POST", self._connection.path(kind), wanted), True
        except Rejected as rejected:
            if (found := await self.find(kind, name) if rejected.status in (403, 409) else None) is None:
                raise  # a quota is checked before the name is
        if found["metadata"].get("labels", {}).get(INSTALLATION) != self._names.installation:
            raise Refusal(f"the namespace has a {wanted['kind']} {name} that is not Corral's")
        return found, False

    async def find(self, kind: str, name: str) -> Json | None:
        with suppress(Rejected):
            return await self._connection.call("GET", self._connection.path(kind, name))
        return None

    async def ended_pods(self, task: str) -> list[Json]:
        query = {"labelSelector": f"{self._names.selector},{TASK}={task}"}
        with suppress(Rejected):
            pods = (await self._connection.call("GET", self._connection.path(PODS), query=query))["items"]
            return [pod for pod in pods if pod["status"].get("phase") in ("Succeeded", "Failed")]
        return []

    async def tie(self, parts: Sequence[Json], owners: Sequence[Json]) -> None:
        """Kubernetes then removes the parts with their last owner, should no server ever come back."""
        references = [
            {"apiVersion": one["apiVersion"], "kind": one["kind"], **{k: one["metadata"][k] for k in ("name", "uid")}}
            for one in owners
        ]
        for part in parts:
            await self.patch(kind_of(part), part["metadata"]["name"], {"metadata": {"ownerReferences": references}})

    async def patch(self, kind: str, name: str, change: Json) -> Rejected | None:
        try:
            await self._connection.call("PATCH", self._connection.path(kind, name), change)
        except Rejected as rejected:
            return rejected
        return None

    async def delete(self, kind: str, name: str, grace: int | None = None) -> None:
        options: Json = {"propagationPolicy": "Background"} | ({} if grace is None else {"gracePeriodSeconds": grace})
        try:
            await self._connection.call("DELETE", self._connection.path(kind, name), options)
        except Rejected as rejected:
            if rejected.status != 404:
                log.warning("Cannot remove %s/%s: %s", kind, name, rejected)

    def discard(self, kind: str, name: str) -> None:
        """Soon, and with no grace."""
        if (kind, name) not in self._removals:
            self._removals[kind, name] = asyncio.create_task(self.delete(kind, name, 0 if kind == PODS else None))
            self._removals[kind, name].add_done_callback(lambda _: self._removals.pop((kind, name)))

    async def take_stock(self) -> None:
        """Finds the Secrets and Services that earlier servers made."""
        for kind, label in ((SECRETS, TASK), (SERVICES, PEERS)):
            query = {"labelSelector": f"{self._names.selector},{label}", "limit": str(PAGE)}
            while True:
                try:
                    page = await self._connection.call("GET", self._connection.path(kind), query=query)
                except Rejected as rejected:
                    log.warning("Cannot look for %s that were left behind: %s", kind, rejected)
                    break
                for part in page["items"]:
                    self._keep_or_discard(kind, part)
                if not (rest := page["metadata"].get("continue")):
                    break
                query["continue"] = rest

    async def close(self, patience: float) -> None:
        """The next server finds what is still there."""
        for making in self._makings:
            making.cancel()
        if self._removals:
            for late in (await asyncio.wait(self._removals.values(), timeout=patience))[1]:
                late.cancel()

    async def _make_part(self, part: Json) -> bool:
        """Whether it is new. The call goes on if its launch is stopped, since a removal could overtake it."""

        async def make() -> bool:
            _, is_new = await self.make(part)
            self._keep_or_discard(kind_of(part), part)
            return is_new

        self._makings.add(making := asyncio.create_task(make()))
        making.add_done_callback(self._makings.discard)
        making.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(making)

    def _is_needed(self, kind: str, part: Json) -> bool:
        return _user_of(kind, part) in (self._peers if kind == SERVICES else self._tasks)

    def _keep_or_discard(self, kind: str, part: Json) -> None:
        if self._is_needed(kind, part):
            self._parts[_user_of(kind, part)].add((kind, part["metadata"]["name"]))
        else:
            self.discard(kind, part["metadata"]["name"])


def _user_of(kind: str, part: Json) -> str:
    return str(part["metadata"]["labels"][PEERS if kind == SERVICES else TASK])
