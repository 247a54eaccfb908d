"""The table of rules. The first that matches an outcome explains it."""

import signal
from collections.abc import Callable
from dataclasses import dataclass

from corral.model.job import Cause, Exit, Outcome, State
from corral.model.quantities import format_duration, round_size
from corral.model.spec import JobSpec


@dataclass(frozen=True, slots=True)
class Diagnosis:
    code: str
    message: str
    advice: str


@dataclass(frozen=True, slots=True)
class Rule:
    code: str
    matches: Callable[[Exit], bool]
    message: str
    advice: str


RULES = (
    Rule(
        "preempted",
        lambda exit: exit.cause is Cause.PREEMPTED,
        "It was preempted: {detail}.",
        "It waits again, with no retry used. Save a checkpoint when SIGTERM arrives, and resume from it.",
    ),
    Rule(
        "dependency",
        lambda exit: exit.cause is Cause.DEPENDENCY,
        "It never started, because {detail}.",
        "Submit it again after a job that succeeds.",
    ),
    Rule(
        "time_limit",
        lambda exit: exit.cause is Cause.TIME_LIMIT,
        "{task} reached the time limit of {limit}.",
        "Ask for more with --time, or save a checkpoint when SIGTERM arrives.",
    ),
    Rule(
        "out_of_memory",
        lambda exit: exit.cause is Cause.OUT_OF_MEMORY,
        "{task} was killed by the kernel, which ran out of memory.{memory}",
        "Use less memory, or state the need with --memory so that less runs beside it.",
    ),
    Rule(
        "lost",
        lambda exit: exit.cause is Cause.LOST,
        "{task} was lost: {detail}.",
        "It may have done part of its work. Submit it again, with --retries if it is safe to repeat.",
    ),
    Rule(
        "command_not_found",
        lambda exit: exit.code == 127,
        "{task} exited with 127: {detail_or_missing}.",
        "Check the spelling, and the PATH of the shell that you submit from.",
    ),
    Rule(
        "permission_denied",
        lambda exit: exit.code == 126,
        "{task} exited with 126: {detail_or_denied}.",
        "Make the file executable with chmod +x, or name its interpreter.",
    ),
    Rule(
        "not_started",
        lambda exit: exit.cause is Cause.NOT_STARTED,
        "{task} could not start: {detail}.",
        "Mend that and submit it again.",
    ),
    Rule(
        "signal",
        lambda exit: exit.code == 128 + signal.SIGKILL,
        "{task} was killed by SIGKILL (137), not by Corral. That most often means out of memory.{memory}",
        "Look for an out-of-memory kill in the system log, and state the need with --memory.",
    ),
    Rule(
        "signal",
        lambda exit: _signal_name(exit.code) is not None,
        "{task} was ended by {signal} ({code}), not by Corral.",
        "The end of its log may say why.",
    ),
    Rule("user_error", lambda exit: True, "{task} exited with {code}.", "The end of its log should say why."),
)


def diagnose(spec: JobSpec, outcome: Outcome | None, element: int | None = None) -> Diagnosis | None:
    """None for a job that succeeded, or that somebody stopped. `element` is the array element that failed."""
    if outcome is None or outcome.state is State.SUCCEEDED or outcome.exit.cause is Cause.STOPPED:
        return None
    exit = outcome.exit
    rule = next(rule for rule in RULES if rule.matches(exit))
    subject = f"Task {outcome.role}.{outcome.index}" if outcome.role and spec.task_count > 1 else None
    if element is not None:
        subject = f"{subject} of element {element}" if subject else f"Element {element}"
    memory = f" Its largest process peaked at {round_size(exit.peak_memory)}." if exit.peak_memory else ""
    if outcome.role and (asked := spec.role(outcome.role).memory):
        memory += f" It asked for {round_size(asked)}."
    message = rule.message.format(
        task=subject or "The command",
        code=exit.code,
        signal=_signal_name(exit.code),
        limit=format_duration(spec.time_limit or 0),
        memory=memory,
        detail=exit.detail,
        detail_or_missing=exit.detail or "a program was not found",
        detail_or_denied=exit.detail or "a program could not be run",
    )
    return Diagnosis(rule.code, message, rule.advice)


def _signal_name(code: int | None) -> str | None:
    return next((known.name for known in signal.Signals if 128 + known == code), None)
