"""`bwait`. Its condition means what it does in `bsub -w`."""

import time
from contextlib import suppress
from dataclasses import replace

from corral.cli.lsf import selection
from corral.cli.lsf.options import is_number, no_operands, parse
from corral.cli.terminal import connect, say
from corral.client import Client, Refused
from corral.formats.lsf.dependencies import parse_condition
from corral.model.conditions import Condition, Test
from corral.model.errors import Refusal
from corral.wire.replies import Job

TIMED_OUT, NEVER = 1, 2
_MOST_MINUTES = 525_600


def bwait(words: list[str]) -> int:
    """bwait -w CONDITION [-t MINUTES]

    A condition is like "done(12) && ended(prepare)". It exits with 2 if that can no longer come, and 1 after -t.
    """
    options, operands = parse("bwait", words, "", "w t r")  # -r concerns LSF's own daemon
    no_operands("bwait", operands)
    if "w" not in options:
        raise Refused("bwait needs -w and a condition. See: bwait -h")
    if not (is_number(minutes := options.get("t", str(_MOST_MINUTES))) and 0 < int(minutes) <= _MOST_MINUTES):
        raise Refused(f"bwait: -t {minutes} is not a number of minutes from 1 to {_MOST_MINUTES}.")
    try:
        condition = parse_condition(options["w"])
    except Refusal as refusal:
        raise Refused(f"bwait: -w {refusal}") from None
    client, deadline = connect(), time.monotonic() + 60 * int(minutes)
    left = condition.reduced(lambda term: _by_number(client, term))
    while isinstance(left, Condition) and time.monotonic() < deadline:
        left = _watch(client, left, deadline)
    if left is True:
        return 0
    say(f"{options['w']}: Wait condition {'is never satisfied' if left is False else 'has timed out'}")
    return NEVER if left is False else TIMED_OUT


def _by_number(client: Client, term: Condition) -> Condition:
    """A name is the caller's latest job of that name, and name* all recent ones."""
    name, bracket, index = term.job.partition("[")
    if is_number(name):
        numbers = [name]
    elif name.endswith("*"):
        numbers = [str(pick.job.id) for pick in selection.matching(client, {"J": name}, finished=True)]
    else:
        picks = selection.matching(client, {"J": name}, True) or selection.matching(client, {"J": name}, True, True)
        numbers = [str(pick.job.id) for pick in picks[-1:]]
    found = [selection.by_id(client, f"{number}{bracket}{index}") for number in numbers]
    if not found or not all(found):
        raise Refused(f"{term.job}: No matching job found")
    return Condition(Test.ALL, tuple(replace(term, job=pick.job.ref) for pick in found if pick))


def _watch(client: Client, condition: Condition, deadline: float) -> Condition | bool:
    """What is left of it after a look at its jobs, and a wait for the first of them."""
    left = condition.reduced(lambda term: _judge(term, client.job(term.job)))
    if isinstance(left, Condition):
        first, *others = left.terms()
        patience = 0.5 + len(others) / 20 if others or first.test is Test.STARTED else 30
        with suppress(TimeoutError):
            if not client.wait(first.job, min(patience, deadline - time.monotonic())).ended:
                time.sleep(1)  # it is kept for debugging
    return left


def _judge(term: Condition, job: Job) -> Condition | bool:
    if not job.ended:
        has_started = job.started_at is not None and not (job.array and job.array.unstarted)
        return (term.test is Test.STARTED and has_started) or term
    if term.test is Test.EXIT:
        fits = not term.codes or any(low <= (job.exit_code or 0) <= high for low, high in term.codes)
        return job.state != "succeeded" and fits
    return term.test is not Test.DONE or job.state == "succeeded"
