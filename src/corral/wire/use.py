"""The reply about what a job has used."""

from corral.wire.record import Record


class Curve(Record):
    """Each list has a number for each stretch of time. Null is unknown."""

    mean: float
    peak: float
    means: list[float | None]
    peaks: list[float | None]
    requests: list[float]  # of the tasks that ran then. For GPU memory, all that their GPUs have


class JobUse(Record):
    """The sum of a job's tasks. Where a stretch begins after the one before has ended, nothing was measured."""

    attempt: int | None
    task: str | None
    begins: list[float]  # of the stretches, in Unix time
    ends: list[float]
    cpus: Curve | None
    memory_mb: Curve | None
    gpus: Curve | None  # two that are each half busy count as one
    gpu_memory_mb: Curve | None
    unmeasured: dict[str, str]  # why a curve is null, by its name, if that is known
