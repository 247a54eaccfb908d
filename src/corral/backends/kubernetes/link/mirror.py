"""A copy of a collection of objects, kept current by a watch."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Callable, Mapping

from corral.backends.kubernetes.link.connection import Connection, Json, Rejected, Unreachable, pauses

Changed = Callable[[Json | None, Json | None], None]  # the object before, and after. None: it is not there

PAGE = 500
WATCH_TIME = 60  # the server is asked to end each watch by then, so one that stays silent for longer is dead
GRACE = 15.0
DENIED_PAUSE = 30.0  # at most, before it asks whether the right has been granted


class _Outdated(Exception):
    """The server cannot go on from the version that the mirror has."""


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
        denied_pause: float | None = None,
    ) -> None:
        """`selectors` has labelSelector or fieldSelector. `slim` keeps of an object what is needed.

        `gone` gets the last state of a deleted object, where the watch tells it, just before `changed` does.
        `listed` is called after each whole list has been passed on, with the `time.monotonic()` at which it began.
        `denied_pause` is for what the account can do without: it then asks again only that seldom.
        """
        self.objects, self.settled, self.denied = {}, asyncio.Event(), None
        self._connection, self._path, self._selectors = connection, path, dict(selectors or {})
        self._changed, self._slim, self._gone, self._listed = changed, slim, gone, listed
        self._version, self._denied_pause = "", denied_pause

    async def run(self) -> None:
        """Until it is cancelled. After a break, `changed` hears of the differences."""
        waits, denied_pause = pauses(), 0.5
        while True:
            began, pause = time.monotonic(), 0.0
            try:
                if not self._version:
                    await self._list()
                await self._watch()
            except _Outdated:
                self._version = ""
            except Unreachable as error:
                pause = error.wait
                if "Too large resource version" in str(error):  # the cluster was restored from a backup
                    self._version = ""
            except Rejected as error:
                self._version, self.denied = "", error
                self.settled.set()
                pause = denied_pause = self._denied_pause or min(denied_pause * 2, DENIED_PAUSE)
            if time.monotonic() - began > 10:
                waits = pauses()
            await asyncio.sleep(pause + next(waits))

    async def _list(self) -> None:
        began = time.monotonic()
        try:
            found, version = await self._read_pages({"limit": str(PAGE)})
        except _Outdated:  # the pages took too long, and might again
            found, version = await self._read_pages({})
        for uid in [uid for uid in self.objects if uid not in found]:
            self._changed(self.objects.pop(uid), None)
        for count, (uid, after) in enumerate(found.items(), 1):
            self._put(uid, after)
            if count % PAGE == 0:
                await asyncio.sleep(0)
        self._version = version
        if self._listed:
            self._listed(began)
        self.settled.set()

    async def _read_pages(self, paging: dict[str, str]) -> tuple[dict[str, Json], str]:
        found = {}
        while True:
            try:
                page = await self._connection.call("GET", self._path, query=self._selectors | paging)
            except Rejected as error:
                raise _Outdated if error.status == 410 else error from None
            kind = {"apiVersion": page.get("apiVersion"), "kind": page.get("kind", "").removesuffix("List")}
            for item in page.get("items") or ():  # unlike those of a watch, they do not say their kind
                found[item["metadata"]["uid"]] = self._kept(kind | item)
            if not (token := page["metadata"].get("continue")):
                return found, page["metadata"]["resourceVersion"]
            paging = paging | {"continue": token}

    async def _watch(self) -> None:
        seconds = random.randint(WATCH_TIME * 3 // 4 or 1, WATCH_TIME)
        query = {"watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        query |= {"resourceVersion": self._version, **self._selectors}
        try:
            async with self._connection.stream(self._path, query, silence=seconds + GRACE) as pieces:
                self.denied = None
                async for line in _lines(pieces):
                    self._take(line)
        except Rejected as error:
            raise _Outdated if error.status == 410 else error from None

    def _take(self, line: bytes) -> None:
        try:
            event = json.loads(line)
            kind, item = event["type"], event["object"]
        except (ValueError, KeyError, TypeError):
            raise _Outdated from None
        if kind == "ERROR":
            if item.get("code") == 429:
                raise Unreachable(item.get("message", ""), item.get("details", {}).get("retryAfterSeconds", 1))
            raise _Outdated
        uid, self._version = item["metadata"].get("uid"), item["metadata"]["resourceVersion"]
        if kind in ("ADDED", "MODIFIED"):
            self._put(uid, self._kept(item))
        elif kind == "DELETED" and uid in self.objects:
            if self._gone:
                self._gone(self._kept(item))
            self._changed(self.objects.pop(uid), None)

    def _put(self, uid: str, after: Json) -> None:
        if (before := self.objects.get(uid)) != after:
            self.objects[uid] = after
            self._changed(before, after)

    def _kept(self, item: Json) -> Json:
        item["metadata"].pop("managedFields", None)  # half of its size
        return self._slim(item) if self._slim else item


async def _lines(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    begun: list[bytes] = []
    async for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            if line := b"".join([*begun, end]):
                yield line
            begun = []
        begun.append(rest)
