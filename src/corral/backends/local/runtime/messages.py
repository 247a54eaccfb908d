"""What the server sends to the launcher: one gang for each line of JSON."""

from typing import TypedDict


class Task(TypedDict):
    claim: str  # names its socket, CLAIM.sock, and its reports, CLAIM.record
    command: list[str]
    script: str | None
    env: dict[str, str]
    log: str


class Gang(TypedDict):
    tasks: list[Task]
    env: dict[str, str]
    folder: str
    umask: int
    open_files: int
    time_limit: float | None
    stop_grace: float
