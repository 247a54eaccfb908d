"""The reply about alerts."""

from corral.wire.record import Record


class Alert(Record):
    """One episode. `kind` is disk, gpu, stray, idle or cluster. `cleared_at` is null while it lasts."""

    id: int
    kind: str
    title: str
    detail: str
    node: str | None
    job: str | None
    user: str | None  # whom it concerns, beside the admins
    raised_at: str
    cleared_at: str | None
