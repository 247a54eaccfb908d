"""When a job is overdue: it has waited longer than anyone lately would have, had all been served in turn.

A head start that suits a cluster where jobs wait for days is far too long where they wait for hours. So the measure is
an imaginary line, which gets the same work as the real one and loses it as fast, but always from its front. The real
order has little effect on that line, so putting jobs off does not make longer waits look normal.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterator

from corral.scheduling.requests import NEVER, Request

LEAST = 12 * 3600.0  # nobody is overdue sooner
TOLERANCE = 1.1
HALF_LIFE = 30 * 24 * 3600.0  # of the longest wait
MOST_AT_ONCE = 1000  # a burst that falls due together is spread over several plans


class Patience:
    def __init__(self) -> None:
        self._line: deque[tuple[float, int]] = deque()  # since when, and how much work; the oldest first
        self._work = 0
        self._longest, self._at = 0.0, -NEVER
        self._cutoff = -NEVER  # of submit times. It never goes back, so a job stays overdue
        self._watched: list[tuple[float, int]] = []  # a heap of submit times and jobs, some of which have left

    def is_overdue(self, request: Request) -> bool:
        return request.submitted_at < self._cutoff

    def watch(self, request: Request) -> None:
        if not self.is_overdue(request):
            heapq.heappush(self._watched, (request.submitted_at, request.id.job))

    def unwatch_all(self) -> None:
        self._watched.clear()

    def follow(self, work: int, now: float) -> None:
        """`work` is all that waits now."""
        if work > self._work:
            self._line.append((now, work - self._work))
            self._work = work
        while self._work > work:
            since, amount = self._line.popleft()
            served = min(amount, self._work - work)
            self._work -= served
            if served < amount:
                self._line.appendleft((since, amount - served))

    def fall_due(self, now: float) -> Iterator[int]:
        """The jobs that have become overdue since the last call."""
        faded = self._longest * math.exp2(min(0, self._at - now) / HALF_LIFE)
        self._longest, self._at = max(faded, now - self._line[0][0] if self._line else 0.0), now
        self._cutoff = max(self._cutoff, now - max(LEAST, TOLERANCE * self._longest))
        for _ in range(MOST_AT_ONCE):
            if not self._watched or self._watched[0][0] >= self._cutoff:
                break
            yield heapq.heappop(self._watched)[1]
