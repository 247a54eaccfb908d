"""Replies in words."""

from datetime import UTC, datetime

from corral.cli.terminal import brief
from corral.model.quantities import MIB, counted, format_duration, round_duration, round_size
from corral.wire.replies import Hold, Request, Why


def describe_size(tasks: int, gpus: int | None, cpus: float | None, memory_mb: int | None) -> list[str]:
    amounts = [counted(count, noun) for count, noun in ((tasks, "task"), (gpus, "GPU"), (cpus, "CPU")) if count]
    return amounts + ([f"{round_size(memory_mb * MIB)} of memory"] if memory_mb else [])


def describe_limits(time_limit_s: float | None, array_size: int | None) -> list[str]:
    limits = [f"at most {format_duration(time_limit_s)}"] if time_limit_s else []
    return limits + ([f"for each of {counted(array_size, 'element')}"] if array_size else [])


def describe_request(job: Request) -> str:
    size = describe_size(job.task_count, job.gpus, job.cpus, job.memory_mb)
    nodes = [f"GPU model {job.gpu_model}"] * bool(job.gpu_model) + ["nodes to itself"] * job.exclusive
    nodes += [f"nodes with {key}={value}" for key, value in job.node_labels.items()]
    return ", ".join(size + nodes + describe_limits(job.time_limit_s, job.array_size))


def describe_why(why: Why) -> list[str]:
    """The obstacle, the expected start and the suggestions, a line each."""
    lines = [why.reason.message]
    if why.starts_in_s is not None:
        start = f"in {round_duration(why.starts_in_s)}, at {local_time(why.starts_at)}" if why.starts_in_s else "now"
        lines.append(f"Expected start: {start}. {why.basis or ''}".rstrip())
    elif why.basis:
        lines.append(why.basis)
    return lines + [suggestion.message for suggestion in why.suggestions]


def describe_hold(user: str, hold: Hold) -> str:
    return f"kept by {user} for {elapsed(hold.since)}, {brief(hold.seconds_left)} left"


def in_size(megabytes: int | None) -> str:
    return round_size(megabytes * MIB) if megabytes else ""


def local_time(stamp: str | None) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M:%S") if stamp else ""


def elapsed(start: str | None, end: str | None = None) -> str:
    """From `start` to `end`, or until now."""
    if start is None:
        return ""
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return brief((until - datetime.fromisoformat(start)).total_seconds())
