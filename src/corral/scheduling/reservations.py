"""The earliest time at which a gang is sure to fit, and the nodes that are kept for it until then."""

import bisect
from typing import NamedTuple

from corral.model.resources import Resources
from corral.scheduling.nodes import Host, Nodes
from corral.scheduling.requests import NEVER, Needs, Request, RequestId, Slots

SIZES_KEPT = 16

# When a node has room for one more task, what it lacks for that task today, and its number.
Opening = tuple[float, int, int, int, int]


class Reservation(NamedTuple):
    start: float  # NEVER when jobs with no time limit are in the way
    slots: Slots
    footprint: dict[Host, Resources]

    def spare(self) -> dict[Host, Resources]:
        """What a job may take from each reserved node and still hold at the start."""
        if self.start == NEVER:  # it may come at any moment, so only what is left over today is spare
            return {host: host.free - amount for host, amount in self.footprint.items()}
        return {host: host.free_at(self.start) - amount for host, amount in self.footprint.items()}


class _Openings:
    """When each node has room for tasks of one size. It looks again only at the nodes that have changed."""

    def __init__(self, nodes: Nodes, needs: Needs) -> None:
        self._needs, self.stale = needs, set(nodes.open)
        self._by_host: dict[Host, list[Opening]] = {}
        self._sorted: list[Opening] = []

    def first(self) -> list[Opening]:
        ((need, count),) = self._needs.shape
        for host in self.stale:
            for opening in self._by_host.pop(host, ()):
                del self._sorted[bisect.bisect_left(self._sorted, opening)]
            if host.open and host.suits(self._needs, need):
                self._by_host[host] = _openings(host, need, 1 if self._needs.spread else count, self._needs.exclusive)
                for opening in self._by_host[host]:
                    bisect.insort(self._sorted, opening)
        self.stale.clear()
        return self._sorted[:count]


class Timetable:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._openings: dict[Needs, _Openings] = {}  # the last used last
        self._owner: tuple[RequestId, int, Needs] | None = None
        self._last: Reservation | None = None

    def reserve(self, request: Request, now: float) -> Reservation:
        """The gang must fit the open nodes when they are idle."""
        needs = self._nodes.applicable(request.needs)
        if (owner := (request.id, request.copies.first(), needs)) != self._owner:
            self._owner, self._last = owner, None
        if self._last is None or self._nodes.changed:
            for openings in self._openings.values():
                openings.stale |= self._nodes.changed
            self._nodes.changed.clear()
            start, slots = self._for_one_size(needs) if len(needs.shape) == 1 else self._for_several_sizes(needs)
            self._last = Reservation(start, slots, self._nodes.footprint(slots, needs.exclusive))
        return self._last if self._last.start >= now else self._last._replace(start=now)

    def resume(self, request: Request, slots: Slots) -> None:
        """After a change of the nodes, a gang of several sizes keeps those that it had, if they still do."""
        nodes, needs = self._nodes, self._nodes.applicable(request.needs)
        self._owner, self._last = (request.id, request.copies.first(), needs), None
        if len(needs.shape) > 1 and nodes.could_hold(needs, slots):
            self._last = Reservation(NEVER, slots, footprint := nodes.footprint(slots, needs.exclusive))
            nodes.changed.update(footprint)

    def _for_one_size(self, needs: Needs) -> tuple[float, Slots]:
        self._openings[needs] = openings = self._openings.pop(needs, None) or _Openings(self._nodes, needs)
        if len(self._openings) > SIZES_KEPT:
            del self._openings[next(iter(self._openings))]
        chosen = openings.first()
        return chosen[-1][0], tuple((self._nodes.hosts[opening[-1]].name, needs.shape[0][0]) for opening in chosen)

    def _for_several_sizes(self, needs: Needs) -> tuple[float, Slots]:
        """It keeps the nodes that it finds first: packing mixed sizes is a heuristic, and might lose them again."""
        if self._last:
            return max(_time_with_room(*kept) for kept in self._last.footprint.items()), self._last.slots

        def place_at(time: float) -> Slots | None:
            future = Nodes(host.node for host in self._nodes.open)
            for host, twin in zip(self._nodes.open, future.hosts, strict=True):
                future.set_free(twin, host.free_at(time))
            return future.place(needs)

        times = sorted({-NEVER, NEVER, *(end for host in self._nodes.open for end, _ in host.held.values())})
        start = times[bisect.bisect(times, False, hi=len(times) - 1, key=lambda time: place_at(time) is not None)]
        slots = place_at(start)
        assert slots is not None
        return start, slots


def _openings(host: Host, need: Resources, most: int, exclusive: bool) -> list[Opening]:
    """Among nodes that open at the same time, the one that lacks least comes first.

    Behind jobs with no time limit, that keeps the choice on the nodes that have begun to empty.
    """
    openings: list[Opening] = []
    most, free = min(most, host.capacity.room_for(need)), host.free
    ends = sorted(host.held.values(), reverse=True)
    time = -NEVER
    for tasks in range(1, most + 1):
        wanted = host.capacity if exclusive else need * tasks
        while not free.room_for(wanted):
            time, amount = ends.pop()
            free += amount
        gpus, millicpus, memory, _ = wanted - host.free
        openings.append((time, max(0, gpus), max(0, millicpus), max(0, memory), host.number))
    return openings


def _time_with_room(host: Host, amount: Resources) -> float:
    return _openings(host, amount, 1, exclusive=False)[0][0]
