"""What an admin can set, with the values that hold when they set nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from corral.model.cluster import Policy, Queue


@dataclass(frozen=True, slots=True)
class NodeSettings:
    name: str
    millicpus: int | None = None  # None: as many as this machine has
    memory: int | None = None  # bytes. None: as much as this machine has
    gpus: int = 0
    gpu_model: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    takes_jobs: bool = True


@dataclass(frozen=True, slots=True)
class Settings:
    listen: tuple[str, int] = ("127.0.0.1", 0)  # port 0 takes a free one
    nodes: tuple[NodeSettings, ...] = ()  # none: this machine, detected
    queues: tuple[Queue, ...] = (Queue("default", default=True),)  # exactly one is the default
    stop_grace: float = 30.0  # seconds from the request to end to the kill
    policy: Policy = Policy.DEFAULT
