"""Limits that jobs share: a queue's maximum and guarantee, and a user's GPUs in a queue."""

from typing import NamedTuple

from corral.model.resources import NOTHING, Quota, Resources
from corral.scheduling.requests import NEVER, Unit


class Hold(NamedTuple):
    """Room that is kept for a waiting job from `start` on. What runs past then must fit into `spare`."""

    start: float
    spare: Resources


class Pool:
    __slots__ = ("_guaranteed", "ceiling", "guarantee", "held", "is_limited", "limit", "queue", "used", "user")

    def __init__(self, queue: str, user: str | None, limit: Quota, guarantee: Quota) -> None:
        self.queue, self.user, self.limit, self.guarantee = queue, user, limit, guarantee
        self.ceiling, self._guaranteed = limit.ceiling, guarantee.ceiling
        self.is_limited = bool(limit.stated)
        self.used = NOTHING
        self.held: dict[Unit, tuple[float, Resources]] = {}  # until when, and how much; the oldest first

    def take(self, unit: Unit, amount: Resources, until: float) -> None:
        """A unit that is already here keeps its age."""
        self.used += amount - self.held[unit][1] if unit in self.held else amount
        self.held[unit] = (until, amount)

    def give_back(self, unit: Unit) -> None:
        self.used -= self.held.pop(unit)[1]

    def admits(self, need: Resources) -> bool:
        return (self.ceiling - self.used).room_for(need) > 0

    def hold(self, need: Resources, not_before: float) -> Hold:
        left, start = self.ceiling - self.used, not_before
        spare_now = left - need
        for end, amount in sorted(self.held.values()):
            if end > start:
                if left.room_for(need):
                    break
                start = end
            left += amount
        return Hold(start, spare_now if start == NEVER else left - need)

    def guarantees(self, need: Resources) -> bool:
        """Whether a job that started now would lie within the guarantee."""
        return self._covers(self.used + need, need)

    def borrowed(self) -> list[Unit]:
        """The units outside the guarantee, which goes to the oldest.

        A unit that starts within it so stays within it, and is never preempted. That is why no two queues can
        evict each other in a loop.
        """
        borrowed, total = [], NOTHING
        for unit, (_, amount) in self.held.items():
            total += amount
            if not self._covers(total, amount):
                borrowed.append(unit)
        return borrowed

    def _covers(self, total: Resources, need: Resources) -> bool:
        return self._guaranteed.holds(total) and any(g and n for g, n in zip(self.guarantee, need, strict=False))
