"""The scheduler: strict priority order, and the oldest job first among equals."""

import bisect
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from corral.model.resources import Node, Resources
from corral.scheduling import reasons
from corral.scheduling.placement import place
from corral.scheduling.requests import Allocation, Plan, Reason, Request, RequestId, Shape, Unit

Rank = tuple[int, int, str, int]


class Scheduler:
    """Holds what waits and what runs. `submit` and `occupy` replace an entry with the same id."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._capacity = {node.name: node.capacity for node in nodes}
        self._free = dict(self._capacity)
        self._requests: dict[RequestId, Request] = {}
        self._order: list[tuple[Rank, RequestId]] = []
        self._allocations: dict[Unit, Allocation] = {}
        self._running: Counter[int] = Counter()
        self._blocker: Request | None = None

    def submit(self, request: Request) -> None:
        self.withdraw(request.id)
        self._requests[request.id] = request
        bisect.insort(self._order, (_rank(request), request.id))

    def withdraw(self, request_id: RequestId) -> None:
        if request := self._requests.pop(request_id, None):
            del self._order[bisect.bisect_left(self._order, (_rank(request), request_id))]

    def occupy(self, allocation: Allocation) -> None:
        self.release(allocation.unit)
        self._allocations[allocation.unit] = allocation
        self._running[allocation.unit.job] += 1
        self._count(allocation, -1)

    def release(self, unit: Unit) -> None:
        if allocation := self._allocations.pop(unit, None):
            self._running[unit.job] -= 1
            if not self._running[unit.job]:
                del self._running[unit.job]
            self._count(allocation, +1)

    def plan(self, now: float) -> Plan:
        """Start all that can start. The starts count as running from here on."""
        starts = []
        position, self._blocker = 0, None
        while position < len(self._order):
            request = self._requests[self._order[position][1]]
            if self._capped(request):
                position += 1
            elif slots := place(request.shape, self._free):
                starts.append(self._start(request, slots))
            elif self.misfit(request.shape):  # the nodes have shrunk since it was accepted: it must not block others
                position += 1
            else:
                self._blocker = request
                break
        return Plan(tuple(starts))

    def misfit(self, shape: Shape) -> str | None:
        return reasons.misfit(shape, self._capacity)

    def explain(self, request: Request) -> Reason | None:
        """Why the request waits, or would wait if it were submitted. None if it can start."""
        if self._capped(request):
            return Reason("array_limit", f"The array runs at most {request.max_running} at a time.")
        if misfit := self.misfit(request.shape):
            return Reason("too_large", misfit)
        if place(request.shape, self._free) is None:
            return Reason("resources", reasons.shortfall(request.shape, self._free))
        if self._blocker and _rank(self._blocker) < _rank(request):
            return Reason("jobs_ahead", f"Job {self._blocker.id.job} is ahead of it, and waits for resources.")
        return None

    def free(self, node: str) -> Resources:
        return self._free[node]

    def _capped(self, request: Request) -> bool:
        return request.max_running is not None and self._running[request.id.job] >= request.max_running

    def _start(self, request: Request, slots: tuple[tuple[str, Resources], ...]) -> Allocation:
        copy = request.copies.first()
        if rest := request.copies.without(copy):
            self._requests[request.id] = replace(request, copies=rest)
        else:
            self.withdraw(request.id)
        allocation = Allocation(Unit(request.id.job, request.id.role, copy), slots)
        self.occupy(allocation)
        return allocation

    def _count(self, allocation: Allocation, sign: int) -> None:
        for node, need in allocation.slots:
            if node in self._free:  # a task may outlive its node's entry in the settings
                self._free[node] += need * sign


def _rank(request: Request) -> Rank:
    # An element that waits for a retry goes before the rest of its array.
    job, role, element = request.id
    return -request.priority, job, role, 2**62 if element is None else element
