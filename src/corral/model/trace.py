"""A job as a cluster's history records it."""

from typing import NamedTuple


class TraceJob(NamedTuple):
    name: str
    submit: float  # seconds, like `run` and `limit`
    run: float
    gpus: int
    user: str = ""
    queue: str = ""
    limit: float | None = None
    line: int = 0  # in its file
