"""Moving about in one log: cutting it where a reader would, and searching it. No step's cost grows with its size."""

import re
from dataclasses import dataclass

from corral.model.job import TaskKey
from corral.storage.logs import LogFiles, Run

BYTES, LINES = 32 * 1024, 400  # of an excerpt that is read backwards. One that is read forwards has room to double
BLOCK, STEP = 2**20, 64 * 2**20  # how much a search reads at once, and before it answers
_LEAD = 10  # lines before a hit


@dataclass(frozen=True, slots=True)
class Excerpt:
    """It stands for the log from `start` to `end`. Its runs leave out what a progress bar has drawn over."""

    start: int
    end: int
    size: int
    runs: list[Run]


@dataclass(frozen=True, slots=True)
class Step:
    """How far a search has come."""

    hit: tuple[int, int] | None = None
    go_on_at: int | None = None  # without a hit. None: the log has no more


class OpenLog:
    def __init__(self, files: LogFiles, key: TaskKey) -> None:
        self._files, self._key, self.size = files, key, files.size(key)

    def before(self, end: int | None) -> Excerpt:
        """The default is the log's end."""
        end = self.size if end is None else min(end, self.size)
        start = max(0, end - BYTES)
        data = self._bytes(start, end)
        if _is_redrawing(data) and end < self.size and self._bytes(end, end + 1) == b"\r":
            step = self.search("\n", start, backwards=True)
            reached = step.hit[1] if step.hit else self._next_return(step.go_on_at, end) if step.go_on_at else 0
            return Excerpt(reached, end, self.size, [])
        return self._excerpt(start + _first_cut(data, LINES, whole=not start), end)

    def after(self, start: int, hit: tuple[int, int] | None = None) -> Excerpt:
        """It is not cut before the end of `hit`."""
        start = min(start, self.size)
        data = self._bytes(start, start + 2 * BYTES)
        if len(lines := data.split(b"\n", 2 * LINES)) > 2 * LINES:
            return self._excerpt(start, start + len(data) - len(lines[-1]))
        if start + len(data) >= self.size:
            return self._excerpt(start, self.size)
        least = max(0, hit[1] - start) if hit else 0
        if cut := data.rfind(b"\n", least) + 1:
            return self._excerpt(start, start + cut)
        if not _is_redrawing(data[least:]):
            return self._excerpt(start, start + len(data) - 4 + _to_character(data[-4:]))
        if hit:
            return self._excerpt(start, start + data.index(b"\r", least))
        step = self.search("\n", start + len(data))
        reached = step.hit[0] if step.hit else step.go_on_at or self.size
        near = max(start + 1, reached - BYTES)
        last = self._bytes(near, reached - 1).rfind(b"\r")
        return Excerpt(start, start + data.rindex(b"\r", 0, -1) if last < 0 else near + last, self.size, [])

    def around(self, hit: tuple[int, int]) -> Excerpt:
        start = max(0, min(hit[0], self.size) - BYTES // 8)
        return self.after(start + _first_cut(self._bytes(start, hit[0]), _LEAD, whole=not start), hit)

    def search(self, text: str, at: int, backwards: bool = False) -> Step:
        """For the nearest hit that begins at `at` or later, or else before it, in upper or lower case."""
        at, reach = min(at, self.size), 4 * len(text)
        pattern = None if text.isascii() else _in_either_case(text)
        for _ in range(STEP // BLOCK):
            start, end = (max(0, at - BLOCK), at) if backwards else (at, min(self.size, at + BLOCK))
            data = self._bytes(start, end + reach)
            if hit := _find(data, end - start, pattern or text.lower().encode(), backwards):
                return Step((start + hit[0], start + hit[1]))
            if (at := start if backwards else end) == (0 if backwards else self.size):
                return Step()
        return Step(go_on_at=at)

    def _next_return(self, start: int, end: int) -> int:
        return start + max(0, self._bytes(start, min(end, start + BYTES)).find(b"\r"))

    def _bytes(self, start: int, end: int) -> bytes:
        return self._files.between(self._key, start, min(end, self.size))

    def _excerpt(self, start: int, end: int) -> Excerpt:
        runs, at = list[Run](), start
        while at < end and (more := self._files.read(self._key, at, end - at)):
            runs += more
            at = more[-1].offset + len(more[-1].data)
        return Excerpt(start, end, self.size, runs)


def _is_redrawing(data: bytes) -> bool:
    return b"\n" not in data and b"\r" in data[1:-1]


def _first_cut(data: bytes, lines: int, whole: bool) -> int:
    """Where the last so many lines begin. Unless it is `whole`, the data begins anywhere, even within a character."""
    parts = data[:-1].rsplit(b"\n", lines)
    if whole and len(parts) <= lines:
        return 0
    if len(parts) > 1:
        return len(parts[0]) + 1
    return data.index(b"\r") if b"\r" in data[:-2] else _to_character(data)


def _to_character(data: bytes) -> int:
    return next((at for at, byte in enumerate(data[:4]) if byte & 0xC0 != 0x80), 0)


def _in_either_case(text: str) -> re.Pattern[bytes]:
    forms = ({re.escape(form.encode()) for form in (one, one.lower(), one.upper())} for one in text)
    return re.compile(b"".join(b"(?:" + b"|".join(sorted(each)) + b")" for each in forms))


def _find(data: bytes, limit: int, wanted: bytes | re.Pattern[bytes], last: bool) -> tuple[int, int] | None:
    """A hit that begins before `limit`."""
    if isinstance(wanted, bytes):
        data = data.lower() if wanted != wanted.upper() else data
        at = (data.rfind if last else data.find)(wanted, 0, limit + len(wanted) - 1)
        return None if at < 0 else (at, at + len(wanted))
    hit = None
    for match in wanted.finditer(data):
        if match.start() >= limit or (hit and not last):
            break
        hit = match.span()
    return hit
