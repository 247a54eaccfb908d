"""A copy of a collection of objects, kept current by a watch."""

import asyncio
from collections.abc import Callable, Mapping

from corral.backends.kubernetes.connection import Connection, Json, Rejected

Changed = Callable[[Json | None, Json | None], None]  # the object before, and after. None: it is not there


class Mirror:
    objects: dict[str, Json]  # by uid
    settled: asyncio.Event  # the first whole list has been passed on, or has been denied
    denied: Rejected | None  # why the account may not list or watch these

    def __init__(
        self,
        connection: Connection,
        path: str,
        changed: Changed,
        selectors: Mapping[str, str] | None = None,
        slim: Callable[[Json], Json] | None = None,
        gone: Callable[[Json], None] | None = None,
        listed: Callable[[float], None] | None = None,
    ) -> None:
        """`selectors` has labelSelector or fieldSelector. `slim` keeps of an object what is needed.

        `gone` gets the last state of a deleted object, where the watch tells it, just before `changed` does.
        `listed` is called after each whole list has been passed on, with the `time.monotonic()` at which it began.
        """
        raise NotImplementedError

    async def run(self) -> None:
        """Until it is cancelled. After a break, `changed` hears of the differences."""
        raise NotImplementedError
