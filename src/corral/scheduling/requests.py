"""The scheduler's vocabulary: what waits, what holds resources, and what should happen now."""

from typing import NamedTuple

from corral.model.affinity import Toleration
from corral.model.cluster import NodeChoice
from corral.model.indices import IndexSet
from corral.model.resources import NOTHING, Resources

NEVER = float("inf")  # the end of a job with no time limit
ENDLESS = 365 * 24 * 3600.0  # what no time limit counts as, where a number is needed

Shape = tuple[tuple[Resources, int], ...]  # tasks that start together, as (each task's need, how many)
Slots = tuple[tuple[str, Resources], ...]  # (node, need) for each task, in the order of the shape


class Needs(NamedTuple):
    shape: Shape
    gpu_model: str | None = None
    labels: tuple[tuple[str, str], ...] = ()
    exclusive: bool = False  # no other job may share its nodes
    spread: bool = False  # each task has a node of its own
    choice: NodeChoice | None = None
    shunned: frozenset[str] = frozenset()  # the books fill it in from `Request.stalled_on`

    @property
    def total(self) -> Resources:
        return sum((need * count for need, count in self.shape), NOTHING)

    @property
    def tolerations(self) -> tuple[Toleration, ...]:
        return self.choice.tolerations if self.choice else ()


class RequestId(NamedTuple):
    job: int
    role: str = ""  # set when the roles of a job start apart
    element: int | None = None  # set when an array element waits by itself, after an attempt


class Unit(NamedTuple):
    """What starts as one: a job, an array element, or one task of a job that is not a gang."""

    job: int
    role: str
    copy: int


class Request(NamedTuple):
    """Units with the same needs that wait. They start in the order of `copies`."""

    id: RequestId
    needs: Needs
    copies: IndexSet
    user: str = ""
    queue: str = ""
    submitted_at: float = 0.0
    time_limit: float = NEVER
    priority: int = 0
    max_running: int | None = None  # counts all running units of the job
    stalled_on: tuple[frozenset[str], ...] = ()  # nodes where it did not come up, the latest first


class Allocation(NamedTuple):
    unit: Unit
    request: Request
    slots: Slots
    started_at: float
    ends_at: float  # at the latest, as far as is known
    leaving: bool = False  # it has been told to end


class Preemption(NamedTuple):
    unit: Unit
    claimant: Request


class Plan(NamedTuple):
    starts: tuple[Allocation, ...] = ()
    preemptions: tuple[Preemption, ...] = ()
    held: tuple[tuple[RequestId, bool], ...] = ()  # whether each is now over its user's number of eligible jobs


class Reason(NamedTuple):
    code: str
    brief: str  # a few words, for a list
    message: str
