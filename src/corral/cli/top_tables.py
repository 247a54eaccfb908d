"""What `corral top` shows, as lines and tables of plain text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from corral.cli.phrases import elapsed, in_size, local_time
from corral.cli.tables import print_lines, print_table
from corral.model.quantities import counted
from corral.wire.overview import Overview, SeatedTask
from corral.wire.replies import Node

FREE, HELD, IDLE, OTHER = ".", "#", "_", "x"  # a GPU in a node's map. A measured one has a digit: tenths of busy
MOST_MAPPED = 16


class Section(NamedTuple):
    name: str
    header: Sequence[str]
    rows: list[list[str]]


def print_once(overview: Overview) -> None:
    print_lines([f"{local_time(overview.at)}  {summary(overview)}", *(f"Alert: {title}" for title in overview.alerts)])
    for section in sections(overview):
        if section.rows:
            print()
            print_table(section.header, section.rows)


def summary(overview: Overview) -> str:
    nodes, tasks = overview.nodes, overview.tasks
    limits = [_limit(node, "gpus") for node in nodes]
    held = sum(len(task.gpus) for task in tasks)
    gpus = f"{held:,} GPUs held" if None in limits else f"{held:,}/{sum(filter(None, limits)):,} GPUs held"
    idle, out = sum(len(task.gpus) for task in tasks if task.idle), sum(_is_out(node) for node in nodes)
    running, waiting = (sum(getattr(queue, key) for queue in overview.queues) for key in ("running", "waiting"))
    return (
        gpus
        + f" ({idle:,} idle)" * bool(idle)
        + f", {running:,} running, {waiting:,} waiting, {counted(len(nodes), 'node')}"
        + f" ({out:,} not ready)" * bool(out)
    )


def sections(overview: Overview, user: str | None = None) -> list[Section]:
    """With `user`, only that one's jobs."""
    return [_queues(overview), _nodes(overview), _jobs(overview, user)]


def _queues(overview: Overview) -> Section:
    rows = [
        [
            one.name,
            f"{one.running:,}",
            f"{one.waiting:,}",
            *("" if amounts.gpus is None else str(amounts.gpus) for amounts in (one.used, one.guarantee, one.max)),
            "closed" * one.closed,
        ]
        for one in overview.queues
    ]
    return Section("queues", ["QUEUE", "RUNNING", "WAITING", "GPUS", "GUARANTEE", "MAX", "NOTE"], rows)


def _nodes(overview: Overview) -> Section:
    """Those in trouble come first, and those without a task last."""
    seated: defaultdict[str, list[SeatedTask]] = defaultdict(list)
    for task in overview.tasks:
        seated[task.node].append(task)
    rows = []
    for node in sorted(overview.nodes, key=lambda node: (not _is_out(node), not seated[node.name])):
        tasks, memory = seated[node.name], _limit(node, "memory_mb")
        rows.append(
            [
                node.name,
                "down" if node.down else node.state,
                _share(sum(len(task.gpus) for task in tasks), _limit(node, "gpus")),
                _map(node, tasks),
                _busy(tasks),
                _share(sum(task.cpus for task in tasks), _limit(node, "cpus")),
                (in_size(sum(task.memory_mb for task in tasks)) or "0")
                + (f"/{in_size(int(memory))}" if memory else ""),
                str(len(tasks)),
                node.drain_reason or "",
            ]
        )
    return Section("nodes", ["NODE", "STATE", "GPUS", "MAP", "BUSY", "CPUS", "MEMORY", "TASKS", "NOTE"], rows)


def _jobs(overview: Overview, user: str | None) -> Section:
    """Those with the most GPUs come first, and of those the oldest."""
    jobs: defaultdict[str, list[SeatedTask]] = defaultdict(list)
    for task in overview.tasks:
        if user in (None, task.user):
            jobs[task.job].append(task)

    def began(tasks: list[SeatedTask]) -> str:
        return min((task.placed_at for task in tasks), key=datetime.fromisoformat)

    rows = []
    for tasks in sorted(jobs.values(), key=lambda tasks: (-sum(len(task.gpus) for task in tasks), began(tasks))):
        first, hosts = tasks[0], list(dict.fromkeys(task.host for task in tasks))
        cpus, memory = _sum(task.used_cpus for task in tasks), _sum(task.used_memory_mb for task in tasks)
        asked_memory = in_size(sum(task.memory_mb for task in tasks))
        used_memory = "-" if memory is None else in_size(int(memory)) or "0"
        rows.append(
            [
                first.job,
                first.name,
                first.user,
                first.queue,
                first.state,
                str(sum(len(task.gpus) for task in tasks)),
                _busy(tasks),
                f"{'-' if cpus is None else f'{cpus:.1f}'}/{sum(task.cpus for task in tasks):g}",
                used_memory + f"/{asked_memory}" * bool(asked_memory),
                elapsed(began(tasks), overview.at),
                ",".join(hosts[:2]) + f",+{len(hosts) - 2}" * (len(hosts) > 2),
                "idle" * any(task.idle for task in tasks),
            ]
        )
    header = ["JOB", "NAME", "USER", "QUEUE", "STATE", "GPUS", "BUSY", "CPUS", "MEMORY", "TIME", "NODES", "NOTE"]
    return Section("jobs", header, rows)


def _map(node: Node, tasks: list[SeatedTask]) -> str:
    if node.quota or not 0 < node.gpus <= MOST_MAPPED:
        return ""
    marks = []
    for task in tasks:
        tenths = (str(min(9, percent // 10)) for percent in task.gpu_percent or ())
        marks += [(gpu, IDLE if task.idle else next(tenths, HELD)) for gpu in task.gpus]
    if len({gpu for gpu, _ in marks}) == len(marks):  # pods each count theirs from 0, and stay in their order
        marks.sort()
    held = "".join(mark for _, mark in marks)
    return (held + FREE * node.free_gpus).ljust(node.gpus, OTHER)


def _busy(tasks: list[SeatedTask]) -> str:
    percents = [percent for task in tasks for percent in task.gpu_percent or ()]
    is_known = percents and len(percents) == sum(len(task.gpus) for task in tasks)
    return f"{sum(percents) / len(percents):.0f}%" if is_known else ""


def _sum(amounts: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    parts = list(amounts)
    return None if None in parts else sum(filter(None, parts))


def _limit(node: Node, key: str) -> float | None:
    limit: float | None = getattr(node.quota or node, key)
    return limit


def _share(held: float, limit: float | None) -> str:
    return f"{held:g}" if limit is None else f"{held:g}/{limit:g}"


def _is_out(node: Node) -> bool:
    return node.state not in ("ready", "no_jobs")
