"""The scheduler. The live server, the forecast and the simulator all run this one object."""

from collections.abc import Mapping
from dataclasses import replace

from corral.model.resources import Resources
from corral.scheduling import churn, misfits
from corral.scheduling.books import Books, Setup, Vigil
from corral.scheduling.outlook import Outlook
from corral.scheduling.planning import Pass
from corral.scheduling.reasons import Reasons
from corral.scheduling.requests import NEVER, Allocation, Needs, Plan, Request, RequestId, Slots, Unit
from corral.scheduling.reservations import Timetable
from corral.scheduling.shares import Usage

__all__ = ["Scheduler", "Setup"]


class Scheduler:
    """`submit` and `occupy` replace an entry with the same id. Nothing is decided until `plan`."""

    def __init__(self, setup: Setup, usage: Mapping[str, Usage] | None = None) -> None:
        self.books = Books(setup, usage or {})
        self._timetable = Timetable(self.books.nodes)

    def configure(self, setup: Setup) -> None:
        """Change nodes, queues or the policy. What runs goes on. Only new queues or a new policy reopen the line."""
        if replace(setup, nodes=self.books.setup.nodes) != self.books.setup:
            self._rebuild(setup, None)
        else:
            self._change_nodes(setup)

    @property
    def due(self) -> float | None:
        """When to plan again even if nothing happens."""
        return self.books.vigil.until if self.books.vigil else None

    def _change_nodes(self, setup: Setup, may_wait: bool = True) -> None:
        old = self.books
        first, slots = self._reserved()
        vigil = churn.vigil(old, setup, first, slots) if first and may_wait else None
        if not churn.absorb(old, setup, vigil):
            self._rebuild(setup, vigil)
            books = self.books
            books.first, books.firm = old.first, old.firm
            books.holders = {books.pool(pool.queue, pool.user): holder for pool, holder in old.holders.items()}
        if first:
            self._timetable.resume(first, slots)

    def _reserved(self) -> tuple[Request | None, Slots]:
        """The first in line, and the nodes that are kept for it."""
        books = self.books
        if not (found := books.first and books.waiting.entries.get(books.first)):
            return None, ()
        first = found[0].request
        if books.vigil and books.vigil.needs == first.needs:
            return first, books.vigil.slots
        return first, self._timetable.reserve(first, -NEVER).slots

    def _rebuild(self, setup: Setup, vigil: Vigil | None) -> None:
        old = self.books
        for unit in list(old.claims):  # the next plan claims the same room again, if it may
            old.put_back(unit)
        books = Books(setup, old.shares.usage, vigil)
        books.touched, books.shares.unsaved = old.touched, old.shares.unsaved
        books.patience = old.patience
        books.patience.unwatch_all()
        for allocation in old.allocations.values():
            books.occupy(allocation)
        for requests in old.requests.values():
            for request in requests.values():
                books.add(request)
        self.books, self._timetable = books, Timetable(books.nodes)

    def submit(self, request: Request) -> None:
        books = self.books
        for unit in self._claims_of(request.id):
            if unit.copy in request.copies:
                request = request._replace(copies=request.copies.without(unit.copy))
            else:
                books.release(unit)
        if not request.copies:
            books.remove(request.id)
            return
        for promised in [books.first, *books.holders.values()] if books.request(request.id) is None else ():
            if promised and (other := books.request(promised)) and request.priority > other.priority:
                books.end_promises(promised)  # only a higher priority reopens the question of who comes first
        books.add(request)

    def withdraw(self, request_id: RequestId) -> None:
        for unit in self._claims_of(request_id):
            self.books.release(unit)
        self.books.remove(request_id)
        self.books.end_promises(request_id)

    def occupy(self, allocation: Allocation) -> None:
        self.books.occupy(allocation)

    def release(self, unit: Unit) -> None:
        self.books.release(unit)

    def plan(self, now: float) -> Plan:
        """From here on the starts count as running, and the preempted as leaving."""
        if vigil := self.books.vigil:
            if vigil.until is None:
                self.books.vigil = vigil._replace(until=now + churn.VIGIL)
            elif vigil.until <= now:
                self._change_nodes(self.books.setup, may_wait=False)
        books = self.books
        books.advance_overdue(now)
        planned = Pass(books, self._timetable, now)
        planned.run()
        books.patience.follow(books.waiting.work, now)
        books.shares.settle(now)
        held = tuple((one, bool((r := books.request(one)) and books.is_held(r))) for one in books.touched)
        books.touched.clear()
        return Plan(tuple(planned.starts), tuple(planned.preemptions), held)

    def misfit(self, needs: Needs, queue: str) -> str | None:
        """Why this could never start. It reads only what never changes, so any thread may ask."""
        books = self.books
        return misfits.explain(books.idle, books.queue(queue), needs, books.members)

    def reasons(self, now: float) -> Reasons:
        """Valid until the next change."""
        return Reasons(self.books, self.outlook(now))

    def outlook(self, now: float) -> Outlook:
        return Outlook(self.books, self._timetable, now, {})

    def free(self, node: str) -> Resources:
        """What no running task holds."""
        host = self.books.nodes.by_name[node]
        free = sum((host.held[unit][1] for unit in self.books.claims if unit in host.held), host.free)
        return free._replace(tasks=0)

    def _claims_of(self, request_id: RequestId) -> list[Unit]:
        return [unit for unit, claim in self.books.claims.items() if claim.request.id == request_id]
