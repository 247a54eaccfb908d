"""Why a task failed, and the rules by which an admin teaches Corral more causes."""

from dataclasses import dataclass
from enum import StrEnum


class Blame(StrEnum):
    JOB = "job"  # running it again unchanged is not expected to help
    PLATFORM = "platform"  # it is retried with no retry of its own used
    PEER = "peer"  # it lost another task, whose failure is the cause


@dataclass(frozen=True, slots=True)
class Finding:
    """Stored with the exit, so it outlasts the log and any change of the rules."""

    code: str
    message: str  # continues a sentence that starts with the task: "ran out of GPU memory."
    advice: str
    evidence: str | None = None  # the line of the log that shows it
    blame: Blame = Blame.JOB


@dataclass(frozen=True, slots=True)
class SiteRule:
    """It matches when all that it states does. These are tried before the built-in rules."""

    code: str
    message: str
    advice: str
    pattern: str | None = None  # a regular expression, searched in each line
    exit_code: int | None = None
    blame: Blame = Blame.JOB
