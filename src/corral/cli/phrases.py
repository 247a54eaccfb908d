"""Replies in words."""

from datetime import datetime

from corral.cli.terminal import brief
from corral.model.quantities import MIB, counted, format_duration, round_size
from corral.wire.replies import Request


def describe_size(tasks: int, gpus: int | None, cpus: float | None, memory_mb: int | None) -> list[str]:
    amounts = [counted(count, noun) for count, noun in ((tasks, "task"), (gpus, "GPU"), (cpus, "CPU")) if count]
    return amounts + ([f"{round_size(memory_mb * MIB)} of memory"] if memory_mb else [])


def describe_limits(time_limit_s: float | None, array_size: int | None) -> list[str]:
    limits = [f"at most {format_duration(time_limit_s)}"] if time_limit_s else []
    return limits + ([f"for each of {counted(array_size, 'element')}"] if array_size else [])


def describe_request(job: Request) -> str:
    size = describe_size(job.task_count, job.gpus, job.cpus, job.memory_mb)
    return ", ".join(size + describe_limits(job.time_limit_s, job.array_size))


def local_time(stamp: str | None) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M:%S") if stamp else ""


def elapsed(start: str | None, end: str | None = None) -> str:
    """From `start` to `end`, or until now."""
    if start is None:
        return ""
    until = datetime.fromisoformat(end) if end else datetime.now().astimezone()
    return brief((until - datetime.fromisoformat(start)).total_seconds())
