"""One pass of the scheduler."""

from collections.abc import Mapping

from corral.model.cluster import Policy
from corral.model.resources import NOTHING, Resources
from corral.scheduling.books import Books
from corral.scheduling.nodes import Host
from corral.scheduling.outlook import Order, Outlook
from corral.scheduling.packing import pack
from corral.scheduling.reclaim import Reclaim
from corral.scheduling.requests import NEVER, Allocation, Preemption, Request, RequestId, Slots, Unit
from corral.scheduling.reservations import Timetable
from corral.scheduling.waiting import Group

_NOBODY = RequestId(-1)


class Pass:
    def __init__(self, books: Books, timetable: Timetable, now: float) -> None:
        self._books, self._timetable, self._now = books, timetable, now
        self._penalties: dict[str, float] = {}
        self.starts: list[Allocation] = []
        self.preemptions: list[Preemption] = []

    def run(self) -> None:
        """Each step serves at most one job, and then the line is looked at afresh."""
        books = self._books
        self._settle_claims()
        while books.waiting.entries:
            kept = books.first = books.first if books.firm else None
            outlook = Outlook(books, self._timetable, self._now, self._penalties)
            first = outlook.first.request if outlook.first else None
            books.first = first.id if first else None
            books.firm = books.firm and books.first == kept
            books.holders = {pool: entry.request.id for pool, (entry, _) in outlook.holders.items()}
            if not (self._serve_guarantee(outlook) or self._serve_first(outlook) or self._backfill(outlook)):
                if first and not books.firm:
                    books.firm = books.ranking.is_firm(first, outlook.reservation.start, self._now)
                break

    def _settle_claims(self) -> None:
        """Start each claim whose victims have left. Drop one whose room is no longer coming."""
        books = self._books
        for unit, claim in list(books.claims.items()):
            hosts = books.hosts_of(unit)
            if not all(host.open and self._once_left(host).holds(NOTHING) for host in hosts):
                books.put_back(unit)
            elif all(self._without_later_claims(host, unit).holds(NOTHING) for host in hosts):
                self._start(unit, claim.request, claim.slots)

    def _without_later_claims(self, host: Host, unit: Unit) -> Resources:
        claims = [other for other in self._books.claims if other in host.held]
        return sum((host.held[other][1] for other in claims[claims.index(unit) + 1 :]), host.free)

    def _once_left(self, host: Host) -> Resources:
        allocations = self._books.allocations
        return sum((amount for unit, (_, amount) in host.held.items() if allocations[unit].leaving), host.free)

    def _serve_guarantee(self, outlook: Outlook) -> bool:
        """A job within its queue's guarantee goes ahead of a first in line that would borrow.

        Of the same queue it does so only by preempting. Free room goes to the first in line, which so cannot starve.
        """
        if not self._books.guaranteed or outlook.first_lane is None or self._entitled(outlook.first_lane.group):
            return False
        own, nodes = outlook.first_lane.group.queue, self._books.nodes
        groups = (group for group in self._books.waiting.groups.values() if self._entitled(group))
        found = [
            min(some)
            for group in groups
            if (group.queue != own or nodes.place(group.needs) is None)
            and (some := self._allowed(outlook, group, NEVER, False))
        ]
        return any(self._serve(entry.request, {}, entitled=True) for _, entry in sorted(found))

    def _serve_first(self, outlook: Outlook) -> bool:
        if outlook.first is None or outlook.first_lane is None:
            return False
        request, group = outlook.first.request, outlook.first_lane.group
        mixed = outlook.reservation if len(request.needs.shape) > 1 else None  # packing anew may miss these nodes
        if self._books.limited and not all(pool.admits(group.total) for pool in outlook.first_lane.pools):
            return False
        if mixed and all(host.free.room_for(amount) for host, amount in mixed.footprint.items()):
            self._start(self._take(request), request, mixed.slots)
            return True
        return self._serve(request, {}, self._entitled(group))

    def _backfill(self, outlook: Outlook) -> bool:
        """Serve the first job that cannot delay the reservation: it ends before, or takes only what is spare."""
        books = self._books
        if books.setup.policy is Policy.FIFO:
            return False
        found: list[tuple[bool, Order, Mapping[Host, Resources]]] = []
        for group in books.waiting.groups.values():
            entitled = self._entitled(group)
            fits = books.nodes.free.holds(group.total) and books.nodes.place(group.needs) is not None
            if not (fits or entitled):
                continue
            window, spare = (outlook.window(outlook.reservation.start), outlook.spare) if outlook.first else (NEVER, {})
            ways: list[tuple[float, Mapping[Host, Resources]]] = [(window, {})]
            if window < NEVER and (entitled or books.nodes.place(group.needs, spare)):
                ways.append((NEVER, spare))
            for longest, at_most in ways:
                if some := self._allowed(outlook, group, longest, True, fits):
                    found.append(
                        (not entitled, min((books.ranking.for_backfill(*one), one[1]) for one in some), at_most)
                    )
        found.sort(key=lambda one: one[:2])
        return any(self._serve(entry.request, at_most, not borrows) for borrows, (_, entry), at_most in found)

    def _allowed(
        self, outlook: Outlook, group: Group, window: float, with_first: bool, at_once: bool = True
    ) -> list[Order]:
        """Of the jobs that end within the window and that the limits allow, each user's first and shortest."""
        delay = 0.0 if at_once else self._books.setup.grace
        entries = [
            entry
            for entry, lane in outlook.holders.values()  # its own hold does not count against a job
            if lane.group is group
            and entry.request.time_limit + delay <= min(window, outlook.within_limits(entry.request, lane, with_first))
        ]
        for lane in group.lanes.values():
            if lane.shortest <= window:
                anyone = (
                    lane.entries[0].request._replace(id=_NOBODY) if self._books.limited else lane.entries[0].request
                )
                if entry := lane.first_within(min(window, outlook.within_limits(anyone, lane, with_first)) - delay):
                    entries += (entry, lane.first_shortest())
        return [outlook.order(entry) for entry in entries if entry is not outlook.first]

    def _entitled(self, group: Group) -> bool:
        return self._books.is_entitled(group.queue, group.needs, group.total)

    def _serve(self, request: Request, at_most: Mapping[Host, Resources], entitled: bool) -> bool:
        books, now = self._books, self._now
        if books.nodes.free.holds(request.needs.total) and (slots := self._place(request, at_most)):
            self._start(self._take(request), request, slots)
            return True
        if not entitled or (reclaimed := Reclaim(books, request, at_most, now).plan()) is None:
            return False
        slots, victims = reclaimed
        deadline = now + books.setup.grace
        for unit in victims:
            victim = books.allocations[unit]
            if victim in self.starts:  # of this very pass, so there is nothing to preempt yet
                self.starts.remove(victim)
                books.put_back(unit)
                continue
            books.occupy(victim._replace(leaving=True, ends_at=min(victim.ends_at, deadline)))
            self.preemptions.append(Preemption(unit, request))
        # The claim takes its room at once, so nobody else can, and starts when its nodes are out of debt.
        unit = self._take(request)
        books.occupy(claim := Allocation(unit, request, slots, now, deadline + request.time_limit))
        books.claims[unit] = claim
        if all(host.free.holds(NOTHING) for host in books.hosts_of(unit)):
            self._start(unit, request, slots)
        return True

    def _place(self, request: Request, at_most: Mapping[Host, Resources]) -> Slots | None:
        if self._books.setup.policy is Policy.DEFAULT:
            return pack(self._books.nodes, request, at_most, self._now)
        return self._books.nodes.place(request.needs, at_most)

    def _take(self, request: Request) -> Unit:
        copy = request.copies.first()
        if rest := request.copies.without(copy):
            self._books.add(request._replace(copies=rest))
        else:
            self._books.remove(request.id)
        self._books.end_promises(request.id)
        self._penalties.pop(request.user, None)
        return Unit(request.id.job, request.id.role, copy)

    def _start(self, unit: Unit, request: Request, slots: Slots) -> None:
        self.starts.append(Allocation(unit, request, slots, self._now, self._now + request.time_limit))
        self._books.occupy(self.starts[-1])
