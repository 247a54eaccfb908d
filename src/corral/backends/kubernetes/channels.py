"""Getting inside a pod: programs, signals and ports."""

import signal

from corral.backends.kubernetes.connection import Connection
from corral.model.access import Channel, Visit, Window


async def execute(
    connection: Connection, pod: str, container: str, command: list[str], window: Window | None = None
) -> Channel:
    """Like the others here, it raises `Conflict` with a message for the user."""
    raise NotImplementedError


async def visit(connection: Connection, pod: str, container: str, wanted: Visit) -> Channel:
    raise NotImplementedError


async def connect(connection: Connection, pod: str, port: int) -> Channel:
    raise NotImplementedError


async def send(connection: Connection, pod: str, container: str, number: signal.Signals) -> None:
    """To the task's processes, and not to its wrapper."""
    raise NotImplementedError
