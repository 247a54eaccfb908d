"""Sets of array indices, kept as ranges so that a million cost no more than one."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corral.model.errors import Refusal, quoted

MAX_ARRAY_SIZE = 1_000_000
MAX_RANGES = 1000

_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class IndexSet:
    spans: tuple[tuple[int, int, int], ...] = ()  # (start, stop, step) as for `range`: none empty, none overlapping

    @classmethod
    def of(cls, indices: Iterable[int]) -> "IndexSet":
        spans: list[tuple[int, int, int]] = []
        for index in sorted(indices):
            start = spans.pop()[0] if spans and spans[-1][1] == index else index
            spans.append((start, index + 1, 1))
        return cls(tuple(spans))

    def __len__(self) -> int:
        return sum(len(range(*span)) for span in self.spans)

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(range(*span) for span in self.spans)

    def __contains__(self, index: int) -> bool:
        return any(index in range(*span) for span in self.spans)

    def first(self) -> int:
        return self.spans[0][0]

    def without(self, index: int) -> "IndexSet":
        for position, (start, stop, step) in enumerate(self.spans):
            if index in range(start, stop, step):
                rest = (span for span in ((start, index, step), (index + step, stop, step)) if range(*span))
                return IndexSet((*self.spans[:position], *rest, *self.spans[position + 1 :]))
        return self

    def __str__(self) -> str:
        return ",".join(
            str(span[0]) if len(span) == 1 else f"{span[0]}-{span[-1]}" + (f":{span.step}" if span.step > 1 else "")
            for span in itertools.starmap(range, self.spans)
        )


@dataclass(frozen=True, slots=True)
class ArraySpec:
    indices: IndexSet
    max_running: int | None = None

    def __str__(self) -> str:
        return str(self.indices) + (f"%{self.max_running}" if self.max_running else "")


def parse_array(value: object) -> ArraySpec:
    """Read `1-100`, `0-20:2`, `1,5,9` or `1-100%10`."""

    def refuse(fault: str) -> Refusal:
        return Refusal(f"{quoted(value)} {fault}. Write it like 1-100, 1,5,9 or 0-20:2, with %10 to run 10 at a time.")

    body, capped, cap = "".join(str(value).split()).partition("%")
    if capped and not (re.fullmatch(r"\d{1,9}", cap, re.ASCII) and int(cap)):
        raise refuse("needs a number above 0 after the %")
    if body.count(",") >= MAX_RANGES:
        raise refuse(f"has more than {MAX_RANGES:,} ranges")
    ranges = []
    for part in body.split(","):
        if not (match := _RANGE.fullmatch(part)):
            raise refuse("is not a list of index ranges")
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if last < first or not step:
            raise refuse("has a range that counts backwards or in steps of 0")
        ranges.append(range(first, last + 1, step))
    size = sum(map(len, ranges))
    if size > MAX_ARRAY_SIZE:
        raise Refusal(f"{quoted(value)} has {size:,} elements. The most is {MAX_ARRAY_SIZE:,}.")
    interleaved = any(a[-1] >= b[0] for a, b in itertools.pairwise(sorted(ranges, key=lambda one: one.start)))
    if interleaved and len(set().union(*ranges)) < size:
        raise refuse("names an index twice")
    return ArraySpec(IndexSet(tuple((r.start, r.stop, r.step) for r in ranges)), int(cap) if capped else None)
