"""What the native API answers about GPU-hours."""

from corral.wire.record import Record


class UsageLine(Record):
    """An array counts as one job."""

    user: str
    queue: str
    project: str | None
    gpu_hours: float
    jobs: int


class Usage(Record):
    """`lines` has the largest first. Tasks that still run are counted up to `made_at`."""

    made_at: str
    gpu_hours: float
    lines: list[UsageLine]
