"""The scheduler's vocabulary: what waits, what holds resources, and what should happen now."""

from dataclasses import dataclass
from typing import NamedTuple

from corral.model.indices import IndexSet
from corral.model.resources import Resources

Shape = tuple[tuple[Resources, int], ...]  # tasks that start together, as (each task's need, how many)


class RequestId(NamedTuple):
    job: int
    role: str = ""  # set when the roles of a job start apart
    element: int | None = None  # set when an array element waits by itself, for a retry


class Unit(NamedTuple):
    """What starts as one: a job, an array element, or one task of a job that is not a gang."""

    job: int
    role: str
    copy: int


@dataclass(frozen=True, slots=True)
class Request:
    """Units of one shape that wait. They start in the order of `copies`."""

    id: RequestId
    shape: Shape
    copies: IndexSet
    priority: int = 0
    max_running: int | None = None  # counts all running units of the job


@dataclass(frozen=True, slots=True)
class Allocation:
    unit: Unit
    slots: tuple[tuple[str, Resources], ...]  # (node, need) for each task, in the order of the shape


@dataclass(frozen=True, slots=True)
class Plan:
    starts: tuple[Allocation, ...] = ()


@dataclass(frozen=True, slots=True)
class Reason:
    code: str
    message: str
