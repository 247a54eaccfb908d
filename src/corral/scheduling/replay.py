"""Runs a scheduler through time, standing in for the nodes. The forecast and the simulator share it."""

import heapq
from collections.abc import Callable

from corral.model.indices import IndexSet
from corral.scheduling.requests import NEVER, Allocation, Plan, RequestId, Unit
from corral.scheduling.scheduler import Scheduler


class Replay:
    def __init__(
        self, scheduler: Scheduler, end_of: Callable[[Allocation], float], returning: frozenset[Unit] = frozenset()
    ) -> None:
        """`end_of` says when a unit really ends, which the scheduler never learns in advance.

        `returning` are running units that will wait again when they end.
        """
        self._scheduler, self._end_of = scheduler, end_of
        self._returning = set(returning)
        self._ends: dict[Unit, float] = {}
        self._heap: list[tuple[float, Unit]] = []
        for unit, allocation in scheduler.books.allocations.items():
            if unit not in scheduler.books.claims:
                self._end_at(unit, end_of(allocation))

    @property
    def next_end(self) -> float:
        while self._heap and self._ends.get(self._heap[0][1]) != self._heap[0][0]:  # preempted since
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else NEVER

    def finish(self, now: float) -> list[tuple[Allocation, bool]]:
        """Release all that has ended by now. Returns each, and whether its work is done."""
        ended = []
        while self.next_end <= now:
            unit = heapq.heappop(self._heap)[1]
            del self._ends[unit]
            allocation = self._scheduler.books.allocations[unit]
            self._scheduler.release(unit)
            ended.append((allocation, unit not in self._returning))
            if unit in self._returning:
                self._returning.remove(unit)
                again = RequestId(unit.job, unit.role, unit.copy)
                self._scheduler.submit(allocation.request._replace(id=again, copies=IndexSet.of([unit.copy])))
        return ended

    def plan(self, now: float) -> Plan:
        plan = self._scheduler.plan(now)
        for start in plan.starts:
            self._end_at(start.unit, self._end_of(start))
        for unit, _ in plan.preemptions:
            if (deadline := now + self._scheduler.books.setup.grace) < self._ends[unit]:  # it takes all of its grace
                self._returning.add(unit)
                self._end_at(unit, deadline)
        return plan

    def _end_at(self, unit: Unit, time: float) -> None:
        self._ends[unit] = time
        if time < NEVER:
            heapq.heappush(self._heap, (time, unit))
