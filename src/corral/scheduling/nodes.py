"""What is free on each node, and which nodes a gang goes to."""

import bisect
from collections.abc import Iterable, Iterator, Mapping

from corral.model.cluster import Node
from corral.model.resources import NOTHING, Resources
from corral.scheduling.requests import Needs, Slots, Unit


class Host:
    """A node, with what it holds."""

    __slots__ = ("capacity", "free", "held", "name", "node", "number", "open")

    def __init__(self, number: int, node: Node) -> None:
        self.number, self.node, self.name = number, node, node.name
        self.capacity = self.free = node.room  # `free` is below zero while a claim waits for its victims
        self.open = node.takes_jobs and not node.drained
        self.held: dict[Unit, tuple[float, Resources]] = {}  # until when, and how much

    def suits(self, needs: Needs, need: Resources) -> bool:
        if self.node.is_quota:
            return True
        if self.name in needs.shunned or (self.node.taints and self.node.barrier(needs.tolerations, need.gpus)):
            return False
        if needs.gpu_model and need.gpus and not self.node.has_gpu_model(needs.gpu_model):
            return False
        if needs.choice and not needs.choice.takes(self.node):
            return False
        return not needs.labels or all(self.node.has_label(key, value) for key, value in needs.labels)

    def free_at(self, time: float) -> Resources:
        """If nothing else starts, and everything runs to its limit."""
        return sum((amount for end, amount in self.held.values() if end <= time), self.free)


class Nodes:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.hosts = [Host(number, node) for number, node in enumerate(nodes)]
        self.by_name = {host.name: host for host in self.hosts}
        self.open = [host for host in self.hosts if host.open]
        self.free = sum((host.free for host in self.open), NOTHING)  # on open nodes; a node's debt counts as none
        self.changed: set[Host] = set()  # since the timetable last looked
        self.most_gpus = max((host.node.capacity.gpus for host in self.open), default=0)
        self.quota = next((host for host in self.hosts if host.node.is_quota), None)  # then it is the only one
        self._by_free_gpus: list[list[int]] = [[] for _ in range(1 + self.most_gpus)]
        for host in self.open:
            self._by_free_gpus[host.free.gpus].append(host.number)

    def applicable(self, needs: Needs) -> Needs:
        """Within a quota it is Kubernetes that keeps tasks apart."""
        return needs._replace(exclusive=False, spread=False) if self.quota else needs

    def update(self, node: Node) -> None:
        """For a node that differs only in what others have taken of it."""
        host = self.by_name[node.name]
        more, host.node, host.capacity = node.room - host.capacity, node, node.room
        self.set_free(host, host.free + more)

    def footprint(self, slots: Slots, exclusive: bool) -> dict[Host, Resources]:
        """What the tasks take from each node. A task may outlive its node's entry in the settings."""
        taken: dict[Host, Resources] = {}
        exclusive = exclusive and not self.quota
        for name, need in slots:
            if host := self.by_name.get(name):
                taken[host] = host.capacity if exclusive else taken[host] + need if host in taken else need
        return taken

    def take(self, unit: Unit, footprint: Mapping[Host, Resources], until: float) -> None:
        for host, amount in footprint.items():
            host.held[unit] = (until, amount)
            self.set_free(host, host.free - amount)

    def give_back(self, unit: Unit, hosts: Iterable[Host]) -> None:
        for host in hosts:
            self.set_free(host, host.free + host.held.pop(unit)[1])

    def place(self, needs: Needs, at_most: Mapping[Host, Resources] | None = None) -> Slots | None:
        """A node for every task, or None. `at_most` narrows what may be taken from some nodes.

        The largest tasks go first, each to the fullest node that holds it, which keeps whole nodes free.
        """
        needs = self.applicable(needs)
        left: dict[Host, Resources] = {}
        chosen: list[Slots] = [()] * len(needs.shape)
        for part in largest_first(needs):
            need, count = needs.shape[part]
            slots: list[tuple[str, Resources]] = []
            for host in self.fullest_first(need.gpus):
                if (free := left.get(host)) is None:
                    free = host.free.least(at_most[host]) if at_most and host in at_most else host.free
                    if needs.exclusive and free != host.capacity:
                        continue
                elif needs.spread:
                    continue
                if (room := free.room_for(need)) and host.suits(needs, need):
                    tasks = 1 if needs.spread else min(room, count - len(slots))
                    slots += [(host.name, need)] * tasks
                    left[host] = free - need * tasks
                    if len(slots) == count:
                        break
            else:
                return None
            chosen[part] = tuple(slots)
        return sum(chosen, ())

    def could_hold(self, needs: Needs, slots: Slots) -> bool:
        """Whether the tasks can go to just these nodes, once those are empty."""
        if not all((host := self.by_name.get(name)) and host.open and host.suits(needs, need) for name, need in slots):
            return False
        return all(host.capacity.holds(amount) for host, amount in self.footprint(slots, exclusive=False).items())

    def fullest_first(self, gpus: int) -> Iterator[Host]:
        """The open nodes with at least this many GPUs free."""
        for numbers in self._by_free_gpus[gpus:]:
            for number in numbers:
                yield self.hosts[number]

    def set_free(self, host: Host, free: Resources) -> None:
        before, host.free = host.free.at_least_nothing(), free
        self.changed.add(host)
        if host.open:
            after = free.at_least_nothing()
            self.free = self.free + after - before
            if after.gpus != before.gpus:
                numbers = self._by_free_gpus[before.gpus]
                del numbers[bisect.bisect_left(numbers, host.number)]
                bisect.insort(self._by_free_gpus[after.gpus], host.number)


def largest_first(needs: Needs) -> list[int]:
    """The positions of the shape's parts, in the order in which they are placed."""
    if len(needs.shape) == 1:
        return [0]
    return sorted(range(len(needs.shape)), key=lambda part: needs.shape[part][0], reverse=True)
