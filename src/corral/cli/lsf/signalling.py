"""`bkill`, `bstop` and `bresume`."""

import signal
from typing import Literal

from corral.cli.lsf import selection
from corral.cli.lsf.main import FAILED
from corral.cli.lsf.options import is_number, parse
from corral.cli.lsf.rows import FINISHED, SUSPENDED, WAITING, Row
from corral.cli.terminal import connect, say
from corral.client import Client, Refused

Verb = Literal["stop", "suspend", "resume"]

_VERBS: dict[int, Verb] = {signal.SIGKILL: "stop", signal.SIGSTOP: "suspend", signal.SIGCONT: "resume"}
_DONE = {"stop": "terminated", "suspend": "stopped", "resume": "resumed"}
_MOST = 100_000  # jobs in one call


def bkill(words: list[str]) -> int:
    """bkill [-l] [-r] [-b] [-s SIGNAL] [-u USER | -u all] [-q QUEUE] [-J NAME] [-P PROJECT] [-g GROUP] [-m HOST]
    [0 | ID | "ID[INDICES]"]...

    With 0 it takes all jobs that fit the options, and without an ID the latest of them.
    """
    options, ids = parse("bkill", words, "l r b", f"s {selection.FILTERS}")
    if "l" in options:
        print(*(one.name.removeprefix("SIG") for one in signal.Signals if one < signal.SIGRTMIN))
        return 0
    return _act("bkill", options, ids, _signal_named(options.get("s", "KILL")))


def bstop(words: list[str]) -> int:
    """bstop [-a] [-u USER | -u all] [-q QUEUE] [-J NAME] [-P PROJECT] [-g GROUP] [-m HOST]
    [0 | ID | "ID[INDICES]"]...
    """
    options, ids = parse("bstop", words, "a", selection.FILTERS)
    return _act("bstop", options, ids or ["0"] * ("a" in options), signal.SIGSTOP)


def bresume(words: list[str]) -> int:
    """bresume [-u USER | -u all] [-q QUEUE] [-J NAME] [-P PROJECT] [-g GROUP] [-m HOST] [0 | ID | "ID[INDICES]"]..."""
    return _act("bresume", *parse("bresume", words, "", selection.FILTERS), signal.SIGCONT)


def _signal_named(text: str) -> int:
    if is_number(text) and int(text) in signal.valid_signals():
        return int(text)
    if found := signal.Signals.__members__.get(f"SIG{text.upper().removeprefix('SIG')}"):
        return found
    raise Refused(f"{text}: Illegal signal value")


def _act(command: str, options: dict[str, str], ids: list[str], number: int) -> int:
    if not ids and not options.keys() & selection.FILTERS.split():
        raise Refused(f"Job ID or one of '-m', '-u', '-q', '-J', '-P' and '-g' must be specified. See: {command} -h")
    selection.check_ids(ids)
    client, verb = connect(), _VERBS.get(number)
    refs, faults = list[str](), list[str]()
    for word in (word for word in ids if word != "0"):
        pick = selection.by_id(client, word)
        rows = _rows(client, pick, verb is not None) if pick else []
        usable = [row.ref for row in rows if not _fault(row, verb)]
        refs += usable
        if not usable:
            faults.append(f"Job <{word}>: {_fault(rows[-1], verb) if rows else 'No matching job found'}")
    if not ids or "0" in ids:
        fitting = _fitting(client, options, verb)
        refs += [ref for job in (fitting if ids else fitting[-1:]) for ref in job]
        if not fitting:
            faults.append("No matching job found" if options.keys() & {"J", "g"} else "No unfinished job found")
    refs = list(dict.fromkeys(refs))
    faults += _command(client, verb, refs) if verb else _signal(client, number, refs)
    for fault in faults:
        say(fault)
    return FAILED if faults else 0


def _rows(client: Client, pick: selection.Pick, as_one: bool) -> list[Row]:
    """An array can take an order whole, whatever its size."""
    return [Row(client, pick.job)] if as_one and pick.elements is None else list(pick.rows(client))


def _fitting(client: Client, options: dict[str, str], verb: Verb | None) -> list[list[str]]:
    """For each job that fits, what can take the order."""
    found = []
    for pick in selection.matching(client, options, finished=False):
        rows = [row for row in _rows(client, pick, bool(verb) and "m" not in options) if not _fault(row, verb)]
        if verb == "resume":
            rows = [row for row in rows if row.job.array or row.stat in SUSPENDED]
        found.append([row.ref for row in rows if selection.runs_on(row, options)])
    return list(filter(None, found))


def _fault(row: Row, verb: Verb | None) -> str | None:
    if row.stat in FINISHED:
        return "Job has already finished"
    if verb == "resume" and not row.job.array and row.stat not in ("PSUSP", "USUSP"):
        return "Job was suspended by the system, which resumes it" if row.stat == "SSUSP" else "Job is not suspended"
    return "Job has not started yet" if verb is None and row.stat in WAITING else None


def _command(client: Client, verb: Verb, refs: list[str]) -> list[str]:
    refusals = []
    for start in range(0, len(refs), _MOST):
        commanded = client.command_many(verb, refs[start : start + _MOST])
        refusals += commanded.refusals
        for job in commanded.jobs:
            print(f"Job <{job.ref}> is being {_DONE[verb]}")
    return refusals


def _signal(client: Client, number: int, refs: list[str]) -> list[str]:
    refusals = []
    for ref in refs:
        try:
            client.signal(ref, number)
        except Refused as refusal:
            refusals.append(f"Job <{ref}>: {refusal}")
        else:
            print(f"Job <{ref}> is being signaled")
    return refusals
