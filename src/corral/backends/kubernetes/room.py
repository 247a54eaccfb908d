"""The room that the cluster has for jobs: an owner's nodes, or a tenant's quota."""

from collections.abc import Callable, Sequence

from corral.backends.kubernetes.connection import Connection
from corral.backends.kubernetes.names import Names
from corral.config.kubernetes import KubernetesSection
from corral.model.cluster import Node
from corral.model.spec import JobSpec


class Room:
    nodes: Sequence[Node]  # replaced whole, so any thread may read it

    def __init__(
        self, connection: Connection, names: Names, settings: KubernetesSection, changed: Callable[[], None]
    ) -> None:
        """`changed` is called when `nodes` has, or what `is_down` says."""
        raise NotImplementedError

    async def run(self) -> None:
        """Until it is cancelled."""
        raise NotImplementedError

    async def settled(self) -> None:
        """Returns once `nodes` is whole. Raises `Refusal` if the account lacks a right that this mode needs."""
        raise NotImplementedError

    def refusal(self, spec: JobSpec) -> str | None:
        """Beyond what the scheduler can tell from `nodes`. Any thread may ask."""
        raise NotImplementedError

    def is_down(self, node: str) -> bool:
        """Whether Kubernetes is known to have lost touch with it, or has it no more."""
        raise NotImplementedError
