"""The use case that says who has had how many GPU-hours."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sqlalchemy import Engine

from corral.model.errors import Refusal
from corral.model.people import parse_name
from corral.service.callers import Caller
from corral.store.gpu_time import Spent, gpu_time

__all__ = ["AccountingService", "Spent", "Statement"]

SLOW = 0.25  # seconds. A statement that took longer is given again for a while
REST = 30  # that while, in multiples of what it took


class Share(NamedTuple):
    name: str | None
    gpu_hours: float
    jobs: int


@dataclass(frozen=True, slots=True)
class Statement:
    user: str | None  # None: everybody
    made_at: float
    lines: tuple[Spent, ...]  # the largest first

    @property
    def gpu_hours(self) -> float:
        return sum(line.gpu_hours for line in self.lines)

    @property
    def jobs(self) -> int:
        return sum(line.jobs for line in self.lines)

    def by(self, key: Literal["user", "queue", "project"]) -> list[Share]:
        groups: defaultdict[str | None, list[Spent]] = defaultdict(list)
        for line in self.lines:
            groups[getattr(line, key)].append(line)
        shares = (
            Share(name, sum(line.gpu_hours for line in lines), sum(line.jobs for line in lines))
            for name, lines in groups.items()
        )
        return sorted(shares, key=lambda share: -share.gpu_hours)


@dataclass(slots=True)
class AccountingService:
    engine: Engine
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # so that statements take one thread at most
    _kept: dict[tuple[float, float, str | None], tuple[float, Statement]] = field(default_factory=dict)

    async def statement(self, caller: Caller, since: float, until: float, user: str | None = None) -> Statement:
        """Without `user`, an admin gets everybody's, and others their own. A removed user still has theirs."""
        if user not in (None, caller.name):
            caller.must_be_admin("see another user's GPU-hours")
        if until <= since:
            raise Refusal("The period must end after it begins.")
        user = (user and parse_name(user)) if caller.admin else caller.name
        async with self._turn:
            now, key = time.time(), (since, until, user)
            self._kept = {asked: kept for asked, kept in self._kept.items() if kept[0] > now}
            if key in self._kept:
                return self._kept[key][1]
            lines = await asyncio.to_thread(gpu_time, self.engine, since, min(until, now), user)
            statement = Statement(user, now, tuple(sorted(lines, key=lambda line: -line.gpu_hours)))
            if (took := time.time() - now) > SLOW:
                self._kept[key] = (now + REST * took, statement)
            return statement
