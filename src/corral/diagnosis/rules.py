"""Applies the rules to a task's end: the site's own first, then the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from corral.diagnosis.case import Case
from corral.diagnosis.lines import clause, read_lines
from corral.diagnosis.site import Site
from corral.diagnosis.table import USER_ERROR, rule_for_exit
from corral.diagnosis.weighing import Clue, cause_of_failure, failure_before_stop
from corral.diagnosis.wording import word
from corral.model import deadlines
from corral.model.findings import Finding, SiteRule
from corral.model.job import Cause, Outcome, State
from corral.model.spec import JobSpec, Role


@dataclass(frozen=True, slots=True)
class Diagnosis:
    code: str
    message: str
    advice: str
    evidence: str | None = None
    task: str | None = None  # ROLE.INDEX


def examine(case: Case, site_rules: Sequence[SiteRule] = ()) -> Finding | None:
    """None for a task that succeeded, or that had not failed when Corral stopped it."""
    site = Site(site_rules)
    found = _examine(case, site)
    for note in site.notes:
        found = found and _noting(found, note)
    return found


def _examine(case: Case, site: Site) -> Finding | None:
    exit = case.exit
    if exit.succeeded:
        return None
    if exit.cause is Cause.EXITED:
        lines = read_lines(case.log)
        return site.finding(lines, exit.code) or _by_table(case, cause_of_failure(lines, exit.code))
    if exit.cause is Cause.STOPPED:
        lines = read_lines(case.log)
        if (clue := failure_before_stop(lines)) is None:
            return None
        return site.finding(lines, exit.code) or word(clue.rule, case, clue.report.text, clue.telling)
    if exit.cause in (Cause.NOT_STARTED, Cause.IMAGE_PULL):
        return site.finding(read_lines(f"{case.log}\n{exit.detail}"), exit.code) or _by_table(case, None)
    return _by_table(case, None)


def diagnose(spec: JobSpec, outcome: Outcome | None, element: int | None = None) -> Diagnosis | None:
    """None for a job that succeeded, or that somebody stopped. `element` is the array element that failed."""
    if outcome is None or outcome.state is State.SUCCEEDED:
        return None
    exit = outcome.exit
    # A stopped task can be the one that failed first, but only an attempt that failed has a cause.
    if exit.cause is Cause.STOPPED and not (exit.finding and outcome.state is State.FAILED):
        return None
    role = spec.role(outcome.role) if outcome.role else Role()
    limit = deadlines.span(spec) if deadlines.is_missed(exit) else spec.time_limit
    found = exit.finding or _by_table(Case(exit, role, time_limit=limit), None)
    task = f"{outcome.role}.{outcome.index}" if outcome.role else None
    subject = f"Task {task}" if task and spec.task_count > 1 else None
    if element is not None:
        subject = f"{subject} of element {element}" if subject else f"Element {element}"
    message = found.message if found.message[:1].isupper() else f"{subject or 'The command'} {found.message}"
    return Diagnosis(found.code, message, found.advice, found.evidence, task)


def _by_table(case: Case, clue: Clue | None) -> Finding:
    rule = rule_for_exit(case.exit)
    if clue is None:
        return word(rule, case)
    # The exit code names the signal exactly, and says more than a line that no rule knows.
    vague = clue.rule.code == "signal" or (clue.rule.code == "user_error" and not clue.telling)
    if vague and rule is not USER_ERROR and not clue.rule.explained_by:
        return word(rule, case, clue.report.text)
    found = word(clue.rule, case, clue.report.text, clue.telling)
    if clue.passed_over:
        return _noting(found, f"An earlier error may also be the cause: {clause(clue.passed_over.text, 160)}.")
    return found


def _noting(found: Finding, note: str) -> Finding:
    return replace(found, advice=f"{found.advice} {note}".lstrip())
