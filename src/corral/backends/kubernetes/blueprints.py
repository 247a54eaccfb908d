"""A task's launch as Kubernetes objects."""

from dataclasses import dataclass

from corral.backends.kubernetes.connection import Json
from corral.backends.kubernetes.names import Names
from corral.backends.protocol import GangLaunch, TaskLaunch
from corral.config.kubernetes import KubernetesSection
from corral.model.job import Job, Placement
from corral.model.spec import JobSpec, Role


@dataclass(frozen=True, slots=True)
class Blueprint:
    workload: Json  # a Pod, or a tenant's Job. Its name is `Names.of_task`
    secrets: tuple[Json, ...]  # to be made first
    service: Json | None  # the same for all tasks of the attempt
    containers: tuple[str, ...]  # in the order in which they run. The last is the task's own
    wrapped: bool  # it runs under the wrapper, which takes orders
    waits: bool  # its command starts at the order to go
    workspace: str | None  # the folder in its container that the code must be put into before that
    spare: float  # the seconds of the pod's deadline that are meant for getting started


class Blueprints:
    def __init__(self, names: Names, settings: KubernetesSection) -> None:
        raise NotImplementedError

    def refusal(self, spec: JobSpec) -> str | None:
        raise NotImplementedError

    def warnings(self, spec: JobSpec) -> list[str]:
        raise NotImplementedError

    def placement(self, node: str, role: Role, leader: bool, job: Job, index: int) -> Placement:
        raise NotImplementedError

    def of(self, gang: GangLaunch, task: TaskLaunch) -> Blueprint:
        """A `Refusal` completes the sentence "It could not start"."""
        raise NotImplementedError
