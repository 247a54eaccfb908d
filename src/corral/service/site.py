"""The queues and nodes as they stand: the settings, with what admins have changed by command on top."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from corral.config import Settings
from corral.config.queues import changed
from corral.model.cluster import Adjustments, Node, Queue
from corral.model.errors import NotFound, did_you_mean, quoted
from corral.scheduling.scheduler import Scheduler, Setup
from corral.scheduling.shares import Usage
from corral.store import tables

QUEUE, NODE = tables.QUEUE, tables.NODE


class Site:
    """Like the ledger, it is changed on the control loop, and then confirmed or undone."""

    def __init__(
        self,
        settings: Settings,
        nodes: Sequence[Node],
        adjustments: Adjustments,
        usage: Mapping[str, tuple[float, float, int]],
    ) -> None:
        self.settings, self._nodes = settings, nodes
        self.adjustments = self._committed = adjustments
        self.overloads: dict[str, str] = {}  # by node. They are measured anew after a restart
        self.scheduler = Scheduler(self._setup(), {user: Usage(*use) for user, use in usage.items()})

    @property
    def queues(self) -> Mapping[str, Queue]:
        return self.scheduler.books.queues

    @property
    def nodes(self) -> Sequence[Node]:
        return self.scheduler.books.setup.nodes

    def queue(self, name: str | None) -> Queue:
        queues = self.queues
        if name is None:
            return next(queue for queue in queues.values() if queue.default)
        if name not in queues:
            hint = did_you_mean(name, queues)
            raise NotFound(f"There is no queue {quoted(name)}.{hint} The queues are: {', '.join(queues)}.")
        return queues[name]

    def means_default(self, name: str | None) -> bool:
        """OpenPAI's files and Kubernetes' manifests say "default", whatever the site calls that queue."""
        return name is None or (name == "default" and name not in self.queues)

    def queue_named(self, name: str) -> str:
        """The site's own name for it. There may be no such queue."""
        return self.queue(None).name if self.means_default(name) else name

    def debug_hold(self, queue: str) -> float:
        """The longest that a failed job is kept there."""
        own = self.queues[queue].debug_hold if queue in self.queues else None
        return self.settings.debug_hold if own is None else min(own, self.settings.debug_hold)

    def node(self, name: str) -> Node:
        hosts = self.scheduler.books.nodes.by_name
        if name not in hosts:
            if quota := next((node.name for node in self.nodes if node.is_quota), None):
                raise NotFound(f"Corral has only a namespace of this cluster, so its one node is that quota: {quota}.")
            raise NotFound(f"There is no node {quoted(name)}.{did_you_mean(name, hosts)}")
        return hosts[name].node

    def check_host(self, name: str) -> None:
        """That a job can name it. Behind a quota, the real nodes may be unknown."""
        books = self.scheduler.books
        if not books.idle.quota:
            self.node(name)
        elif books.members and name not in books.members.by_name:
            raise NotFound(f"There is no node {quoted(name)}.{did_you_mean(name, books.members.by_name)}")

    def adjust(self, changes: Mapping[tuple[str, str], Mapping[str, object] | None]) -> None:
        """Replace the keys that commands have set for each. None forgets them."""
        self.adjustments = {name: keys for name, keys in {**self.adjustments, **changes}.items() if keys is not None}
        self.scheduler.configure(self._setup())

    def set_nodes(self, nodes: Sequence[Node]) -> None:
        """As the backend has them now. A drain stays with a node's name while the node is away."""
        before, self._nodes = self._nodes, nodes
        if nodes is not before and tuple(nodes) != tuple(before):
            self.scheduler.configure(self._setup())

    def set_overload(self, node: str, reason: str | None) -> None:
        if self.overloads.get(node) != reason:
            self.overloads = {name: why for name, why in (self.overloads | {node: reason}).items() if why}
            self.scheduler.configure(self._setup())

    def unsaved(self) -> tuple[Mapping[str, Usage], Adjustments | None]:
        shares = self.scheduler.books.shares
        usage = {user: shares.usage[user] for user in shares.unsaved}
        return usage, None if self.adjustments is self._committed else self.adjustments

    def confirm(self) -> None:
        self._committed = self.adjustments
        self.scheduler.books.shares.unsaved.clear()

    def undo(self) -> None:
        if self.adjustments is not self._committed:
            self.adjustments = self._committed
            self.scheduler.configure(self._setup())

    def _as_it_stands(self, node: Node) -> Node:
        overload = self.overloads.get(node.name)
        drained = bool(overload or node.closed) or (NODE, node.name) in self.adjustments
        return replace(node, drained=drained, overload=overload) if drained else node

    def _setup(self) -> Setup:
        queues = {queue.name: queue for queue in self.settings.queues}
        default = next(queue.name for queue in queues.values() if queue.default)
        for (kind, name), keys in sorted(self.adjustments.items()):
            if kind == QUEUE:
                # Unchecked: an edit of the file must not keep the server, which alone can mend these, from starting.
                queues[name] = changed(queues.get(name, Queue(name)), keys, check=False)
                default = name if keys.get("default") else default
        return Setup(
            tuple(map(self._as_it_stands, self._nodes)),
            tuple(replace(queue, default=queue.name == default) for queue in queues.values()),
            self.settings.policy,
            self.settings.stop_grace,
        )
