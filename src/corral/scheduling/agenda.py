"""What holds resources and until when, and what is promised to those who wait."""

from enum import StrEnum
from typing import NamedTuple

from corral.model.resources import NOTHING, Resources
from corral.scheduling.books import total_of
from corral.scheduling.requests import Request
from corral.scheduling.scheduler import Scheduler


class Standing(StrEnum):
    RUNS = "runs"
    CLAIMS = "claims"  # it starts once those that it has preempted have left
    RESERVED = "reserved"  # it is first in line, and nodes are kept for it
    AWAITS_LIMIT = "awaits_limit"  # room within a limit of its queue is kept for it, but no nodes


class Booking(NamedTuple):
    standing: Standing
    job: int
    element: int  # counts only in an array
    amount: Resources
    start: float  # at the latest, and NEVER behind jobs with no time limit
    end: float  # likewise
    nodes: frozenset[str] = frozenset()


def bookings(scheduler: Scheduler, now: float) -> list[Booking]:
    books, outlook, found = scheduler.books, scheduler.outlook(now), []

    def promise(standing: Standing, to: Request, amount: Resources, start: float, nodes: frozenset[str]) -> None:
        found.append(Booking(standing, to.id.job, to.id.element or 0, amount, start, start + to.time_limit, nodes))

    for unit, one in books.allocations.items():
        amount, nodes = total_of(one), frozenset(name for name, _ in one.slots)
        if one.request.needs.exclusive:
            amount = sum(books.nodes.footprint(one.slots, exclusive=True).values(), NOTHING)
        if unit in books.claims:
            others = (books.allocations[other] for host in books.hosts_of(unit) for other in host.held)
            start = max([now, *(other.ends_at for other in others if other.leaving)])
            promise(Standing.CLAIMS, one.request, amount, start, nodes)
        else:
            found.append(Booking(Standing.RUNS, unit.job, unit.copy, amount, one.started_at, one.ends_at, nodes))
    if outlook.first:
        kept = outlook.reservation
        names = frozenset(host.name for host in kept.footprint)
        promise(Standing.RESERVED, outlook.first.request, sum(kept.footprint.values(), NOTHING), kept.start, names)
    for request in {entry.request.id: entry.request for entry, _ in outlook.holders.values()}.values():
        if not (outlook.first and outlook.first.request.id == request.id):
            total = request.needs.total
            start = max(pool.hold(total, now).start for pool in books.pools_of(request.queue, request.user))
            promise(Standing.AWAITS_LIMIT, request, total, start, frozenset())
    return found
