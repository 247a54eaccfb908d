"""The lines of a log that report trouble, each with how grave its form is and what the program did next."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from corral.diagnosis.lines import Line
from corral.diagnosis.names import without_names


class Form(Enum):
    EXCEPTION = auto()
    FATAL = auto()  # an abort, a failed check, a usage error: the program stops there
    COMPLAINT = auto()  # it may or may not have stopped the program
    WARNING = auto()


@dataclass(slots=True, eq=False)
class Report:
    text: str
    form: Form
    writer: str
    position: int  # among the lines
    progress_after: int = 0  # lines of progress that follow it
    chatter_after: int = 0  # unindented lines that follow it and report no trouble
    handled: bool = False  # the program says that it goes on
    spawning: bool = False  # Python raised it while starting a program
    earlier: "Report | None" = None  # the exception that this one is chained to
    direct: bool = False  # by `raise ... from`, and not by failing in a handler


_TROUBLE = (
    r"err(?:or|no)|fa(?:il|tal|ult\b|llen)|exce(?:ption|eded)|can(?:not|'t)|could(?: not|n't)|unable|denied|kill"
    r"|no(?:t (?:found|permitted|available|match|enough|compatible)| (?:such|space|module|cuda|nvidia|gpu|kernel))"
    r"|out.of.memory|oom\b|abort|signal|sig(?:term|segv)|time(?:d )?out|warn|xid|insufficient|mismatch|too old"
    r"|core dumped|illegal|terminated|exit|read-only|by peer|broken pipe|gpu is lost|bad interpreter|assert"
)
_EXCEPTION = (
    r"[ |]*+(?:E +)?(?:\w++\.)*+(?=[A-Z_])\w++(?:(?<=\wError)|(?<=Exception)|(?<=Interrupt)|(?<=ErrorException))"
    r"(?:\(\w++\))?(?::|$)"
)
_ANY_EXCEPTION = r"(?:\w++\.)*+(?:[A-Z_]\w*+|(?<=\.)\w++)(?::|$)"  # what else may end a traceback
_FATAL = (
    r" *+(?:what\(\):|terminate called|F\d{4} |F [\w/]|Fatal Python error|panic:|(?:FATAL|CRITICAL|fatal)\b|LLVM ERROR"
    r"|\S+\.py: error: |\S++ (?:error while loading shared|symbol lookup error|can't open file|No module named)"
    r"|thread '[^']*+' panicked|Exception in thread \"main\")"
)
_WARNING = r"\[?[WI](?:\d{3,4})? |\[?(?:INFO|DEBUG)\b"
_GOES_ON = (
    r"skipp(?:ing|ed)|retrying|will retry|trying again|fall(?:ing|s)? ?back|continuing|ignor(?:ing|ed)"
    r"|recovering|(?<!try )(?<!consider )reducing|non-fatal"
    r"|[,;.] (?:so )?(?:using|will use|proceeding|defaulting to|switching to) (?!\d)"
)
# How a program words its own check of what it was given.
_VERDICT = (
    r"\b(?:(?:is|are) (?:empty|required|invalid)|must (?:be|have)|does not exist"
    r"|no (?:\w++ )?(?:data|samples|examples|images|files))\b"
)
_AFTERMATH = ("Exception ignored", "Error in atexit")  # Python prints these tracebacks and goes on
_PROGRESS = r"(?:epoch|step|iter|iteration|batch|loss)[\"' :=\[(#]{1,4}+\d|\d(?:it/s|s/it)|s/step|%\|"
# Libraries print these as errors whenever they start, and go on.
_ROUTINE = (
    r"failed call to cuinit|unable to register cu|could not load dynamic library|cuda_diagnostics|dlerror|nccl info"
    r"|cannot dlopen|numa node|error_file|pip's dependency resolver|cannot set terminal process|ld\.so: object"
    r"|for debugging consider|torch_use_cuda_dsa|asynchronously reported|to enable traceback"
)
_QUOTES = ('File "', "raise ", "│", "+ ", "++ ", "frame #", "--", "^", "~", "except ", "assert ", "print(", "#")

_compiled = cache(re.compile)


def read_reports(lines: Sequence[Line]) -> list[Report]:
    """In the order of the log. The source code that a traceback quotes is left out."""
    reports = []
    progress = chatter = 0
    writers: dict[str, _Writer] = {}
    for position, line in enumerate(lines):
        if line.text.startswith("wandb:") and "ERROR" not in line.text:
            continue  # its summary comes after the failure, and reads like progress
        writer = writers.get(line.writer) or writers.setdefault(line.writer, _Writer())
        if report := writer.read(line, position):
            report.progress_after, report.chatter_after = -progress, -chatter
            reports.append(report)
        elif not writer.quoting:
            progress += _is_progress(line.text)
            chatter += not line.text[0].isspace()
    for report in reports:
        report.progress_after += progress
        report.chatter_after += chatter
    return reports


def last_remark(lines: Sequence[Line]) -> Report | None:
    """The last line, unless it is plainly no reason to stop. It is all that `sys.exit("...")` leaves."""
    if not lines:
        return None
    text, writer, _ = lines[-1]
    routine = text.startswith((" ", "\t", "wandb:", *_QUOTES)) or _compiled(_WARNING).match(text) or _is_progress(text)
    if routine or _form(text) is Form.WARNING or not any(map(str.isalpha, text)):
        return None
    return Report(text, Form.COMPLAINT, writer, len(lines) - 1)


def is_verdict(text: str) -> bool:
    """Whether a program finds fault with its input, rather than with what is installed or what it has made."""
    lower = text[:200].lower()
    other = any(word in lower for word in ("install", "import", "module", "package", "output", "result", "checkpoint"))
    return not other and _compiled(_VERDICT).search(lower) is not None


def trains(lines: Sequence[Line]) -> bool:
    """A loop repeats its line with other numbers. A summary does not."""
    shapes = Counter(_compiled(r"[\d\W]+").sub("", line.text) for line in lines if _is_progress(line.text))
    return max(shapes.values(), default=0) >= 3


def _is_progress(text: str) -> bool:
    return _compiled(_PROGRESS).search(text[:160].lower()) is not None


class _Writer:
    """Follows one process through its tracebacks, since the lines of several may be mixed."""

    def __init__(self) -> None:
        self.quoting = False  # the last line was part of a traceback
        self._in_traceback = False
        self._excused = False  # the line before the traceback said that the program goes on
        self._spawning = False
        self._previous = ""
        self._exception: Report | None = None
        self._chain: tuple[Report | None, bool] = (None, False)

    def read(self, line: Line, position: int) -> Report | None:
        text, previous, was_quoting = line.text.strip(), self._previous, self.quoting
        self._previous, self.quoting = text, True
        if "Traceback (most recent call last)" in text:
            self._in_traceback, self._excused = True, _excuses(previous)
            return None
        if text.startswith(("The above exception was the direct", "During handling of the above")):
            self._chain = (self._exception, text.startswith("The"))
            return None
        if text.startswith('File "'):
            self._spawning = text.endswith("in _execute_child")
        indented = line.text[0].isspace()
        if text.startswith(_QUOTES) or (indented and previous.startswith('File "')):
            return None
        ends_traceback = self._in_traceback and was_quoting and not indented and _compiled(_ANY_EXCEPTION).match(text)
        if ends_traceback or _compiled(_EXCEPTION).match(text):
            return self._raised(Report(text.lstrip("| "), Form.EXCEPTION, line.writer, position))
        if self._in_traceback and was_quoting and indented and not text.startswith("what():"):
            return None
        self.quoting = False
        if self._exception and self._exception.text == previous and not indented and _goes_on(text):
            self._exception.handled |= not text.startswith(_AFTERMATH)
        form = _form(text)
        return Report(text, form, line.writer, position) if form else None

    def _raised(self, report: Report) -> Report:
        report.handled = self._excused if self._in_traceback else _goes_on(report.text)
        report.earlier, report.direct = self._chain
        self._exception, self._chain = report, (None, False)
        report.spawning = self._spawning
        self._in_traceback = self._excused = self._spawning = self.quoting = False
        return report


def _goes_on(text: str) -> bool:
    search = _compiled(_GOES_ON).search
    return bool(search(text[:200].lower()) and search(without_names(text[:200])))


def _excuses(text: str) -> bool:
    """Whether the line introduces a traceback that was caught. The last of several retries is not."""
    lower = text.lower()
    caught = _goes_on(text) and "retry" not in lower and any(word in lower for word in ("error", "exception", "batch"))
    return caught or text.startswith(_AFTERMATH)


def _form(text: str) -> Form | None:
    if _compiled(_FATAL).match(text):
        return Form.FATAL
    lower = (text if len(text) <= 300 else text[:240] + text[-60:]).lower()
    if not _compiled(_TROUBLE).search(lower):
        return None
    if "nccl warn" in lower:  # NCCL has no graver level
        return Form.COMPLAINT
    warns = "warn" in lower[:160] and "warn" in without_names(lower[:160]).replace("=warn", "")
    if warns or _compiled(_WARNING).match(text) or _compiled(_ROUTINE).search(lower) or _goes_on(text):
        return Form.WARNING
    return Form.COMPLAINT
