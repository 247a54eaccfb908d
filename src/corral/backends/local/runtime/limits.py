"""The watch on a task's memory and scratch disk. It has a thread, since one look at a large task can take seconds."""

from __future__ import annotations

import _thread
import os
import signal
import time
from contextlib import suppress

from corral.backends.local.runtime import cgroups, engines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from corral.backends.local.runtime.container import Container
    from corral.backends.local.runtime.host import Host
    from corral.backends.local.runtime.messages import Task

MEMORY_PERIOD, DISK_PERIOD = 0.2, 1.0
COST = 0.02  # the most of its time that each watch spends looking


class Limits:
    def __init__(self, task: Task, place: Host | Container) -> None:
        self._task, self._place = task, place
        self.memory = self.disk = 0  # the peaks
        self.exceeded: str | None = None  # the cause; for the supervisor to clear
        self.detail = "limit"  # or "sizeLimit", once it is a shelf that is too full
        self._rough_peak = self._kills = 0
        self._due = 0.0

    @property
    def _counts_disk(self) -> bool:
        return bool(self._task["disk"]) or any(shelf["size"] for shelf in self._task["shelves"])

    def start(self) -> None:
        if self._task["memory"] or self._task["container"]:  # on the host, the kernel gives a peak for nothing
            _thread.start_new_thread(self._repeat, (self._look_at_memory, MEMORY_PERIOD))
        if self._counts_disk:
            _thread.start_new_thread(self._repeat, (self._look_at_disk, DISK_PERIOD))

    def look(self) -> None:
        """In place of `start`, for an init container: a process with threads cannot enter the task's namespace."""
        if (began := time.monotonic()) >= self._due:
            with suppress(OSError):
                self.exceeded = self._look_at_memory() or (self._look_at_disk() if self._counts_disk else None)
            self._due = time.monotonic() + min(60, max(MEMORY_PERIOD, (time.monotonic() - began) / COST))

    def _repeat(self, look: Callable[[], str | None], period: float) -> None:
        while True:
            began = time.thread_time()
            with suppress(OSError):
                if cause := look():
                    self.exceeded = cause
                    os.kill(os.getpid(), signal.SIGCHLD)  # wakes the supervisor
            time.sleep(min(60, max(period, (time.thread_time() - began) / COST)))

    def _look_at_memory(self) -> str | None:
        """Mapped files do not count: the kernel can drop them."""
        if self._place.cgroup and (kills := cgroups.kills_at_limit(self._place.cgroup)) > self._kills:
            self._kills, self.memory = kills, max(self.memory, self._task["memory"] or 0)
            return "out_of_memory"  # in a container the kernel kills one process, for which the rest may wait for ever
        processes, limit = self._place.processes(), self._task["memory"] or float("inf")
        if not processes and self._place.cgroup:
            self.memory = max(self.memory, in_cgroup(self._place.cgroup))
            return None
        rough = {process: resident(process) for process in processes}
        used = sum(rough.values())
        if len(processes) > 1:  # forks share pages, and only the costly count sees that
            if used <= limit and used < 1.1 * self._rough_peak:
                return None
            self._rough_peak = max(self._rough_peak, used)
            used = sum(own_share(process, most) for process, most in rough.items())
        self.memory = max(self.memory, used)
        return "out_of_memory" if used > limit else None

    def _look_at_disk(self) -> str | None:
        on_shelves = [(folder_bytes(shelf["path"]), shelf["size"]) for shelf in self._task["shelves"]]
        used = folder_bytes(self._task["scratch"]) + sum(size for size, _ in on_shelves)
        used += self._place.added_bytes() if self._task["disk"] else 0
        inside = engines.SCRATCH if self._task["container"] else os.path.realpath(self._task["scratch"])
        used += _nameless_bytes(self._place.processes(), f"{inside}/")
        self.disk = max(self.disk, used)
        if self._task["disk"] and used > self._task["disk"]:
            return "disk_limit"
        if any(most and size > most for size, most in on_shelves):
            self.detail = "sizeLimit"
            return "disk_limit"
        return None


def in_cgroup(path: str) -> int:
    return _total(f"{path}/memory.stat", (b"anon ", b"shmem "))


def resident(process: str) -> int:
    """With the pages that it shares."""
    return 1024 * _total(f"{process}/status", (b"RssAnon:", b"RssShmem:"))


def own_share(process: str, most: int) -> int:
    """A process that has ended meanwhile counts as nothing. One that may not be inspected counts in full."""
    try:
        with open(f"{process}/smaps_rollup", "rb") as file:
            lines = file.readlines()
    except (PermissionError, FileNotFoundError):
        return most if os.path.exists(process) else 0
    except OSError:
        return 0
    parts = [line for line in lines if line.startswith((b"Pss_Anon:", b"Pss_Shmem:"))]
    parts = parts or [line for line in lines if line.startswith(b"Pss:")]  # before Linux 5.3
    return min(most, 1024 * sum(int(line.split()[1]) for line in parts))


def _total(path: str, keys: tuple[bytes, ...]) -> int:
    with suppress(OSError), open(path, "rb") as file:
        return sum(int(line.split()[1]) for line in file if line.startswith(keys))
    return 0


def _nameless_bytes(processes: list[str], folder: str) -> int:
    """Temporary files are often deleted while they are open, and take their room all the same."""
    sizes = {}
    for process in processes:
        with suppress(OSError):
            for path in [f"{process}/fd/{fd}" for fd in os.listdir(f"{process}/fd")]:
                with suppress(OSError):
                    if (name := os.readlink(path)).startswith(folder) and name.endswith(" (deleted)"):
                        status = os.stat(path)
                        sizes[status.st_ino] = status.st_blocks * 512 * (not status.st_nlink)
    return sum(sizes.values())


def folder_bytes(path: str) -> int:
    """As `du` counts: blocks in use, and each file once however many names it has."""
    total, folders, linked = 0, [path], set()
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif status.st_nlink > 1:
                        if status.st_ino in linked:
                            continue
                        linked.add(status.st_ino)
                    total += status.st_blocks * 512
    return total
