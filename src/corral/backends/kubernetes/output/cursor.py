"""Finds what is new in a container's log, which is read again and again from a little before the place reached.

The kubelet stamps each line. Stamps may be equal or go back, and `sinceTime` has only seconds. So a place is the first
line that has the highest stamp so far, and the bytes that have followed it.
"""

import re
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

MARGIN = 10  # seconds by which a node's clock may be set back while nobody reads
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) ")
_LONGEST_COMPLAINT = 2048


@dataclass(frozen=True)
class Place:
    peak: int = 0  # in nanoseconds. 0: nothing has been read
    lowest: int = 0  # of the stamps from that line on
    passed: int = 0  # bytes from that line on, without stamps
    checksum: int = 0  # of those

    @property
    def since(self) -> str | None:
        """For `sinceTime`."""
        seconds = max(0, self.lowest // 10**9 - MARGIN)
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if self.peak else None


class Cursor:
    """For one reading."""

    def __init__(self, place: Place) -> None:
        self._from = place
        self._peak, self._lowest, self._passed, self._checksum = place.peak, place.lowest, 0, 0
        self._found = self.arrived = not place.peak  # the place's line, and the place itself
        self._mid_line, self._unstamped = False, b""
        self._gap: Place | None = None

    @property
    def place(self) -> Place:
        return Place(self._peak, self._lowest, self._passed, self._checksum) if self.arrived else self._from

    @property
    def complaint(self) -> str:
        """At the end. A kubelet that fails after it has answered says why in the log itself, with no stamp."""
        return "" if self._unstamped[:1].isdigit() else self._unstamped.decode(errors="replace")

    @property
    def is_cut(self) -> bool:
        return bool(self._unstamped)

    def feed(self, data: bytes) -> tuple[Place | None, bytes]:
        """The new output. If the old place has been rotated away, also the place at which that output begins."""
        data, self._unstamped, self._gap = self._unstamped + data, b"", None
        fresh, at = list[bytes](), 0
        while at < len(data):
            end = data.find(b"\n", at) + 1
            if not self._mid_line:
                if stamp := _STAMP.match(data, at):
                    self._begin_line(_seconds(stamp[1] + stamp[3]) * 10**9 + int((stamp[2] or b"").ljust(9, b"0")))
                    at = stamp.end()
                elif not end and len(data) - at < _LONGEST_COMPLAINT:
                    self._unstamped = data[at:]
                    break
            self._mid_line = not end
            text, at = data[at : end or len(data)], end or len(data)
            if self._found and not self.arrived:
                text = self._skip(text)
            if self.arrived:
                self._count(text)
                fresh.append(text)
        return self._gap, b"".join(fresh)

    def _begin_line(self, stamp: int) -> None:
        if stamp > self._peak:
            self._peak, self._lowest, self._passed, self._checksum = stamp, stamp, 0, 0
            if not self.arrived:
                self._found = self.arrived = True
                self._gap = self.place
        elif stamp == self._peak:
            self._found = True
        elif self._found:
            self._lowest = min(self._lowest, stamp)

    def _skip(self, text: bytes) -> bytes:
        known = self._from.passed - self._passed
        self._count(text[:known])
        self.arrived = len(text) >= known
        if self.arrived and self._checksum != self._from.checksum:
            self._gap = self.place
        return text[known:]

    def _count(self, text: bytes) -> None:
        self._passed += len(text)
        self._checksum = zlib.crc32(text, self._checksum)


@lru_cache(maxsize=64)
def _seconds(stamp: bytes) -> int:
    try:
        return int(datetime.fromisoformat(stamp.decode()).timestamp())
    except ValueError:
        return 0
