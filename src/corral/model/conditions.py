"""What a job waits for in other jobs. A term that has come true stays true, so a condition only ever shrinks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum


class Test(StrEnum):
    ALL = "all"
    ANY = "any"
    DONE = "done"  # it has succeeded
    ENDED = "ended"  # in any way
    EXIT = "exit"  # it has ended, and not well
    STARTED = "started"  # or has ended


@dataclass(frozen=True, slots=True)
class Condition:
    test: Test
    parts: tuple["Condition", ...] = ()  # of ALL and ANY
    job: str = ""  # a number, `7[3]` or a name; a name that ends in * stands for all of the user's jobs that fit
    codes: tuple[tuple[int, int], ...] = ()  # with EXIT: ranges, both ends included, of which its code must be in one

    def terms(self) -> Iterator["Condition"]:
        if self.test in (Test.ALL, Test.ANY):
            for part in self.parts:
                yield from part.terms()
        else:
            yield self

    def reduced(self, judge: Callable[["Condition"], "Condition | bool"]) -> "Condition | bool":
        """With each term replaced by what `judge` makes of it."""
        if self.test not in (Test.ALL, Test.ANY):
            return judge(self)
        decisive, parts = self.test is Test.ANY, [part.reduced(judge) for part in self.parts]
        if any(part is decisive for part in parts):
            return decisive
        left = tuple(part for part in parts if isinstance(part, Condition))
        return (not decisive) if not left else left[0] if len(left) == 1 else replace(self, parts=left)

    def __str__(self) -> str:
        if self.test in (Test.ALL, Test.ANY):
            parts = (f"({part})" if part.parts else str(part) for part in self.parts)
            return (" && " if self.test is Test.ALL else " || ").join(parts)
        codes = " or ".join(str(low) if low == high else f"{low} to {high}" for low, high in self.codes)
        return f"{self.test}({self.job}{f', {codes}' if codes else ''})"
