"""Something that is wrong for a while, and that somebody should know of."""

from dataclasses import dataclass
from enum import StrEnum


class AlertKind(StrEnum):
    DISK = "disk"  # it is filling up
    GPU = "gpu"  # it is unhealthy
    STRAY = "stray"  # a process holds a GPU outside any job
    IDLE = "idle"  # a job leaves its GPUs unused
    CLUSTER = "cluster"  # Kubernetes is out of reach


@dataclass(frozen=True, slots=True)
class Trouble:
    """What a watch has found. For as long as it finds the same kind and subject, that is one episode."""

    kind: AlertKind
    subject: str  # tells it from others of its kind, as a path or a job's number does
    title: str  # one line, without a full stop
    detail: str = ""  # lines: what was seen, and what to do
    node: str | None = None
    job: str | None = None
    user: str | None = None  # who may see it beside the admins, and is told
    tells_admins: bool = True


@dataclass(frozen=True, slots=True)
class Alert:
    number: int
    trouble: Trouble  # as it was last seen
    raised_at: float
    cleared_at: float | None = None
