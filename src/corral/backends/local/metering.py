"""What running tasks use of this machine's CPUs and memory, from /proc or from a container's cgroup."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from corral.backends.local.gpu_metering import GpuMeter
from corral.backends.local.runtime import cgroups, limits, tree
from corral.backends.protocol import Measurement
from corral.model.job import TaskKey
from corral.model.use import Use

TICKS = os.sysconf("SC_CLK_TCK")
RECOUNT_AFTER, RECOUNT_COST, RECOUNT_CHANGE = 30.0, 0.002, 0.1


@dataclass(frozen=True, slots=True)
class Whereabouts:
    """Of a task's processes."""

    pid: int  # of its supervisor, or of its container's first process
    in_container: bool = False
    has_cgroup: bool = False  # that container has one to itself


@dataclass(slots=True)
class CpuClock:
    """Turns the CPU times of a changing set of processes into a rate."""

    at: float | None = None
    total: float = 0.0
    own: Mapping[str, float] = field(default_factory=dict)
    doubted: bool = False

    def rate(self, now: float, total: float, own: Mapping[str, float]) -> float | None:
        """`total` has the time of reaped children too. `own` has each process's without them.

        The total falls for one look when a child is reaped in the middle of it, and for good when nobody waits for one.
        """
        sure = self.total + sum(max(0, spent - self.own.get(process, spent)) for process, spent in own.items())
        used, since = max(total, sure) - self.total, self.at
        self.doubted = total < sure - 1e-6 and not self.doubted
        self.at, self.total, self.own = now, sure if self.doubted else total, own
        return None if since is None else min(used / (now - since), os.cpu_count() or 1)


@dataclass(slots=True)
class _MemoryCount:
    """Forks share pages. Only a count that is as slow as the memory is large sees that, so it is made rarely."""

    rough: int = 0
    exact: int = 0
    due: float = 0.0

    def of(self, processes: list[str], now: float) -> int:
        each = {process: limits.resident(process) for process in processes}
        rough = sum(each.values())
        if len(each) < 2 or not rough:
            return rough
        if now >= self.due or abs(rough - self.rough) > RECOUNT_CHANGE * self.rough:
            began = time.thread_time()
            self.rough, self.exact = rough, sum(limits.own_share(process, most) for process, most in each.items())
            self.due = now + max(RECOUNT_AFTER, (time.thread_time() - began) / RECOUNT_COST)
        return self.exact * rough // self.rough


class Meter:
    def __init__(self) -> None:
        self.gpus = GpuMeter()
        self._books: dict[TaskKey, tuple[CpuClock, _MemoryCount]] = {}

    def measure(self, tasks: Mapping[TaskKey, tuple[Whereabouts | None, tuple[int, ...]]]) -> Measurement:
        """Each task comes with its GPUs. It blocks."""
        began, uses = time.thread_time(), {}
        self._books = {key: self._books.get(key) or (CpuClock(), _MemoryCount()) for key in tasks}
        devices = self.gpus.read({gpu for _, gpus in tasks.values() for gpu in gpus})
        table = tree.table_if_needed() if tasks else None
        for key, (where, gpus) in tasks.items():
            found = _look(where, table, *self._books[key]) if where else None
            cpus, memory = found or (None, None)
            if (use := Use(cpus, memory, *devices.of(gpus))) != Use():
                uses[key] = use
        return Measurement(uses, time.thread_time() - began)


def _look(
    where: Whereabouts, table: dict[int, list[int]] | None, clock: CpuClock, memory: _MemoryCount
) -> tuple[float | None, int] | None:
    first, now, total = f"/proc/{where.pid}", time.monotonic(), 0.0
    with suppress(OSError, ValueError, IndexError):
        if where.has_cgroup and (cgroup := cgroups.of(first)):
            with open(f"{cgroup}/cpu.stat", "rb") as file:
                total = int(file.read().partition(b"usage_usec ")[2].split()[0]) / 1e6
            return clock.rate(now, total, {}), limits.in_cgroup(cgroup)
        if where.in_container:
            pids = sorted(map(int, filter(str.isdigit, os.listdir(f"{first}/root/proc"))))
            processes = [f"{first}/root/proc/{pid}" for pid in pids]
        else:
            total = _cpu_times(first)[1]  # the supervisor reaps the command, and every orphan
            processes = [f"/proc/{pid}" for pid in tree.below(where.pid, table)]
        own = {}
        for process in processes:
            with suppress(OSError, ValueError, IndexError):
                own[process], of_children = _cpu_times(process)
                total += own[process] + of_children
        return clock.rate(now, total, own), memory.of(list(own), now)
    return None


def _cpu_times(process: str) -> tuple[float, float]:
    """The seconds of all its threads, and of the children that it has reaped."""
    fd = os.open(f"{process}/stat", os.O_RDONLY | os.O_NONBLOCK)
    try:
        user, system, childrens_user, childrens_system = map(int, os.read(fd, 2048).rpartition(b")")[2].split()[11:15])
    finally:
        os.close(fd)
    return (user + system) / TICKS, (childrens_user + childrens_system) / TICKS
