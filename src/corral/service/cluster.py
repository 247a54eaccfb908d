"""The use cases for queues and nodes."""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from corral.config.queues import changed
from corral.model.cluster import Node, Queue
from corral.model.errors import Conflict, Refusal, quoted
from corral.model.job import Job, JobId
from corral.model.objects import CLAIM, CONFIG
from corral.model.quantities import counted
from corral.model.resources import NOTHING, Resources
from corral.service.callers import Caller
from corral.service.control import Control
from corral.service.objects import Objects
from corral.service.registers import Registrar
from corral.service.roster import Roster
from corral.service.site import NODE, QUEUE, Site


@dataclass(frozen=True, slots=True)
class NodeUse:
    node: Node
    free: Resources
    jobs: tuple[JobId, ...]
    drain_reason: str | None
    held: tuple[Job, ...] = ()  # those of the jobs that are kept for debugging


@dataclass(frozen=True, slots=True)
class QueueUse:
    queue: Queue
    used: Resources
    running: int
    waiting: int
    adjusted: tuple[str, ...]  # the keys that a command has set, and that so beat the file


def check_reason(reason: str) -> None:
    if not (reason.isprintable() and len(reason) <= 200):
        raise Refusal("The reason must be one line of at most 200 characters.")


@dataclass(frozen=True, slots=True)
class ClusterService:
    control: Control
    site: Site
    roster: Roster
    objects: Objects
    registrar: Registrar

    def nodes(self) -> list[NodeUse]:
        jobs: defaultdict[str, dict[JobId, None]] = defaultdict(dict)
        ledger = self.control.ledger
        for key, task in ledger.live.items():
            jobs[task.placement.node][key.job] = None
        reasons = {name: str(keys["reason"]) for (kind, name), keys in self.site.adjustments.items() if kind == NODE}
        return [
            NodeUse(
                node,
                self.site.scheduler.free(node.name),
                tuple(jobs[node.name]),
                reasons.get(node.name) or None,
                tuple(ledger.jobs[job_id] for job_id in jobs[node.name] if job_id in ledger.held),
            )
            for node in self.site.nodes
        ]

    async def drain(self, caller: Caller, name: str, reason: str | None) -> NodeUse:
        """The node's tasks go on, and it gets no new ones. A reason of None lifts that."""
        caller.must_be_admin("drain or resume a node")
        check_reason(reason or "")
        self.site.node(name)

        def change(_: float) -> None:
            self.site.adjust({(NODE, name): None if reason is None else {"reason": reason}})
            caller.note(f"{'resumed' if reason is None else 'drained'} the node {name}" + f": {reason}" * bool(reason))

        await self.control.call(change)
        return self.node(name)

    def node(self, name: str) -> NodeUse:
        return next(use for use in self.nodes() if use.node.name == name)

    def queues(self, departed: bool = False) -> list[QueueUse]:
        """With `departed`, also those that exist no more but still have jobs. They count as closed."""
        ledger, queues = self.control.ledger, dict(self.site.queues)
        for name in sorted({name for name, _ in +ledger.unfinished}) if departed else ():
            queues.setdefault(name, Queue(name, closed=True))
        used: defaultdict[str, Resources] = defaultdict(lambda: NOTHING)
        for key in ledger.live:
            job = ledger.jobs[key.job]
            used[job.queue] += job.spec.role(key.role).resources
        running = Counter(ledger.jobs[job_id].queue for job_id in {key.job for key in ledger.live})
        return [
            QueueUse(queue, used[name], running[name], self._unfinished(name) - running[name], tuple(self._keys(name)))
            for name, queue in queues.items()
        ]

    def queue(self, name: str) -> QueueUse:
        queue = self.site.queue(name)
        return next(use for use in self.queues() if use.queue is queue)

    async def set_queue(self, caller: Caller, name: str, keys: Mapping[str, object], create: bool) -> QueueUse:
        """The keys are those of `corral.yaml`. Jobs that are in the queue keep their time limits."""
        caller.must_be_admin("create or change a queue")

        def change(_: float) -> None:
            repeated = not self._in_settings(name) and self._keys(name) == keys
            if create and name in self.site.queues and not repeated:
                raise Conflict(f"Queue {name} exists already. Change it with: corral queue set {name}")
            queue = self.site.queues.get(name, Queue(name)) if create else self.site.queue(name)
            if not changed(queue, keys).default and queue.default:
                raise Refusal(f"Queue {name} stays the default until another is made so.")
            if "members" in keys:
                self.roster.check_members(
                    tuple(set(changed(queue, keys).members or ()).difference(queue.members or ()))
                )
            own = {**self._keys(name), **keys}
            if "default" in keys:
                own["default"] = changed(queue, keys).default
            others = self.site.queues if own.get("default") else ()
            former = {
                (QUEUE, other): {**self._keys(other), "default": False}
                for other in others
                if self._keys(other).get("default")
            }
            if filed := next((one for one in self.site.settings.queues if one.name == name), None):
                own = {key: value for key, value in own.items() if changed(filed, {key: value}, check=False) != filed}
            self.site.adjust({**former, (QUEUE, name): own if own or not filed else None})
            caller.note(f"{'created' if create else 'changed'} the queue {name}: {json.dumps(keys)}")

        await self.control.call(change)
        return self.queue(name)

    async def reset_queue(self, caller: Caller, name: str) -> QueueUse:
        """Forget what commands have changed, so that the file counts again."""
        caller.must_be_admin("reset a queue")
        self.site.queue(name)
        if not self._in_settings(name):
            raise Conflict(f"Queue {name} is not in corral.yaml. To remove it: corral queue delete {name}")

        def change(_: float) -> None:
            self.site.adjust({(QUEUE, name): None})
            caller.note(f"reset the queue {name}")

        await self.control.call(change)
        return self.queue(name)

    async def delete_queue(self, caller: Caller, name: str) -> QueueUse:
        caller.must_be_admin("delete a queue")

        def change(_: float) -> QueueUse:
            use = self.queue(name)
            if self._in_settings(name):
                raise Conflict(f"Queue {name} comes from the settings. Take it out of corral.yaml, or close it.")
            if use.queue.default:
                raise Conflict(f"Queue {quoted(name)} is the default. Make another so first.")
            if count := self._unfinished(name):
                raise Conflict(f"Queue {name} has {counted(count, 'unfinished job')}. Close it, and let them end.")
            if remains:
                raise Conflict("\n".join([f"Queue {name} holds what a later queue of that name would get.", *remains]))
            self.site.adjust({(QUEUE, name): None})
            caller.note(f"deleted the queue {name}")
            return use

        async with self.registrar.turn:  # so that nothing is applied in between
            remains = await asyncio.to_thread(self._remains, name) if name in self.site.queues else []
            return await self.control.call(change)

    def _remains(self, queue: str) -> list[str]:
        """What must go before the queue, each kind with its command. It blocks."""
        claims, configs = (self.objects.listing(None, queue, kind) for kind in (CLAIM, CONFIG))
        kept = sorted(set(self.objects.volumes_in(queue)) - {one.volume for one in claims})
        groups = (
            ("claim", [one.name for one in claims], f"corral delete pvc NAME -n {queue} --with-files"),
            ("ConfigMap", [one.name for one in configs], f"corral delete configmap NAME -n {queue}"),
            ("kept volume", kept, "corral volume delete NAME --force"),
        )
        return [
            f"Save what is needed of its {counted(len(names), noun)} "
            f"({', '.join(names[:5])}{' and more' * (len(names) > 5)}), and then: {command}"
            for noun, names, command in groups
            if names
        ]

    def _in_settings(self, name: str) -> bool:
        return any(queue.name == name for queue in self.site.settings.queues)

    def _keys(self, name: str) -> Mapping[str, object]:
        return self.site.adjustments.get((QUEUE, name), {})

    def _unfinished(self, name: str) -> int:
        return sum(count for (queue, _), count in self.control.ledger.unfinished.items() if queue == name)
