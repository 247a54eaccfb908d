"""Of all the trouble that a log reports, the line that ended the task."""

import signal
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from corral.diagnosis.lines import Line
from corral.diagnosis.reports import Form, Report, is_verdict, last_remark, read_reports, trains
from corral.diagnosis.table import USER_ERROR, Rule, Standing, rule_for_line

_GRAVE = (Form.EXCEPTION, Form.FATAL)
_MOST = 40  # different lines of each kind that are weighed, from the end
_LAST_WORDS = 8  # a complaint with more ordinary lines after it was survived
_NEAR_THE_END = 30  # lines that an exit handler may print after a traceback
_OPTIONAL = ("missing_module", "command_not_found", "permission_denied")
# A handler that looks for another way is normal, so its own failure is not put down to these.
_TRIED_FIRST = (*_OPTIONAL, "user_error")


class Clue(NamedTuple):
    rule: Rule
    report: Report
    passed_over: Report | None = None  # an earlier error, which may be the cause after all

    @property
    def telling(self) -> bool:
        """Whether the line is surely the error, and not just the last thing that looked like one."""
        if self.rule is USER_ERROR or self.rule.standing is not Standing.OWN:
            return self.report.form in _GRAVE
        return True


def cause_of_failure(lines: Sequence[Line], exit_code: int | None) -> Clue | None:
    """What ended a task that exited by itself."""
    signalled = exit_code is not None and 128 < exit_code <= 128 + signal.NSIG
    killed = exit_code == 128 + signal.SIGKILL
    log = _Log(lines, patience=1 if signalled else 3)
    if exit_code in (126, 127):  # the shell's or the loader's verdict: whatever came earlier was survived
        codes = ("permission_denied",) if exit_code == 126 else ("command_not_found", "missing_module", "cuda_init")
        last = [clue for clue in log.final[:3] if clue.report.form is not Form.EXCEPTION]
        unknown = (clue for clue in last if clue.rule is USER_ERROR and not clue.telling)
        return _first(clue for clue in last if clue.rule.code in codes) or _first(
            clue for clue in unknown if not clue.report.chatter_after
        )
    if killed or exit_code == 128 + signal.SIGTERM:  # no error makes a program end that way
        return log.explain(log.own_error(within=0)) or (log.memory_kill() if killed else None)
    return log.explain(
        log.unless_survived(log.own_error() or log.known_complaint(), exit_code)
        or log.last(Standing.CRASH)
        or log.last(Standing.ECHO)
        or log.doubtful_error(exit_code)
        or log.last(Standing.STOP)
        or (None if signalled else log.unless_survived(log.last_traceback(exit_code), exit_code))
        or log.last_words()
        or log.failed_start(signalled)
        or (None if signalled else log.last_line())
    )


def failure_before_stop(lines: Sequence[Line]) -> Clue | None:
    """What a task had already failed of when Corral stopped it."""
    log = _Log(lines, patience=1)
    log.forget_after_stop()
    # A launcher that is winding up talks on. Otherwise a program that talks on is alive.
    clue = log.own_error(within=None if log.last(Standing.WRAPPER) else 3) or log.last(Standing.CRASH)
    return log.explain(clue) if clue and clue.rule.standing is not Standing.ECHO else None


class _Log:
    """Its clues, the last first. `patience` is how many lines of progress show that an error was survived."""

    def __init__(self, lines: Sequence[Line], patience: int) -> None:
        self._lines = lines
        self._rules: dict[str, Rule] = {}
        reports = read_reports(lines)[::-1]
        self._grave = self._weigh(report for report in reports if report.form in _GRAVE)
        self._complaints = self._weigh(report for report in reports if report.form is Form.COMPLAINT)
        self._warnings = [report for report in reports if report.form is Form.WARNING]
        self.final = sorted(
            (clue for clue in self._grave + self._complaints if clue.report.progress_after < patience),
            key=lambda clue: -clue.report.position,
        )

    def forget_after_stop(self) -> None:
        reactions = [clue for clue in self.final + self._weigh(self._warnings) if clue.rule.standing is Standing.STOP]
        if positions := [clue.report.position for clue in reactions if not clue.report.progress_after]:
            self.final = [clue for clue in self.final if clue.report.position < min(positions)]

    def own_error(self, within: int | None = None) -> Clue | None:
        """The last exception or abort that is not about another process."""
        errors = [
            self._traced(clue)
            for clue in self.final
            if clue.report.form in _GRAVE
            and clue.rule.standing is Standing.OWN
            and not clue.report.handled
            and (within is None or clue.report.chatter_after <= within)
        ]
        errors = [clue for clue in errors if clue.rule.standing in (Standing.OWN, Standing.CRASH)]
        # NCCL fails in every rank once one has gone.
        elsewhere = [clue for clue in errors if clue.rule.code != "nccl" and clue.report.writer]
        errors = elsewhere if errors and errors[0].rule.code == "nccl" and elsewhere else errors
        if not errors:
            return None
        # Ranks that fail together: the one whose error is known says most.
        others = (clue for clue in errors if clue.report.writer not in ("", errors[0].report.writer))
        return _first(clue for clue in (errors[0], *others) if _is_known(clue)) or errors[0]

    def known_complaint(self) -> Clue | None:
        crash = self.last(Standing.CRASH)
        # What a launcher says at the end does not show that the program went on.
        wrappers = [clue for clue in self.final if clue.rule.standing is Standing.WRAPPER]
        winding_up = wrappers[-1].report.chatter_after if wrappers else 0
        known = _first(
            clue
            for clue in self.final
            if clue.report.form is Form.COMPLAINT
            and _is_known(clue)
            and clue.report.chatter_after - winding_up <= (0 if crash else _LAST_WORDS)
        )
        # NCCL also warns of each call that fails after a peer has gone.
        return None if known and known.rule.code == "nccl" and self._peer_left() else known

    def last(self, standing: Standing) -> Clue | None:
        clues = [clue for clue in self.final if clue.rule.standing is standing]
        return _first(clue for clue in clues if clue.report.form in _GRAVE) or _first(clues)

    def doubtful_error(self, exit_code: int | None) -> Clue | None:
        """An exception that seemed survived, where nothing else explains the end. Other ranks may have gone on."""
        launched = self.last(Standing.WRAPPER) is not None
        for clue in self._grave:
            report = clue.report
            fatal = (exit_code == 1 and not report.chatter_after) if report.handled else launched
            if fatal and clue.rule.standing is Standing.OWN:
                return self._traced(clue)
        return None

    def last_traceback(self, exit_code: int | None) -> Clue | None:
        """An exception near the end, where what follows only looks like progress, as an exit handler's summary does."""
        clue = _first(clue for clue in self._grave if clue.rule.standing is Standing.OWN and not clue.report.handled)
        if clue is None or len(after := self._lines[clue.report.position + 1 :]) > _NEAR_THE_END:
            return None
        # After a loop's lines, it takes Python's code for an uncaught exception and no other last word.
        return None if trains(after) and (exit_code != 1 or self.last_line()) else self._traced(clue)

    def unless_survived(self, clue: Clue | None, exit_code: int | None) -> Clue | None:
        """Programs try for optional things and print the failure. One that then rejects its input has got past it."""
        if clue is None or exit_code != 1 or clue.rule.code not in _OPTIONAL or not (last := self.last_line()):
            return clue
        later = last.report.position > clue.report.position and last.report.writer == clue.report.writer
        return Clue(USER_ERROR, last.report, clue.report) if later and is_verdict(last.report.text) else clue

    def memory_kill(self) -> Clue | None:
        """A line that says why SIGKILL came."""
        told = (clue for clue in self.final if clue.rule.code == "out_of_memory" and _is_known(clue))
        return _first(clue for clue in told if not clue.report.handled and clue.report.chatter_after <= _LAST_WORDS)

    def last_line(self) -> Clue | None:
        report = last_remark(self._lines)
        return Clue(USER_ERROR, report) if report else None

    def last_words(self) -> Clue | None:
        """With no known cause: the program's last complaint, or else what its launcher says."""
        complaints = [clue for clue in self.final if clue.rule is USER_ERROR and clue.report.form is Form.COMPLAINT]
        wrappers = [clue for clue in self.final if clue.rule.standing is Standing.WRAPPER]
        return (
            _first(clue for clue in wrappers if clue.rule.code == "signal")
            or _first(clue for clue in complaints if wrappers and "error" in clue.report.text[:60].lower())
            or self.last(Standing.WRAPPER)
            or _first(clue for clue in complaints if clue.report.chatter_after <= _LAST_WORDS)
        )

    def failed_start(self, signalled: bool) -> Clue | None:
        """Frameworks only warn when CUDA does not start. It is the cause if nothing else went wrong."""
        warnings = (
            report
            for report in self._warnings
            if ("cuInit" in report.text or "CUDA initialization" in report.text)
            and not (signalled and report.progress_after)
        )
        return _first(clue for clue in self._weigh(warnings) if _is_known(clue))

    def explain(self, clue: Clue | None) -> Clue | None:
        """The cause, where the clue is a symptom."""
        if clue is None or not clue.rule.explained_by:
            return clue
        near = (
            other
            for other in self._grave + self._complaints + self._weigh(self._warnings)
            if other.report.progress_after <= clue.report.progress_after + 1 and not other.report.handled
        )
        return _first(other for other in near if other.rule.code in clue.rule.explained_by) or clue

    def _peer_left(self) -> bool:
        return any(clue.rule.standing is Standing.ECHO and clue.report.form in _GRAVE for clue in self.final)

    def _traced(self, clue: Clue) -> Clue:
        """An error that says little, followed to the rest of its message and to what it is chained to."""
        if clue.rule.code == "nccl":  # the next lines name the kind of error
            rest = (later for later in self.final if 0 < later.report.position - clue.report.position <= 3)
            own = (later for later in rest if later.report.writer == clue.report.writer)
            return _first(later for later in own if later.rule.standing is Standing.ECHO) or clue
        if clue.rule is not USER_ERROR:
            return clue
        for later in reversed(self.final):
            if later.report.position > clue.report.position and later.report.writer == clue.report.writer:
                if later.report.form in _GRAVE or later.report.progress_after < clue.report.progress_after:
                    break
                if _is_known(later):
                    return later
        report = clue.report
        for _ in range(4):
            if report.earlier is None:
                break
            earlier = Clue(self._rule(report.earlier), report.earlier)
            gives_up = "install" in clue.report.text.lower() and earlier.rule.code == "missing_module"
            telling = earlier.rule is not USER_ERROR and earlier.rule.standing is not Standing.WRAPPER
            if telling and (report.direct or gives_up or earlier.rule.code not in _TRIED_FIRST):
                return earlier
            report = report.earlier
        return clue

    def _weigh(self, reports: Iterable[Report]) -> list[Clue]:
        return [Clue(self._rule(report), report) for report in islice(_distinct(reports), _MOST)]

    def _rule(self, report: Report) -> Rule:
        # Python words a missing program just as it does a missing file.
        text = f"execvp: {report.text}" if report.spawning else report.text
        if text not in self._rules:
            self._rules[text] = rule_for_line(text)
        return self._rules[text]


def _distinct(reports: Iterable[Report]) -> Iterator[Report]:
    """Many ranks say the same but for their numbers, and must not crowd out the one that differs."""
    digits = str.maketrans("", "", "0123456789")
    seen: dict[tuple[str, bool], int] = {}
    for report in reports:
        key = (report.text[:120].translate(digits), report.handled)
        seen[key] = seen.get(key, 0) + 1
        if seen[key] <= 2:
            yield report


def _is_known(clue: Clue) -> bool:
    return clue.rule is not USER_ERROR and clue.rule.standing is Standing.OWN


def _first(clues: Iterable[Clue]) -> Clue | None:
    return next(iter(clues), None)
