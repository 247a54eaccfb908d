"""The fields of `bjobs -o`. One that is empty is printed as a dash."""

from __future__ import annotations

import os
import time

from corral.cli.lsf.rows import WAITING, Row, short_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def in_bytes(megabytes: int | None) -> str:
    if not megabytes:
        return ""
    return f"{megabytes} Mbytes" if megabytes < 1024 else f"{megabytes / 1024:.1f} Gbytes"


def peak_memory(row: Row) -> str:
    return in_bytes(max((attempt.peak_memory_mb or 0 for attempt in row.detail.attempts), default=0))


def memory_limit(row: Row) -> str:
    limit = row.detail.roles[0].memory_limit_mb
    return "" if not limit else f"{limit} M" if limit < 1024 else f"{limit / 1024:.4g} G"


def working_folder(row: Row) -> str:
    return os.path.normpath(os.path.join(row.detail.folder, row.detail.roles[0].workdir or ""))


def file_name(row: Row, path: str | None) -> str:
    return (path or "").replace("%J", str(row.job.id)).replace("%I", str(row.index or 0))


def dependency(row: Row) -> str:
    return " && ".join(filter(None, [*(f"done({job})" for job in row.detail.after), row.detail.condition]))


def expected_start(row: Row) -> str | None:
    return row.why.starts_at if row.stat == "PEND" else None


def _seconds_left(row: Row) -> float | None:
    limit = row.job.time_limit_s
    return max(0, limit - row.times()["RUN"]) if limit and row.hosts and not row.job.ended else None


def _time_left(row: Row) -> str:
    left = _seconds_left(row)
    return "" if left is None else f"{int(left // 3600)}:{int(left // 60 % 60)} L"


def _finish_time(row: Row) -> str:
    left = _seconds_left(row)
    return short_time(row.job.ended_at) if left is None else f"{short_time(time.time() + left)} L"


def _complete(row: Row) -> str:
    limit = row.job.time_limit_s
    return f"{min(1, row.times()['RUN'] / limit):.2%} L" if limit and row.hosts else ""


def _gpus(row: Row) -> str:
    return ";".join(f"{task.node}:{','.join(map(str, task.gpus))}" for task in row.detail.tasks if task.gpus)


FIELDS: dict[str, tuple[int, Callable[[Row], object]]] = {  # name -> (its usual width, its value)
    "jobid": (7, lambda row: row.job.id),
    "jobindex": (8, lambda row: row.index or 0),
    "stat": (5, lambda row: row.stat),
    "user": (7, lambda row: row.job.user),
    "queue": (10, lambda row: row.job.queue),
    "job_name": (10, lambda row: row.name),
    "proj_name": (11, lambda row: row.job.project or "default"),
    "job_group": (10, lambda row: row.job.group),
    "job_priority": (12, lambda row: row.job.priority or None),
    "dependency": (15, dependency),
    "pend_reason": (11, lambda row: f"{row.reason};" if row.stat in WAITING or row.is_hindered else None),
    "suspend_reason": (50, lambda row: row.reason if row.stat in ("USUSP", "SSUSP") else None),
    "command": (15, lambda row: row.command),
    "exit_code": (10, lambda row: row.job.exit_code if row.stat == "EXIT" else None),
    "exit_reason": (50, lambda row: row.termination),
    "interactive": (11, lambda row: "Y" if row.detail.interactive else "N"),
    "exclusive": (13, lambda row: "Y" if row.job.exclusive else "N"),
    "from_host": (11, lambda row: row.job.submit_host),
    "first_host": (11, lambda row: next(iter(row.hosts), None)),
    "exec_host": (11, lambda row: ":".join(row.host_list)),
    "nexec_host": (10, lambda row: len(row.hosts) or None),
    "alloc_slot": (20, lambda row: ":".join(row.host_list)),
    "nalloc_slot": (10, lambda row: sum(row.hosts.values())),
    "slots": (5, lambda row: sum(row.hosts.values()) or None),
    "nreq_slot": (10, lambda row: row.slots),
    "min_req_proc": (12, lambda row: row.slots),
    "max_req_proc": (12, lambda row: row.slots),
    "submit_time": (15, lambda row: short_time(row.job.submitted_at)),
    "start_time": (15, lambda row: short_time(row.job.started_at)),
    "estimated_start_time": (20, lambda row: short_time(expected_start(row))),
    "specified_start_time": (20, lambda row: short_time(row.detail.not_before)),
    "finish_time": (16, _finish_time),
    "time_left": (11, _time_left),
    "%complete": (11, _complete),
    "pend_time": (12, lambda row: row.times()["PEND"]),
    "run_time": (15, lambda row: f"{row.times()['RUN']} second(s)"),
    "runtimelimit": (12, lambda row: row.job.time_limit_s and f"{row.job.time_limit_s / 60:.1f}"),
    "max_mem": (10, peak_memory),
    "memlimit": (10, memory_limit),
    "gpu_num": (10, lambda row: row.job.gpus or None),
    "gpu_alloc": (30, _gpus),
    "input_file": (10, lambda row: file_name(row, row.detail.roles[0].input)),
    "output_file": (11, lambda row: file_name(row, row.detail.roles[0].output)),
    "error_file": (10, lambda row: file_name(row, row.detail.roles[0].errors)),
    "sub_cwd": (10, lambda row: row.detail.folder),
    "exec_cwd": (10, lambda row: working_folder(row) if row.hosts else None),
}
# Corral has no value for these. Clients ask for them beside the others, and know that LSF may have none.
_EMPTY = """
    user_group job_description application service_class rsvid esub kill_reason resume_reason charged_saap
    pre_exec_command post_exec_command pids ask_hosts host_file specified_terminate_time estimated_run_time ru_utime
    ru_stime cpu_used idle_factor exception_status mem avg_mem swap swaplimit gpu_mode j_exclusive nthreads hrusage
    effective_resreq combined_resreq filelimit corelimit stacklimit processlimit output_dir exec_home licproject
    forward_cluster forward_time srcjobid dstjobid source_cluster cpu_peak cpu_efficiency mem_efficiency
"""
FIELDS |= {name: (max(10, len(name)), lambda _: None) for name in _EMPTY.split()}
ALIASES = {
    "id": "jobid",
    "name": "job_name",
    "proj": "proj_name",
    "project": "proj_name",
    "group": "job_group",
    "priority": "job_priority",
    "cmd": "command",
    "estart_time": "estimated_start_time",
    "sstart_time": "specified_start_time",
    "gnum": "gpu_num",
    "galloc": "gpu_alloc",
    "ugroup": "user_group",
    "description": "job_description",
    "app": "application",
    "sla": "service_class",
    "eresreq": "effective_resreq",
    "cresreq": "combined_resreq",
}


def values(row: Row, names: list[str]) -> dict[str, str]:
    return {name: "" if (value := FIELDS[name][1](row)) is None else str(value) for name in names}
