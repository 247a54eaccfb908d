"""A raw log as plain lines, without what terminals and launchers add."""

import re
from functools import cache
from typing import NamedTuple

MAX_LOG = 256 * 1024
MAX_LINES = 2000
MAX_LINE = 1000

_ESCAPE = r"\x1b(?:\[[0-9;?]{0,32}+[A-Za-z]|\][^\x07\x1b\n]{0,256}+\x07)"
_WRITER = (
    r"\[(?:rank ?|default|[a-z_]{1,16}+)?\d++(?:,\d++)?\](?:<std(?:err|out)>)?:"  # torchrun, mpirun, Horovod
    r"|\([\w.:]++(?: [\w=]++)? pid=\d++[^)]{0,60}+\)"  # Ray, vLLM
    r"|(?!python|pip|lib)(?:[a-z][\w.-]{0,62}+(?<=\d)| {0,3}+\d[\d.]{0,14}+):(?= |$)"  # srun, pdsh
)
_STAMP = (
    r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d++)?(?:Z|[+-]\d\d:?\d\d)?\]?:?"
    r"|ERROR \d\d-\d\d \d\d:\d\d:\d\d \[?[\w.]++:\d++\]"  # vLLM puts it before each line of a traceback
)


class Line(NamedTuple):
    text: str  # with its indentation
    writer: str  # the process that a launcher's prefix names, or ""
    whole: str  # with its prefixes


def read_lines(log: str) -> list[Line]:
    """The last lines that are not blank. The limits bound the work that any log can cause."""
    escape, prefix = _patterns()
    log = log[-MAX_LOG:].replace("\0", "")
    if "\x1b" in log:
        log = escape.sub("", log)
    lines = []
    for raw in [raw for raw in log.split("\n") if raw][-MAX_LINES:]:
        whole = raw.rstrip().rpartition("\r")[2]  # a progress bar leaves its last state
        if len(whole) > MAX_LINE:
            whole = f"{whole[: MAX_LINE - 205]} ... {whole[-200:]}"
        found = prefix.match(whole)
        text = whole[found.end() :] if found else whole
        if text:
            lines.append(Line(text, (found["writer"] or "") if found else "", whole))
    return lines


def shorten(text: str, length: int = 300) -> str:
    """One printable line, safe to show on a terminal."""
    text = " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * MAX_LINE]).split())
    return text if len(text) <= length else f"{text[: length - 3]}..."


def clause(text: str, length: int = 300, ends: str = ".") -> str:
    """Shortened for the end of a sentence, whose full stop would swallow the dots of a cut."""
    short = shorten(text, length)
    return short.rstrip(ends) + " [...]" * (short != shorten(text, length + 1))


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(_ESCAPE), re.compile(rf"(?:(?:{_STAMP}|(?P<writer>{_WRITER})) ?){{1,4}}")
