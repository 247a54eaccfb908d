"""A job in LSF's long form, for `bjobs -l` and `bhist -l`."""

import re
import time
from itertools import pairwise

from corral.cli.lsf import fields
from corral.cli.lsf.rows import FINISHED, WAITING, Row, long_time, seconds
from corral.cli.terminal import printable

RULE = "-" * 78
_WIDTH, _INDENT = 79, " " * 21


def present(row: Row) -> list[str]:
    lines, job = [_title(row, status=True), _submitted(row)], row.job
    if row.hosts and job.started_at:
        lines.append(f"{long_time(row.detail.attempts[-1].started_at)}: {_started(row)};")
    if row.stat in FINISHED:
        lines += _ended(row, job.ended_at or job.submitted_at)
    elif row.stat in WAITING or row.is_hindered:
        lines += [" PENDING REASONS:", f" {row.reason};", *_forecast(row)]
    elif row.stat != "RUN":
        lines += [" SUSPENDING REASONS:", f" {row.reason};"]
    return lines + _diagnosis(row) + _limits(row)


def past(row: Row) -> list[str]:
    lines, changes = [_title(row, status=False), _submitted(row)], row.changes()
    for (_, before), (at, stat) in pairwise(changes):
        if stat in FINISHED:
            lines += _ended(row, at)
        else:
            lines.append(f"{long_time(at)}: {_change(row, before, stat, at)};")
    times = row.times()
    times["TOTAL"] = sum(times.values())
    until = changes[-1][0] if row.job.ended else time.time()
    return [
        *lines,
        *_diagnosis(row),
        *_limits(row),
        "",
        f"Summary of time in seconds spent in various states by  {long_time(until)}",
        "  " + " ".join(f"{name:<8}" for name in times).rstrip(),
        "  " + " ".join(f"{length:<8}" for length in times.values()).rstrip(),
    ]


def show(lines: list[str], wrap: bool) -> None:
    print()
    for line in (printable(line).replace("\n", ";") for line in lines):
        print(_wrapped(line) if wrap and not line.startswith(" ") else line)


def _wrapped(line: str) -> str:
    """As in LSF, taking out each newline with its indent gives the line back. A short field stays whole, for grep."""
    lines, room = [""], _WIDTH - len(_INDENT)
    for piece in re.split(r"(?<=>, )", line):
        if len(lines[-1]) + len(piece) > _WIDTH and len(piece) <= room:
            lines.append(_INDENT)
        fitting = _WIDTH - len(lines[-1])
        lines[-1] += piece[:fitting]
        lines += [_INDENT + piece[at : at + room] for at in range(fitting, len(piece), room)]
    return "\n".join(lines)


def _listed(facts: dict[str, object]) -> list[str]:
    return [f"{name} <{value}>" for name, value in facts.items() if value]


def _title(row: Row, status: bool) -> str:
    job, detail = row.job, row.detail
    facts = _listed({"Job": row.ref, "Job Name": row.name, "User": job.user, "Project": job.project or "default"})
    facts += _listed({"Job Group": job.group, "Status": status and row.stat, "Queue": status and job.queue})
    facts += [f"Interactive {'pseudo-terminal ' * detail.terminal}mode"] * detail.interactive
    return ", ".join(facts + _listed({"Job Priority": job.priority, "Command": row.command}))


def _submitted(row: Row) -> str:
    job, role = row.job, row.detail.roles[0]
    files = {"Input File": role.input, "Output File": role.output, "Error File": role.errors}
    facts = [f"Submitted from host <{job.submit_host or '-'}>"]
    facts += _listed({"to Queue": job.queue, "CWD": row.detail.folder, "Specified CWD": role.workdir})
    facts += _listed({name: fields.file_name(row, path) for name, path in files.items()})
    facts += ["Exclusive Execution"] * job.exclusive + [f"{row.slots} Task(s)"] * (row.slots > 1)
    begin = row.detail.not_before
    facts += _listed(
        {
            "Dependency Condition": fields.dependency(row),
            "Specified Start Time": begin and long_time(begin),
            "Requested Resources": _resources(row),
            "Requested GPU": role.gpus and f"num={role.gpus}",
        }
    )
    return f"{long_time(job.submitted_at)}: {', '.join(facts)};"


def _resources(row: Row) -> str:
    """As they were understood: memory is for each host, with its unit."""
    role = row.detail.roles[0]
    span = [f"span[ptile={role.cpus}]"] * (row.job.task_count > 1)
    return " ".join([f"rusage[mem={role.memory_mb}MB]"] * bool(role.memory_mb) + span)


def _started(row: Row, verb: str = "Started") -> str:
    hosts = " ".join(f"<{host}>" for host in row.host_list)
    return (
        f"{verb} {row.slots} Task(s) on Host(s) {hosts}, Allocated {row.slots} Slot(s) on Host(s) {hosts}, "
        f"Execution CWD <{fields.working_folder(row)}>"
    )


def _change(row: Row, before: str, stat: str, at: float) -> str:
    if stat == "RUN" and before in WAITING:
        is_latest = row.hosts and at > seconds(row.detail.attempts[-1].started_at) - 0.001
        return _started(row, "Dispatched") if is_latest else "Dispatched"
    if stat == "PEND":
        return "Waiting for scheduling after resumed by user" if before == "PSUSP" else "Pending: Job has been requeued"
    return {
        "RUN": "Running",
        "PSUSP": "Suspended by the user or administrator while pending",
        "USUSP": "Suspended: Job was suspended by the user while running",
        "SSUSP": "Suspended: Host load or disk exceeded threshold",
    }[stat]


def _ended(row: Row, at: str | float) -> list[str]:
    when, code = long_time(at), row.job.exit_code
    if row.stat == "DONE":
        return [f"{when}: Done successfully."]
    exited = f"{when}: Exited with exit code {code}." if code else f"{when}: Exited."
    return [exited, f"{when}: Completed <exit>" + (f"; {row.termination}." if row.termination else ".")]


def _forecast(row: Row) -> list[str]:
    if row.stat != "PEND":
        return []
    why, subject = row.why, "Job" if row.has_record else "The array's next element"
    start = [f" {subject} is expected to start at {long_time(why.starts_at)};"] if why.starts_at else []
    notes = filter(None, [why.basis, *(suggestion.message for suggestion in why.suggestions)])
    lines = start + [f" {note}" for note in notes]
    return ["", " ESTIMATION:", *lines] if lines else []


def _diagnosis(row: Row) -> list[str]:
    if not (found := row.job.diagnosis):
        return []
    advice = found.advice.replace("--time", "-W").replace("--memory", "-M").replace("--gpus", "-gpu")
    way_in = row.job.hold and f"It is kept for debugging. To get in: corral exec -it '{row.ref}'"
    return ["", " DIAGNOSIS:", *(f" {line}" for line in (found.message, found.evidence, advice, way_in) if line)]


def _limits(row: Row) -> list[str]:
    limit, peak = row.job.time_limit_s, fields.peak_memory(row)
    sections = {
        "RUNLIMIT": limit and f"{limit / 60:.1f} min",
        "MEMLIMIT": fields.memory_limit(row),
        "MEMORY USAGE:": peak and f"MAX MEM: {peak};",
    }
    return [line for title, value in sections.items() if value for line in ("", f" {title}", f" {value}")]
