"""Brings a job's code into a pod."""

from collections.abc import Callable

from corral.backends.kubernetes.connection import Connection
from corral.backends.protocol import GangLaunch


async def deliver(
    connection: Connection, pod: str, container: str, folder: str, gang: GangLaunch, say: Callable[[str], None]
) -> None:
    """It may be repeated. Raises `Conflict` where another try may work, and else a `Refusal`.

    That completes the sentence "It could not start".
    """
    raise NotImplementedError
