"""Collects the output of a pod's containers into the task's log."""

from collections.abc import Callable
from dataclasses import dataclass

from corral.backends.kubernetes.connection import Connection
from corral.backends.kubernetes.wrapper import Word
from corral.backends.protocol import GangLaunch, TaskLaunch


@dataclass(frozen=True, slots=True)
class Outlet:
    """Where a task's output goes, beside its log. It is stored as JSON, so it holds only text, numbers and flags."""

    @classmethod
    def of(cls, gang: GangLaunch, task: TaskLaunch) -> "Outlet":
        raise NotImplementedError


class Transcript:
    def __init__(
        self, connection: Connection, log: str, state: str, mark: str, outlet: Outlet, heard: Callable[[Word], None]
    ) -> None:
        """`state` is a file of its own, by which the next server goes on. `heard` may get a word twice.

        It does no I/O yet. A word that an earlier server heard is heard again by this one.
        """
        raise NotImplementedError

    def follow(self, pod: str, container: str, is_init: bool) -> None:
        """The container has started, and may have ended. It is called again and again, in the containers' order."""
        raise NotImplementedError

    def say(self, text: str) -> None:
        """Whole lines of Corral's own, as stderr."""
        raise NotImplementedError

    async def attached(self) -> None:
        """Returns once the last container is being read, or within a few seconds. The pod may then be deleted."""
        raise NotImplementedError

    async def finish(self, gone: bool) -> None:
        """The containers have ended, or the pod is gone. Returns once the log is whole, or says what it lacks."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def remove(self) -> None:
        """Close, and drop `state`."""
        raise NotImplementedError
