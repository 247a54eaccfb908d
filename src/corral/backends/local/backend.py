"""Runs tasks on this machine, as processes or in containers."""

import asyncio
import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from corral.backends import open_files
from corral.backends.local import channels, libraries, pod_briefs, sweeping
from corral.backends.local.accounts import Accounts
from corral.backends.local.briefs import Briefs, Footing
from corral.backends.local.claims import claim_of
from corral.backends.local.delegation import delegated_cgroup
from corral.backends.local.devices import PORTS, Devices
from corral.backends.local.engine import Engines
from corral.backends.local.gpu_probe import GpuProbe
from corral.backends.local.housekeeping import LocalHousekeeper
from corral.backends.local.launcher_link import LauncherLink
from corral.backends.local.link import Link
from corral.backends.local.machine import LocalNode
from corral.backends.local.metering import Meter
from corral.backends.local.runtime import LAUNCHER_LOCK, cgroups, pulls
from corral.backends.local.runtime.messages import Account
from corral.backends.local.strays import Tenant
from corral.backends.local.watch import Watch
from corral.backends.protocol import Console, GangLaunch, Hindrance, Measurement, Pressure, TaskLaunch
from corral.config import Settings
from corral.model.access import Channel, Visit
from corral.model.cluster import Node
from corral.model.errors import Conflict, Refusal
from corral.model.events import Order, TaskEvent
from corral.model.job import Cause, Exit, Job, Placement, Task, TaskKey
from corral.model.spec import JobSpec, Role
from corral.model.use import Gauge

_NO_FIGURE = "NVIDIA's driver gives no such figure for these GPUs, or they are only declared in corral.yaml."


class LocalBackend:
    claims = None
    outage = None
    unmeasured: Mapping[Gauge, str] = dict.fromkeys((Gauge.GPUS, Gauge.GPU_MEMORY), _NO_FIGURE)

    def __init__(
        self, folder: Path, installation: str, nodes: Sequence[LocalNode], settings: Settings | None = None
    ) -> None:
        settings = settings or Settings()
        self._folder, self._installation = folder, installation
        self._engine_choice = settings.container_engine
        self._engines: dict[str | None, Engines] = {}  # by account
        usual_files, most = open_files.raise_limit()
        self._max_tasks = max(1, most - max(64, most // 4))  # each needs a connection; the rest are for clients
        self._devices = Devices(nodes, PORTS, self._max_tasks)
        self.gpus = GpuProbe(nodes, self._devices, settings.alerts, str(folder.parent))
        scratch = Path(settings.scratch or folder.with_name("scratch"))
        cgroup = delegated_cgroup(settings.cgroup)
        self._briefs = Briefs(scratch, folder.with_name(pulls.FOLDER), cgroup, usual_files, self.gpus.names)
        self.accounts = Accounts(folder, scratch, settings)
        self.housekeeper = LocalHousekeeper(self.accounts, self._briefs, self._claim, self._engines_of)
        self._watches: dict[TaskKey, Watch] = {}
        self._meter = Meter()

    @property
    def nodes(self) -> Sequence[Node]:
        return self._devices.nodes

    def account(self, own: str | None) -> str | None:
        return self.accounts.name_for(own)

    def refusal(self, spec: JobSpec, account: str | None) -> str | None:
        try:
            runs_as = self.accounts.find(self.account(account), guest=account is None)
        except Refusal as fault:
            return f"The job cannot run: {fault}."
        guest = account is None
        if refusal := pod_briefs.refusal(spec, guest) or self._engines_of(runs_as).refusal(spec, guest):
            return refusal
        if spec.gang and spec.task_count > self._max_tasks:
            return f"The server's limit of open files lets it watch {self._max_tasks:,} tasks. Raise it (ulimit -Hn)."
        ports = 1 + sum(role.replicas * (1 + sum(role.ports.values())) for role in spec.roles)
        if ports > len(PORTS):
            return f"The job needs {ports:,} ports, and the server hands out {len(PORTS):,}."
        return None

    def warnings(self, spec: JobSpec) -> list[str]:
        """Of any account's engine, since they mostly have the same."""
        of_engine = next(filter(None, (engines.warnings(spec) for engines in list(self._engines.values()))), [])
        return of_engine + pod_briefs.warnings(spec)

    def pressure(self, node: str, disk: str | None) -> Pressure:
        free = None
        with suppress(OSError):
            free = shutil.disk_usage(disk or self._briefs.scratch).free
        return Pressure(os.getloadavg()[0] / (os.cpu_count() or 1), free)

    async def measure(self, tasks: Sequence[Task]) -> Measurement:
        watched = ((task, watch) for task in tasks if (watch := self._watches.get(task.key)))
        found = {task.key: (watch.whereabouts, self.gpus.indices(task.placement.gpus)) for task, watch in watched}
        return await asyncio.to_thread(self._meter.measure, found)

    def cuda_folders(self) -> Mapping[str, str]:
        return libraries.cuda_folders()

    async def open(self, live: Sequence[Task], report: Callable[[TaskEvent], None]) -> set[TaskKey]:
        self._report = report
        self._folder.mkdir(exist_ok=True)
        self._briefs.scratch.mkdir(parents=True, exist_ok=True)
        self._folder_fd = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        self._launcher = LauncherLink(self._folder)
        await self._launcher.open()

        files = set(os.listdir(self._folder_fd))
        unlaunched = set()
        for task in live:
            claim = self._claim(task.key)
            if f"{claim}.sock" in files or task.started_at or task.placed_at < psutil.boot_time():
                self._watch(task).resume()  # claims are not synced to disk, so none proves nothing after a boot
            else:
                unlaunched.add(task.key)
            files -= {f"{claim}.sock", f"{claim}.record"}
        for name in files - {LAUNCHER_LOCK}:  # of exits that were committed just before a crash
            os.unlink(name, dir_fd=self._folder_fd)
            self._remove_cgroup(name.partition(".")[0])
        await self.gpus.open()
        return unlaunched

    async def close(self) -> None:
        await self._launcher.close()
        for watch in self._watches.values():
            watch.close()

    def follow_nodes(self, changed: Callable[[], None]) -> None:
        self.gpus.changed = changed

    def assign(self, node: str, role: Role, leader: bool, job: Job | None = None, index: int = 0) -> Placement:
        return self._devices.assign(node, role, leader)

    def hold(self, placement: Placement) -> None:
        self._devices.hold(placement)

    def free(self, placement: Placement) -> None:
        self._devices.free(placement)

    def launch(self, gang: GangLaunch) -> None:
        tasks = [task for task in gang.tasks if task.key not in self._watches]
        watches = [self._watch(task) for task in tasks]

        def launched(failure: str | None) -> None:
            for watch in watches:
                if failure:
                    watch.end(Exit(time.time(), Cause.NOT_STARTED, detail=failure))
                else:
                    watch.connect()

        def send(footing: Footing | str) -> None:
            if isinstance(footing, str):
                launched(footing)
            else:
                claims = {self._claim(task.key): task for task in tasks}
                self._launcher.send(self._briefs.of(gang, claims, footing), launched)

        if gang.account or gang.guest or any(task.role.image for task in tasks):
            found = asyncio.get_running_loop().run_in_executor(None, self._footing, gang)
            found.add_done_callback(lambda _: send(found.result()))
        else:
            send(Footing())

    def _footing(self, gang: GangLaunch) -> Footing | str:
        """Or why the gang cannot start. It blocks."""
        try:
            account = self.accounts.find(gang.account, gang.guest)
            scratch = account["folder"] if account else None
            if not any(task.role.image for task in gang.tasks):
                return Footing(account, None, scratch)
            if self.accounts.is_root and not account:  # a container's scratch is open to whoever gets that far
                scratch = self.accounts.make_folder(0, 0)
        except (Refusal, OSError) as fault:
            return str(fault)
        engines = self._engines_of(account)
        engine = engines.find()
        with self.housekeeper.removing_image:  # one that began before this job came must be over
            pass
        return Footing(account, engine, scratch) if engine else f"no container engine works ({engines.fault})"

    def _engines_of(self, account: Account | None) -> Engines:
        name = account["name"] if account else None
        if (engines := self._engines.get(name)) is None or engines.account != account:
            engines = self._engines[name] = Engines(self._engine_choice, account)
        return engines

    def tell(self, key: TaskKey, order: Order, value: float | None = None) -> None:
        if watch := self._watches.get(key):
            watch.tell(order, value)

    def hindrance(self, key: TaskKey) -> Hindrance | None:
        """A pull shows in the task's log."""
        return None

    def latest_end(self, key: TaskKey) -> float | None:
        return None

    async def visit(self, key: TaskKey, visit: Visit) -> Channel:
        uid = watch.foreign_uid() if (watch := self._watches.get(key)) else None
        return await channels.Visitor.begin(await self._link(key), visit, uid)

    async def attach(self, key: TaskKey) -> Console:
        return await channels.Attachment.begin(await self._link(key))

    async def connect(self, key: TaskKey, host: str, port: int) -> Channel:
        return await channels.Port.open(host, port)  # tasks share the machine's network

    def forget(self, key: TaskKey) -> None:
        if watch := self._watches.pop(key, None):
            watch.remove()
            self._remove_cgroup(self._claim(key))

    def _remove_cgroup(self, claim: str) -> None:
        """A supervisor that has become another account is inside it, and cannot."""
        if (cgroup := self._briefs.cgroup_of(claim)) and os.path.exists(cgroup):
            asyncio.get_running_loop().run_in_executor(None, cgroups.remove, cgroup)

    async def _link(self, key: TaskKey) -> Link:
        with suppress(KeyError, ConnectionRefusedError, FileNotFoundError):
            return await Link.open(self._watches[key].address)
        raise Conflict(f"Task {key.label} of job {key.job} has just ended.")

    def _watch(self, task: Task | TaskLaunch) -> Watch:
        claim = self._claim(key := task.key)

        def clean_up() -> None:
            if cgroup := self._briefs.cgroup_of(claim):
                cgroups.remove(cgroup)
            sweeping.sweep(self.accounts, self._briefs.scratch_of(claim))

        tenant = Tenant(key.job, claim, task.placement.gpus)
        report = self.gpus.admit(key, tenant, lambda: watch.whereabouts, self._report)
        watch: Watch = Watch(key, claim, self._folder_fd, report, clean_up)
        self._watches[key] = watch
        return watch

    def _claim(self, key: TaskKey) -> str:
        return claim_of(self._installation, key)
