"""Which of a user's waiting jobs in a queue count, when the queue lets only so many count at a time."""

import bisect

from corral.scheduling.requests import Request

Place = tuple[int, int]  # (-priority, job)


class Line:
    """The first `size` jobs are eligible. An array, or a job whose roles start apart, is one job."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._places: list[Place] = []

    def __len__(self) -> int:
        return len(self._places)

    def join(self, request: Request) -> int | None:
        """Returns the job that this one pushes out, if any."""
        position = self.position(request)
        self._places.insert(position, _place(request))
        return self._places[self.size][1] if position < self.size < len(self._places) else None

    def leave(self, request: Request) -> int | None:
        """Returns the job that takes its turn, if any."""
        position = self.position(request)
        del self._places[position]
        return self._places[self.size - 1][1] if position < self.size <= len(self._places) else None

    def position(self, request: Request) -> int:
        return bisect.bisect_left(self._places, _place(request))


def _place(request: Request) -> Place:
    return -request.priority, request.id.job
