"""Every option of bsub, and how a row of words falls into options, their values and a command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from corral.documents import Problem
from corral.model.errors import did_you_mean, quoted

_FLAGS = "-B -H -I -Ip -Is -IS -ISp -ISs -K -N -Ne -r -rn -x -hl -ti -tty -Zs"
_VALUED = "-a -b -cwd -E -e -eo -env -g -gpu -i -is -J -L -M -m -n -nnodes -notify -o -oo -P -q -R -sp -u -W -w"

# The job runs the same without these. Each reason follows "-X is ignored: ".
IGNORED = {
    name: reason
    for names, reason in (
        ("-C -D -F -S -T -p -ul -v", "the job has the limits of the machine that it runs on"),
        ("-c", "Corral limits the time on the clock (-W), not CPU time"),
        ("-We", "Corral plans with the time limit (-W)"),
        ("-eptl -ptl", "Corral sets no limit on how long a job waits"),
        ("-app", "Corral has no application profiles"),
        ("-ar -rnc", "a job keeps its size"),
        ("-alloc_flags -cn_cu -cn_mem -core_isolation -jsm -ln_mem -ln_slots -step_cgroup", "Corral has no CSM"),
        ("-clusters", "Corral is one cluster"),
        ("-datachk -datagrp", "Corral has no data manager"),
        ("-ext -extsched", "Corral has no external scheduler"),
        ("-freq", "Corral leaves the CPU frequency alone"),
        ("-G -sla", "Corral shares out by queue and user"),
        ("-Jd", "a job has no description"),
        ("-jobaff", "Corral places each job by its own needs"),
        ("-k -mig", "Corral neither checkpoints nor moves a job"),
        ("-Lp", "Corral does not count licences"),
        ("-network", "Corral does not schedule networks"),
        ("-rcacct", "Corral borrows no hosts"),
        ("-s", "queues have no run windows"),
        ("-U", "Corral has no advance reservations"),
        ("-wa -wt", "the job gets no signal ahead of its time limit"),
    )
    for name in names.split()
}
# Without these something else would run. Each piece of advice follows "-X is not supported. ".
REFUSED = {
    name: advice
    for names, advice in (
        ("-csm", "Ask for hosts with -n and span[ptile=N]."),
        ("-data -f -stage", "Copy the files in the script."),
        ("-Ep", "Run that command at the end of the script, or in a job with -w 'ended(JOB)'."),
        ("-hostfile", "Name the hosts with -m, and their slots with -n and span[ptile=N]."),
        ("-IX -XF", "Corral does not forward X11. For a terminal, use -Is."),
        ("-jsdl -jsdl_strict -json -yaml", "Give the options on the command line or in #BSUB lines."),
        ("-outdir", "Make the folder first, and name it in -o."),
        ("-pack", "Call bsub for each job, or use an array: -J 'name[1-100]'."),
        ("-Q", "Repeat the command in the script, or use: corral submit --retries N FILE"),
        ("-t", "Give a time limit with -W."),
        ("-h -help -V", "It is no part of a job: give it alone."),
    )
    for name in names.split()
}
_BARE = frozenset(f"{_FLAGS} -ar -datachk -ul -IX -XF -h -help -V".split())
KNOWN = frozenset({*_FLAGS.split(), *_VALUED.split(), *IGNORED, *REFUSED})

# bmod takes an option back by its name with an n at the end.
_RESETS = {f"{name}n": name for name in KNOWN if f"{name}n" not in KNOWN and name not in REFUSED}
_FREE_TEXT = ("-E", "-Jd", "-env")
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212"
_PASTED = (
    ("[\u2018\u2019\u201a\u201c\u201d\u201e]", "a curly quote", "a straight one"),
    (f"[{_DASHES}]", "a long dash", "a plain -"),
    ("[\u00a0\u2007\u202f]", "a non-breaking space", "a plain space"),
    ("[\u2000-\u200b\u2060\u3000\ufeff]", "an unusual space", "a plain space"),
)


class Given(NamedTuple):
    name: str
    value: str = ""
    line: int | None = None  # None: on the command line
    reset: bool = False


@dataclass(slots=True)
class Notes:
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def error(self, line: int | None, message: str) -> None:
        self.errors.append(Problem(line, message))

    def warn(self, line: int | None, message: str) -> None:
        self.warnings.append(Problem(line, message))


def pasted(text: str) -> str | None:
    """A message about what a web page or a word processor put in place of plain characters."""
    for pattern, kind, plain in _PASTED:
        if found := re.search(pattern, text):
            return f"{quoted(text)} has {kind} (U+{ord(found[0]):04X}), as text pasted from a page does. Type {plain}."
    return None


def split_options(
    words: Sequence[str], line: int | None, notes: Notes, resets: bool = False
) -> tuple[list[Given], Sequence[str]]:
    """The options, and the words after them. Past a word that is not understood, nothing is returned."""
    options, position = list[Given](), 0
    while position < len(words) and words[position].lstrip("\u00a0").startswith(("-", *_DASHES)):
        word, position = words[position], position + 1
        if word == "--":
            break
        if resets and word in _RESETS:
            options.append(Given(_RESETS[word], reset=True))
            continue
        name, value = (word, None) if word in KNOWN else _attached(word)
        if name not in KNOWN:
            hint = did_you_mean("-" + word.lstrip("-"), sorted(KNOWN))
            notes.error(line, pasted(word) or f"{quoted(word)} is not an option of bsub.{hint}")
            return options, ()
        if value is None and name not in _BARE:
            if position == len(words) or words[position] in KNOWN:
                notes.error(line, f"{name} needs a value.")
                continue
            value, position = words[position], position + 1
        # A dash may well be part of a name or a path. Where it cannot, the value's own refusal tells of it.
        if name not in _FREE_TEXT and pasted(re.sub(f"[{_DASHES}]", "", value or "")):
            notes.error(line, f"{name} {pasted(value or '')}")
            return options, ()
        if name in REFUSED:
            notes.error(line, f"{name} is not supported. {REFUSED[name]}")
        elif name in IGNORED:
            notes.warn(line, f"{name} is ignored: {IGNORED[name]}.")
        else:
            options.append(Given(name, value or "", line))
    return options, words[position:]


def _attached(word: str) -> tuple[str, str | None]:
    """`-n4` and `-qlong` hold their values. `-email` is more likely a slip than a file called "mail"."""
    for name in ("-gpu", "-oo", "-eo", "-We", "-sp", word[:2]):
        value = word.removeprefix(name)
        if value != word and name in KNOWN - _BARE and (not value.isalpha() or name in ("-q", "-J", "-P", "-G", "-R")):
            return name, value
    return word, None
