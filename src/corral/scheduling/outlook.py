"""Who is first in line at one moment, and what must be kept free for those who wait.

The first job that only lacks nodes has the reservation. A job ahead of it that a limit holds back has a hold on that
limit instead, so that it blocks no other queue, and smaller jobs cannot keep the limit full for ever.
"""

import heapq
from collections.abc import Iterator
from functools import cached_property

from corral.model.resources import Resources
from corral.scheduling.books import Books
from corral.scheduling.nodes import Host
from corral.scheduling.pools import Hold, Pool
from corral.scheduling.requests import NEVER, Request
from corral.scheduling.reservations import Reservation, Timetable
from corral.scheduling.waiting import Entry, Lane

Order = tuple[float, Entry]


class Outlook:
    """Valid until the books change."""

    def __init__(self, books: Books, timetable: Timetable, now: float, penalties: dict[str, float]) -> None:
        """`penalties` is a cache by user, which a pass keeps from one step to the next."""
        self._books, self._timetable, self.now = books, timetable, now
        self._penalties = penalties
        self._holds: dict[tuple[Pool, bool], Hold] = {}
        self.holders: dict[Pool, tuple[Entry, Lane]] = {}
        found = self._survey()
        self.first, self.first_lane = found[0] if found else None, found[1] if found else None

    def penalty(self, user: str) -> float:
        if (penalty := self._penalties.get(user)) is None:
            books = self._books
            head = books.waiting.lanes_of(user)[0].entries[0] if user in books.waiting.by_user else None
            use = books.shares.of(user, self.now)
            penalty = self._penalties[user] = books.ranking.of_user(head, use, self._users, self.now)
        return penalty

    def order(self, entry: Entry) -> Order:
        return entry.rank + self.penalty(entry.request.user), entry

    @cached_property
    def _users(self) -> int:
        return len(self._books.waiting.by_user.keys() | self._books.shares.gpus.keys())

    @cached_property
    def reservation(self) -> Reservation:
        assert self.first is not None
        assert self.first_lane is not None
        request, need, vigil = self.first.request, self.first_lane.group.total, self._books.vigil
        if vigil and vigil.needs == request.needs:
            return Reservation(NEVER, vigil.slots, self._books.nodes.footprint(vigil.slots, exclusive=False))
        reservation = self._timetable.reserve(request, self.now)
        for pool in self.first_lane.pools if self._books.limited else ():
            if not pool.admits(need):  # filled by jobs that were let in because they end in time
                reservation = reservation._replace(start=pool.hold(need, reservation.start).start)
        return reservation

    @cached_property
    def spare(self) -> dict[Host, Resources]:
        return self.reservation.spare()

    def window(self, start: float) -> float:
        """How long a job may run and be sure to have ended by `start`."""
        return 0.0 if start == NEVER else start - self.now

    def holds_against(
        self, request: Request, need: Resources, with_first: bool
    ) -> Iterator[tuple[Request, Pool, Hold]]:
        """The holds of other jobs that leave no room for `need` once they start, and whose they are."""
        for pool in self._books.pools_of(request.queue, request.user) if self._books.limited else ():
            owners = [(self.holders[pool][0].request, False)] if pool in self.holders else []
            if with_first and self.first and self.first_lane and pool in self.first_lane.pools and pool.is_limited:
                owners.append((self.first.request, True))
            for owner, is_first in owners:
                if owner.id == request.id:
                    continue
                if (pool, is_first) not in self._holds:
                    start = self.reservation.start if is_first else self.now
                    self._holds[pool, is_first] = pool.hold(owner.needs.total, start)
                if not self._holds[pool, is_first].spare.room_for(need):
                    yield owner, pool, self._holds[pool, is_first]

    def within_limits(self, request: Request, lane: Lane, with_first: bool) -> float:
        """The longest that the job may run as far as limits go; 0 if they do not let it start."""
        if not self._books.limited:
            return NEVER
        need = lane.group.total
        if not all(pool.admits(need) for pool in lane.pools):
            return 0.0
        holds = self.holds_against(request, need, with_first)
        return min((self.window(hold.start) for _, _, hold in holds), default=NEVER)

    def _survey(self) -> tuple[Entry, Lane] | None:
        books = self._books
        first = books.waiting.entries.get(books.first) if books.first else None
        if first and not books.limited:
            return first
        for holder in dict.fromkeys(books.holders.values()):
            if found := books.waiting.entries.get(holder):
                first = first or (found if self._may_start(*found) else None)
                self._hold(found, [pool for pool, owner in books.holders.items() if owner == holder])
        for lane in self._lanes_in_order():
            if (found := (lane.entries[0], lane)) == first or self._may_start(*found):
                return first or found
            self._hold(found, [pool for pool in lane.pools if not pool.admits(lane.group.total)])
        return first

    def _may_start(self, entry: Entry, lane: Lane) -> bool:
        return entry.request.time_limit <= self.within_limits(entry.request, lane, with_first=False)

    def _hold(self, found: tuple[Entry, Lane], pools: list[Pool]) -> None:
        for pool in pools:
            self.holders.setdefault(pool, found)

    def _lanes_in_order(self) -> Iterator[Lane]:
        waiting = self._books.waiting
        heads = [(self.order(waiting.lanes_of(user)[0].entries[0]), user, 0) for user in waiting.by_user]
        heapq.heapify(heads)
        while heads:
            _, user, position = heapq.heappop(heads)
            lanes = waiting.by_user[user]
            yield lanes[position]
            if position + 1 < len(lanes):
                heapq.heappush(heads, (self.order(lanes[position + 1].entries[0]), user, position + 1))
