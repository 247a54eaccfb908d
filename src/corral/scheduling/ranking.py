"""The order of waiting jobs. A rank is a time, and the earliest goes first.

It starts as the time of the submit, so waiting is all the ageing that a job needs. Everything that moves it is bounded.
"""

import math

from corral.model.cluster import Policy
from corral.scheduling.requests import NEVER, Request
from corral.scheduling.waiting import Entry

HOUR = 3600.0
DAY = 24 * HOUR
PRIORITY_STEP = 3 * DAY  # each point counts as this much waiting, which outweighs any difference in size
MAX_SIZE_PENALTY = 2 * DAY
SMALL_SIZE = 4 * HOUR  # up to about here the penalty is proportional to the size
LARGEST_SIZE = 30 * DAY
MAX_SHARE_PENALTY = 2 * DAY
MAX_AGE_LOST = 14 * DAY
FIRM_WITHIN = 4 * HOUR
FIRM_AFTER = DAY


class Ranking:
    def __init__(self, policy: Policy, cluster_gpus: int) -> None:
        self._plain, self._gpus = policy is not Policy.DEFAULT, max(1, cluster_gpus)

    def of_request(self, request: Request, gpus: int, overdue: bool = False) -> float:
        """Small jobs get a head start. On a logarithmic scale, hours are told apart as well as weeks are.

        GPUs count by their square root: a wide job already waits longer, for its nodes to empty. An overdue job
        is forgiven half of its size.
        """
        rank = request.submitted_at - request.priority * PRIORITY_STEP
        if self._plain:
            return rank
        size = min(LARGEST_SIZE, math.sqrt(max(1, gpus)) * request.time_limit)
        penalty = MAX_SIZE_PENALTY * math.log1p(size / SMALL_SIZE) / math.log1p(LARGEST_SIZE / SMALL_SIZE)
        return rank + (penalty / 2 if overdue else penalty)

    def for_backfill(self, rank: float, entry: Entry) -> float:
        """Gaps go to the smallest jobs whatever their age. Age is what wins the reservation."""
        return rank if self._plain else rank - entry.request.submitted_at

    def is_firm(self, request: Request, start: float, now: float) -> bool:
        """Whether a reservation stands against jobs that come later but rank earlier.

        A distant one does not at first, or any wide job that arrives at an empty line would void their head start.
        """
        return self._plain or start == NEVER or start - now <= FIRM_WITHIN or now - request.submitted_at >= FIRM_AFTER

    def of_user(self, head: Entry | None, use: float, users: int, now: float) -> float:
        """What is added to the ranks of all a user's jobs. `head` is the first of them, and `users` compete.

        A user who has an equal share of the GPUs loses the benefit of being small and of having waited, and one who
        has less loses that part of it. Otherwise a backlog would block every newcomer.
        """
        if self._plain or not use:
            return 0.0
        share = use / self._gpus
        waited = now - head.rank - head.request.priority * PRIORITY_STEP if head else 0.0
        return MAX_SHARE_PENALTY * share + min(1.0, share * users) * (
            MAX_SIZE_PENALTY + min(max(0.0, waited), MAX_AGE_LOST)
        )
