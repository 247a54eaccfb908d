"""The input and the terminal of an interactive task's own command."""

from corral.backends.kubernetes.connection import Connection
from corral.backends.kubernetes.transcripts import Transcript
from corral.backends.protocol import Console


class Line:
    """The server's own attachment to the command. While it lasts, it brings the output, since a prompt is no line."""

    def __init__(self, connection: Connection, transcript: Transcript, terminal: bool) -> None:
        raise NotImplementedError

    async def open(self, pod: str, container: str, window: tuple[int, int] | None) -> None:
        """Before the order to go, or after a restart, and before `Transcript.follow`. Raises `Conflict`."""
        raise NotImplementedError

    def console(self) -> Console:
        raise NotImplementedError

    def close(self) -> None:
        """The command has ended, or the server stops."""
        raise NotImplementedError
