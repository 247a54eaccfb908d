"""What is wrong with a file, and where."""

from collections.abc import Iterable
from dataclasses import dataclass

MAX_PROBLEMS = 200


@dataclass(frozen=True, slots=True)
class Problem:
    line: int | None  # from 1; None when it concerns the file as a whole
    message: str

    def at(self, file_name: str) -> str:
        place = file_name if self.line is None else f"{file_name}:{self.line}"
        return f"{place}: {self.message}"


class Unreadable(Exception):
    """The file has a fault past which nothing can be checked."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(problems[0].message)
        self.problems = in_order(problems)


def in_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Sorted by line, each once, and no more than a person would read."""
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: problem.line or 0)
    if len(ordered) > MAX_PROBLEMS:
        rest = Problem(ordered[MAX_PROBLEMS].line, f"There are more problems. Only {MAX_PROBLEMS} are shown.")
        return (*ordered[:MAX_PROBLEMS], rest)
    return tuple(ordered)
