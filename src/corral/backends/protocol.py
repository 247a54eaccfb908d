"""The contract between the control loop and a backend. Every call may be repeated without harm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from corral.model.cluster import Node
from corral.model.events import Order, TaskEvent
from corral.model.job import Placement, Task, TaskKey
from corral.model.spec import JobSpec, Role


class Exhausted(Exception):
    """The backend has run out of something that the scheduler does not count, such as ports, for now."""


@dataclass(frozen=True, slots=True)
class TaskLaunch:
    key: TaskKey
    placement: Placement
    command: tuple[str, ...]
    script: str | None = field(repr=False)
    env: Mapping[str, str] = field(repr=False)  # on top of the gang's
    log_path: str


@dataclass(frozen=True, slots=True)
class GangLaunch:
    """Tasks that start together or not at all."""

    tasks: tuple[TaskLaunch, ...]
    env: Mapping[str, str] = field(repr=False)
    folder: str
    umask: int
    open_files: int | None
    time_limit: float | None
    stop_grace: float


class Backend(Protocol):
    @property
    def nodes(self) -> Sequence[Node]: ...

    def refusal(self, spec: JobSpec) -> str | None:
        """Why this backend could never run the job."""

    async def open(self, live: Sequence[Task], report: Callable[[TaskEvent], None]) -> set[TaskKey]:
        """Find the tasks that the store calls live, and report on them from now on.

        Returns those that are sure never to have been launched. A task in doubt is reported as lost.
        """

    async def close(self) -> None:
        """Stop watching. Tasks go on."""

    def assign(self, node: str, role: Role, leader: bool) -> Placement:
        """Pick free devices and ports for a task, and hold them. Raises `Exhausted`."""

    def hold(self, placement: Placement) -> None: ...

    def free(self, placement: Placement) -> None: ...

    def launch(self, gang: GangLaunch) -> None:
        """Start each task, unless its key has been started before."""

    def tell(self, key: TaskKey, order: Order) -> None: ...

    def forget(self, key: TaskKey) -> None:
        """Drop the record of a task whose exit is committed."""
