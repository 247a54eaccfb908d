"""Each user's recent use of GPUs, which fades with time."""

import math
from collections.abc import Mapping
from typing import NamedTuple

HALF_LIFE = 6 * 3600.0


class Usage(NamedTuple):
    """`average` is the number of GPUs held, averaged with weights that halve every `HALF_LIFE` into the past."""

    average: float = 0.0
    at: float = 0.0
    gpus: int = 0  # held since `at`

    def by(self, now: float) -> float:
        return self.gpus + (self.average - self.gpus) * math.exp2(min(0, self.at - now) / HALF_LIFE)


class Shares:
    def __init__(self, known: Mapping[str, Usage]) -> None:
        self.usage = dict(known)
        self.unsaved: set[str] = set()  # for whoever stores `usage` to clear
        self.gpus: dict[str, int] = {}  # of the users who hold any
        self._changed = dict.fromkeys(known)  # jobs may have ended since `known` was saved

    def count(self, user: str, gpus: int) -> None:
        """It takes effect at the next `settle`, which knows the time."""
        if gpus:
            if held := self.gpus.pop(user, 0) + gpus:
                self.gpus[user] = held
            self._changed[user] = None

    def of(self, user: str, now: float) -> float:
        """The GPUs that count against the user: the recent average, or what they hold or have just held if more."""
        usage = self.usage.get(user) or Usage()
        return max(usage.by(now), usage.gpus, self.gpus.get(user, 0))

    def settle(self, now: float) -> None:
        for user in self._changed:
            usage = self.usage.get(user) or Usage(at=now)
            if (gpus := self.gpus.get(user, 0)) != usage.gpus:
                self.usage[user] = Usage(usage.by(now), now, gpus)
                self.unsaved.add(user)
        self._changed.clear()
