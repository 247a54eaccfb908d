"""Which borrowed jobs make way for a job within its queue's guarantee: the fewest, and then the cheapest.

Each node's victims are the best possible, unless it has too many to try. A gang takes the best node for one task after
another, and then spares every victim that it can do without.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from corral.model.resources import NOTHING, Resources
from corral.scheduling.books import Books, total_of
from corral.scheduling.nodes import Host, largest_first
from corral.scheduling.requests import Request, Slots, Unit

MAX_TRIES = 500  # sets of victims on one node


class Choice(NamedTuple):
    number: int  # of victims
    cost: float
    left_over: int  # GPUs
    host: int
    victims: tuple[Unit, ...]


class Reclaim:
    def __init__(self, books: Books, request: Request, at_most: Mapping[Host, Resources], now: float) -> None:
        self._books, self._at_most, self._now = books, at_most, now
        self._needs = books.nodes.applicable(request.needs)
        queues = dict.fromkeys(allocation.request.queue for allocation in books.allocations.values())
        borrowed = (unit for queue in queues if queue != request.queue for unit in books.pool(queue).borrowed())
        hoarders = (
            unit
            for unit, one in books.allocations.items()
            if books.hoards(one.request.needs) and one.request.queue != request.queue
        )
        self._borrowed = {unit for unit in (*borrowed, *hoarders) if unit not in books.claims}
        self._going = {unit for unit, allocation in books.allocations.items() if allocation.leaving}
        self._taken: dict[Host, Resources] = {}

    def plan(self) -> tuple[Slots, list[Unit]] | None:
        """Where the job goes and who must leave for that; None if no preemption would let it start."""
        if not self._borrowed and not self._going:
            return None
        needs, victims = self._needs, list[Unit]()
        chosen: list[Slots] = [()] * len(needs.shape)
        for part in largest_first(needs):
            need, count = needs.shape[part]
            choices = {host: self._choose(host, need) for host in self._books.nodes.open if host.suits(needs, need)}
            for _ in range(count):
                if (best := min(filter(None, choices.values()), default=None)) is None:
                    return None
                host = self._books.nodes.hosts[best.host]
                chosen[part] += ((host.name, need),)
                self._taken[host] = self._taken.get(host, NOTHING) + need
                self._going.update(best.victims)
                victims += best.victims
                for other in {
                    host,
                    *(one for unit in best.victims for one in self._books.hosts_of(unit)),
                } & choices.keys():
                    choices[other] = self._choose(other, need)
        for unit in sorted(victims, key=self._cost, reverse=True):
            self._going.remove(unit)
            if not all(self._left(host).holds(self._wanted(host, NOTHING)) for host in self._taken):
                self._going.add(unit)
        return sum(chosen, ()), [unit for unit in victims if unit in self._going]

    def _choose(self, host: Host, need: Resources) -> Choice | None:
        if self._needs.spread and host in self._taken:
            return None
        wanted, left = self._wanted(host, need), self._left(host)
        if not host.capacity.holds(self._taken.get(host, NOTHING) + need) or not self._at_most.get(host, wanted).holds(
            wanted
        ):
            return None

        def after(victims: Iterable[Unit]) -> Resources:
            return sum((host.held[unit][1] for unit in victims), left)

        costs = {unit: self._cost(unit) for unit in host.held if unit in self._borrowed and unit not in self._going}
        if not after(costs).holds(wanted):
            return None
        largest = sorted(costs, key=lambda unit: (host.held[unit][1], -costs[unit]), reverse=True)
        newest = list(reversed(costs))  # of equally cheap sets, the first found wins
        for size in range(len(costs) + 1):
            few = math.comb(len(costs), size) <= MAX_TRIES
            sets = (
                itertools.combinations(newest, size)
                if few
                else [sorted(newest, key=costs.__getitem__)[:size], largest[:size]]
            )
            if enough := [victims for victims in sets if after(victims).holds(wanted)]:
                best = min(enough, key=lambda victims: sum(map(costs.__getitem__, victims)))
                return Choice(
                    size, sum(map(costs.__getitem__, best)), (after(best) - wanted).gpus, host.number, tuple(best)
                )
        raise AssertionError("all of them together were enough")

    def _wanted(self, host: Host, more: Resources) -> Resources:
        return host.capacity if self._needs.exclusive else self._taken.get(host, NOTHING) + more

    def _left(self, host: Host) -> Resources:
        return sum((amount for unit, (_, amount) in host.held.items() if unit in self._going), host.free)

    def _cost(self, unit: Unit) -> float:
        """The work that would be lost, in GPU-seconds. A hundred CPUs count as a GPU."""
        allocation = self._books.allocations[unit]
        total = total_of(allocation)
        return (total.gpus + total.millicpus / 100_000) * (1 + max(0, self._now - allocation.started_at))
