"""Finds the #BSUB lines of a script, and the program that runs it."""

import posixpath
import re
from collections.abc import Iterator

from corral.formats.lsf.options import Given, Notes, pasted, split_options
from corral.model.errors import Refusal, quoted

BASH = ("bash",)
POSIX_BASH = ("bash", "--posix")  # what sh is at LSF sites, whose scripts count on it

MAX_DIRECTIVES = 1000
_MAX_LINE = 16384
_NAME_LENGTH = 60
_DIRECTIVE = re.compile(r"#BSUB\b|[^\S\n]*#[^\S\n]*BSUB(?=\s+[-\u2010-\u2015]\S)")  # LSF skips the spaces too
_NEAR_MISS = re.compile(r"(?:BSUB|#(?:BUSB|BSBU|SBUB|BUB|BSU|BSIB|BSUBB|Bsub))\s+-[A-Za-z]")
_PHRASES = ("-E", "-env", "-gpu", "-m", "-R", "-w")  # a word that strays from one of these changes the job
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*['"\\]?([A-Za-z_][\w.-]*)""")
_PIECE = re.compile(r"""[ \t]+|"([^"]*)"|'([^']*)'|([^ \t"']+)""")


def has_directives(text: str) -> bool:
    return "BSUB" in text and any(_DIRECTIVE.match(line) for _, line, inside in _lines(text) if not inside)


def directives(text: str, notes: Notes) -> list[Given]:
    """As in LSF they may stand anywhere, also after commands."""
    options, count = list[Given](), 0
    for number, line, inside in _lines(text):
        if not (mark := _DIRECTIVE.match(line)):
            if not inside and _NEAR_MISS.match(line):
                notes.warn(number, "This line is not read as options: it does not start with #BSUB.")
        elif inside:
            notes.warn(number, "This #BSUB line is in a here-document, so it does not count for this job.")
        elif (count := count + 1) > MAX_DIRECTIVES:
            notes.error(number, f"The script has more than {MAX_DIRECTIVES:,} #BSUB lines.")
            break
        else:
            if "#BSUB" not in mark[0]:
                notes.warn(number, 'This "# BSUB" line counts, as in LSF. To turn it off, write ##BSUB.')
            options += _directive(line[mark.end() :], number, notes)
    return options


def without_directives(text: str) -> str:
    return "\n".join(line for _, line, inside in _lines(text) if inside or not _DIRECTIVE.match(line))


def interpreter(text: str) -> tuple[str, ...]:
    first = text.partition("\n")[0]
    words = tuple(first[2:].partition(" #")[0].split()) if first.startswith("#!") else ()
    program = words[1:] if words and posixpath.basename(words[0]) == "env" else words
    if program and posixpath.basename(program[0]) == "sh":
        return (*POSIX_BASH, *program[1:])
    return words or BASH


def commands(text: str) -> list[str]:
    return [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#")]


def default_name(command: str) -> str:
    name = "".join(filter(str.isprintable, " ".join(command[:4096].split())))
    return (name if len(name) <= _NAME_LENGTH else name[: _NAME_LENGTH - 3] + "...").strip() or "job"


def _lines(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each line with its number, and whether it is in a here-document, which may be another job's script."""
    lines = text.split("\n")
    last = {line.strip(): number for number, line in enumerate(lines, 1)}
    word: str | None = None
    for number, line in enumerate(lines, 1):
        yield number, line, word is not None
        if word is not None:
            word = None if line.strip() == word else word
        elif not line.lstrip().startswith("#") and (opening := _HERE_DOCUMENT.search(line)):
            end = last.get(opening[1], 0)  # without one, the << was something else, such as a shift
            word = opening[1] if end > number else None


def _directive(text: str, line: int, notes: Notes) -> list[Given]:
    try:
        words = _words(text)
    except Refusal as refusal:
        notes.error(line, pasted(text.strip(" \t")) or str(refusal))
        return []
    if words and words[-1].endswith("\\"):
        notes.error(line, "A #BSUB line cannot go on after a \\. Start each line with #BSUB.")
        return []
    options, rest = split_options(words, line, notes)
    if rest:
        advice = "Put a value with spaces in quotes, and a # before a comment."
        stray, cut = " ".join(rest), bool(options) and options[-1].name in _PHRASES
        if odd := pasted(rest[0]):
            notes.error(line, odd)
        elif cut or rest == words or re.search(r"(?:^| )-|[\[=]", stray):
            notes.error(line, f"{quoted(rest[0])} is not an option. {advice}")
        else:
            notes.warn(line, f"{quoted(stray)} is ignored: it is not an option. {advice}")
    return options


def _words(text: str) -> list[str]:
    """Quotes group words, a # starts a comment, and nothing is expanded."""
    if len(text) > _MAX_LINE:
        raise Refusal(f"This line is longer than {_MAX_LINE:,} characters.")
    words, position, fresh = list[str](), 0, True
    while position < len(text) and not (fresh and text[position] == "#"):
        if not (piece := _PIECE.match(text, position)):
            raise Refusal(f"The quote {text[position]} is never closed.")
        if piece.lastindex:
            words.append(("" if fresh else words.pop()) + piece[piece.lastindex])
        position, fresh = piece.end(), not piece.lastindex
    return words
