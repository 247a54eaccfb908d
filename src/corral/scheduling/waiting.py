"""The requests that wait, kept so that a pass looks at each distinct kind and not at each job.

Requests with the same queue and needs are a `Group`, and those of one user in it a `Lane`.
"""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

from corral.scheduling.pools import Pool
from corral.scheduling.requests import ENDLESS, Needs, Request, RequestId


class Entry(NamedTuple):
    """Sorts by rank, then by age. An element that waits by itself goes before the rest of its array."""

    rank: float
    job: int
    role: str
    position: int
    request: Request


class Group:
    __slots__ = ("lanes", "needs", "queue", "total")

    def __init__(self, queue: str, needs: Needs) -> None:
        self.queue, self.needs, self.total = queue, needs, needs.total
        self.lanes: dict[str, Lane] = {}


class Lane:
    __slots__ = ("_by_limit", "entries", "group", "pools", "shortest", "user")

    def __init__(self, group: Group, user: str, pools: tuple[Pool, ...]) -> None:
        self.group, self.user, self.pools = group, user, pools
        self.entries: list[Entry] = []
        self.shortest = 0.0
        self._by_limit: dict[float, list[Entry]] = {}

    def add(self, entry: Entry) -> None:
        limit = entry.request.time_limit
        self.shortest = min(self.shortest, limit) if self.entries else limit
        bisect.insort(self.entries, entry)
        bisect.insort(self._by_limit.setdefault(limit, []), entry)

    def remove(self, entry: Entry) -> None:
        limit = entry.request.time_limit
        for entries in (self.entries, self._by_limit[limit]):
            del entries[bisect.bisect_left(entries, entry)]
        if not self._by_limit[limit]:
            del self._by_limit[limit]
            if limit == self.shortest:
                self.shortest = min(self._by_limit, default=0.0)

    def first_shortest(self) -> Entry:
        return self._by_limit[self.shortest][0]

    def first_within(self, seconds: float) -> Entry | None:
        """The first whose time limit is at most this."""
        if self.shortest > seconds:
            return None
        if self.entries[0].request.time_limit <= seconds:
            return self.entries[0]
        return min(entries[0] for limit, entries in self._by_limit.items() if limit <= seconds)


class Waiting:
    """Holds the requests that could start if there were room."""

    def __init__(self, pools_of: Callable[[str, str], tuple[Pool, ...]]) -> None:
        self.groups: dict[tuple[str, Needs], Group] = {}
        self.entries: dict[RequestId, tuple[Entry, Lane]] = {}
        self.by_user: dict[str, list[Lane]] = {}
        self.work = 0  # GPU-seconds asked
        self._unsorted: set[str] = set()
        self._pools_of = pools_of

    def add(self, entry: Entry) -> None:
        request = entry.request
        if (group := self.groups.get(key := (request.queue, request.needs))) is None:
            group = self.groups[key] = Group(*key)
        if (lane := group.lanes.get(request.user)) is None:
            lane = group.lanes[request.user] = Lane(group, request.user, self._pools_of(request.queue, request.user))
            self.by_user.setdefault(request.user, []).append(lane)
        lane.add(entry)
        self.work += _work(request, group)
        self.entries[request.id] = (entry, lane)
        if lane.entries[0] is entry:
            self._unsorted.add(lane.user)

    def discard(self, request_id: RequestId) -> None:
        if (found := self.entries.pop(request_id, None)) is None:
            return
        entry, lane = found
        lane.remove(entry)
        self.work -= _work(entry.request, lane.group)
        self._unsorted.add(lane.user)
        if not lane.entries:
            del lane.group.lanes[lane.user]
            self.by_user[lane.user].remove(lane)
            if not lane.group.lanes:
                del self.groups[lane.group.queue, lane.group.needs]
            if not self.by_user[lane.user]:
                del self.by_user[lane.user]

    def lanes_of(self, user: str) -> list[Lane]:
        """In the order of their first entries."""
        if user in self._unsorted:
            self._unsorted.discard(user)
            self.by_user[user].sort(key=lambda lane: lane.entries[0])
        return self.by_user[user]


def _work(request: Request, group: Group) -> int:
    return len(request.copies) * max(1, group.total.gpus) * math.ceil(min(request.time_limit, ENDLESS))


def entry_for(request: Request, rank: float) -> Entry:
    job, role, element = request.id
    return Entry(rank, job, role, 2**62 if element is None else element, request)
