"""Runs tasks as processes on this machine."""

import hashlib
import os
import resource
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from corral.backends.local import orphans
from corral.backends.local.devices import PORTS, Devices
from corral.backends.local.launcher_link import LauncherLink
from corral.backends.local.machine import LocalNode
from corral.backends.local.runtime import LAUNCHER_LOCK, messages
from corral.backends.local.watch import Watch
from corral.backends.protocol import GangLaunch, TaskLaunch
from corral.model.cluster import Node
from corral.model.errors import quoted
from corral.model.events import Order, TaskEvent
from corral.model.job import Cause, Exit, Placement, Task, TaskKey
from corral.model.spec import JobSpec, Role


class LocalBackend:
    def __init__(self, folder: Path, installation: str, nodes: Sequence[LocalNode]) -> None:
        self._folder, self._installation = folder, installation
        self.nodes: Sequence[Node] = [local.node for local in nodes]
        self._usual_files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._max_tasks = max(1, most - max(64, most // 4))  # each needs a connection; the rest are for clients
        self._devices = Devices(nodes, PORTS, self._max_tasks)
        self._watches: dict[TaskKey, Watch] = {}

    def refusal(self, spec: JobSpec) -> str | None:
        if image := next((role.image for role in spec.roles if role.image), None):
            return (
                f"The job asks for the image {quoted(image)}, and this server cannot run containers. "
                "Add --no-image to run it directly on the machine."
            )
        if spec.gang and spec.task_count > self._max_tasks:
            return f"The server's limit of open files lets it watch {self._max_tasks:,} tasks. Raise it (ulimit -Hn)."
        ports = 1 + sum(role.replicas * (1 + sum(role.ports.values())) for role in spec.roles)
        if ports > len(PORTS):
            return f"The job needs {ports:,} ports, and the server hands out {len(PORTS):,}."
        return None

    async def open(self, live: Sequence[Task], report: Callable[[TaskEvent], None]) -> set[TaskKey]:
        self._report = report
        self._folder.mkdir(exist_ok=True)
        self._folder_fd = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        self._launcher = LauncherLink(self._folder)
        await self._launcher.open()

        files = set(os.listdir(self._folder_fd))
        unlaunched = set()
        for task in live:
            claim = self._claim(task.key)
            if f"{claim}.sock" in files or task.started_at or task.placed_at < psutil.boot_time():
                self._watch(task.key).connect()  # claims are not synced to disk, so none proves nothing after a boot
            else:
                unlaunched.add(task.key)
            files -= {f"{claim}.sock", f"{claim}.record"}
        for name in files - {LAUNCHER_LOCK}:  # of exits that were committed just before a crash
            os.unlink(name, dir_fd=self._folder_fd)
        return unlaunched

    async def close(self) -> None:
        await self._launcher.close()
        for watch in self._watches.values():
            watch.close()

    def assign(self, node: str, role: Role, leader: bool) -> Placement:
        return self._devices.assign(node, role, leader)

    def hold(self, placement: Placement) -> None:
        self._devices.hold(placement)

    def free(self, placement: Placement) -> None:
        self._devices.free(placement)

    def launch(self, gang: GangLaunch) -> None:
        tasks = [task for task in gang.tasks if task.key not in self._watches]
        watches = [self._watch(task.key) for task in tasks]

        def launched(failure: str | None) -> None:
            for watch in watches:
                if failure:
                    watch.end(Exit(time.time(), Cause.NOT_STARTED, detail=failure))
                else:
                    watch.connect()

        message = messages.Gang(
            tasks=[self._task_message(task) for task in tasks],
            env=dict(gang.env),
            folder=gang.folder,
            umask=gang.umask,
            open_files=gang.open_files or self._usual_files,
            time_limit=gang.time_limit,
            stop_grace=gang.stop_grace,
        )
        self._launcher.send(message, launched)

    def tell(self, key: TaskKey, order: Order) -> None:
        if watch := self._watches.get(key):
            watch.tell(order)

    def forget(self, key: TaskKey) -> None:
        if watch := self._watches.pop(key, None):
            watch.remove()

    def _watch(self, key: TaskKey) -> Watch:
        self._watches[key] = watch = Watch(key, self._claim(key), self._folder_fd, self._report)
        return watch

    def _claim(self, key: TaskKey) -> str:
        digest = hashlib.sha256(f"{self._installation}/{key}".encode()).hexdigest()
        return f"{key.job.number}-{digest[:24]}"

    def _task_message(self, task: TaskLaunch) -> messages.Task:
        claim, gpus = self._claim(task.key), task.placement.gpus
        own = {orphans.MARK: claim, "CUDA_VISIBLE_DEVICES": ",".join(map(str, gpus))}
        if gpus:
            own["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # so that CUDA numbers the devices as NVML does
        return messages.Task(
            claim=claim, command=list(task.command), script=task.script, env={**task.env, **own}, log=task.log_path
        )
