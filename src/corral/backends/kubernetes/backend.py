"""Runs tasks as pods of one namespace."""

import asyncio
import getpass
import logging
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from corral.backends import open_files
from corral.backends.kubernetes import badge
from corral.backends.kubernetes.capacity.room import Room
from corral.backends.kubernetes.gpu_metering import GpuMeter
from corral.backends.kubernetes.inside import channels
from corral.backends.kubernetes.link.connection import Connection, Json
from corral.backends.kubernetes.metering import Meter
from corral.backends.kubernetes.names import Names
from corral.backends.kubernetes.output.transcripts import Outlet
from corral.backends.kubernetes.pods.blueprints import Blueprint, Blueprints
from corral.backends.kubernetes.tasks import verdicts
from corral.backends.kubernetes.tasks.estate import Estate, kind_of
from corral.backends.kubernetes.tasks.ground import Ground
from corral.backends.kubernetes.tasks.musters import Muster
from corral.backends.kubernetes.tasks.notes import FOLDER, Note, Notes, place_of
from corral.backends.kubernetes.tasks.runs import Run
from corral.backends.kubernetes.tasks.sightings import Seen, Sightings
from corral.backends.kubernetes.tasks.stewards import Steward
from corral.backends.kubernetes.volumes.claims import Claims
from corral.backends.protocol import Console, GangLaunch, Hindrance, Measurement, Pressure, TaskLaunch
from corral.config.kubernetes import KubernetesSection
from corral.model.access import Channel, Visit
from corral.model.cluster import Node
from corral.model.errors import Conflict, Refusal
from corral.model.events import Order, TaskEnded, TaskEvent
from corral.model.job import Cause, Exit, Job, Placement, Task, TaskKey
from corral.model.spec import JobSpec, Role
from corral.model.use import Gauge

log = logging.getLogger(__name__)

FIRST_LOOK = 15.0  # a server waits this long for the cluster, and then starts without it
LAST_WORDS = 3.0


class KubernetesBackend:
    housekeeper = None
    gpus = None

    def __init__(
        self, home: Path, installation: str, settings: KubernetesSection, log_path: Callable[[TaskKey], str]
    ) -> None:
        open_files.raise_limit()
        self.connection, self.names = Connection(settings, str(home)), Names(installation)
        self._room = Room(self.connection, self.names, settings, self._room_changed)
        self.claims = Claims(self.connection, self.names, settings)
        self._blueprints = Blueprints(self.names, settings, self._room.gpu_products)
        self._sightings = Sightings(self.connection, self.names, settings.is_tenant, self._stray)
        self._estate, self._notes = Estate(self.connection, self.names), Notes(home / FOLDER)
        parts = (self._estate, self._sightings, self._room, self._notes)
        self._ground = Ground(self.connection, self.names, settings, *parts, log_path, self._report)
        self._meter = Meter(self.connection, self.names)
        self._gpu_meter = GpuMeter(self.connection, settings.gpu_use_every)
        self._runs: dict[TaskKey, Run] = {}
        self._chores: list[asyncio.Task[None]] = []
        self._nodes_changed: Callable[[], None] = lambda: None
        self._is_settled = False  # the cluster has been seen whole, so a job can be checked against it
        self._lack: Refusal | None = None  # of a right

    @property
    def nodes(self) -> Sequence[Node]:
        return self._room.nodes

    @property
    def unmeasured(self) -> Mapping[Gauge, str]:
        return {**self._meter.unmeasured, **dict.fromkeys((Gauge.GPUS, Gauge.GPU_MEMORY), self._gpu_meter.lack)}

    @property
    def outage(self) -> str | None:
        return self.connection.fault

    def lead(self, confirm: Callable[[], Awaitable[None]]) -> None:
        """For a server that has standbys, before `open`. `confirm` returns only if it still leads."""
        self.connection.confirm_lead = confirm

    def account(self, own: str | None) -> str | None:
        """It counts only for what a job reads or writes on the server's machine."""
        with suppress(KeyError, OSError):
            return None if own == getpass.getuser() else own
        return own

    def refusal(self, spec: JobSpec, account: str | None) -> str | None:
        if not self._is_settled:
            why = self.connection.fault or "it has not answered yet"
            return str(self._lack or f"The cluster at {self.connection.server} cannot be used for now: {why}.")
        return self._blueprints.refusal(spec) or self._room.refusal(spec)

    def warnings(self, spec: JobSpec) -> list[str]:
        away = [f"The cluster does not answer, so the job waits: {fault}."] if (fault := self.connection.fault) else []
        return away + self._blueprints.warnings(spec)

    def pressure(self, node: str, disk: str | None) -> Pressure:
        """Each kubelet watches its own."""
        return Pressure(0.0, None)

    async def measure(self, tasks: Sequence[Task]) -> Measurement:
        sighted = ((task.key, self._sightings.tasks.get(self.names.of_task(task.key))) for task in tasks)
        pods = {key: seen.pod for key, seen in sighted if seen and seen.pod}
        found, of_gpus = await asyncio.gather(
            self._meter.measure({pod["metadata"]["name"]: key for key, pod in pods.items()}),
            self._gpu_meter.measure(pods),
        )
        uses = dict(found.uses)
        for key, use in of_gpus.items():
            uses[key] = replace(use, cpus=uses[key].cpus, memory=uses[key].memory) if key in uses else use
        return Measurement(uses, found.cost, min(found.fresh_for, self._gpu_meter.fresh_for))

    def cuda_folders(self) -> Mapping[str, str]:
        return {}

    async def open(self, live: Sequence[Task], report: Callable[[TaskEvent], None]) -> set[TaskKey]:
        """A task without a note may have a pod. Its launch then finds that, and makes none."""
        self._hearer = report
        place = place_of(self.connection.server, self.connection.namespace, self._ground.settings.mode)
        self._notes.open({self.names.of_task(task.key) for task in live}, place)
        await self.connection.open()
        unlaunched = set()
        for task in live:
            self._enter(task.key)
            if (note := self._notes.read(self.names.of_task(task.key))) or task.started_at:
                self._runs[task.key] = Run(self._ground, task.key, note or Note(started_at=task.started_at))
            else:
                unlaunched.add(task.key)
        settling = asyncio.create_task(self._settle())
        chores = (self._sightings.run(), self._room.run(), self._estate.take_stock(), self.claims.run())
        self._chores = [settling, *map(asyncio.create_task, chores)]
        for chore in self._chores[1:]:
            chore.add_done_callback(_must_not_fail)
        try:
            await self._first_look(settling)
        except Refusal:
            await self.close()
            raise
        if self.connection.confirm_lead:
            self._chores.append(asyncio.create_task(badge.wear(self.connection)))
        return unlaunched

    async def close(self) -> None:
        self._gpu_meter.close()
        for run in self._runs.values():
            run.close()
        await asyncio.gather(self._estate.close(LAST_WORDS), self.claims.close())
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, *(run.course for run in self._runs.values()), return_exceptions=True)
        await self.connection.close()

    def follow_nodes(self, changed: Callable[[], None]) -> None:
        self._nodes_changed = changed

    def assign(self, node: str, role: Role, leader: bool, job: Job | None = None, index: int = 0) -> Placement:
        assert job is not None
        return self._blueprints.placement(node, role, leader, job, index)

    def hold(self, placement: Placement) -> None:
        """A pod has ports of its own, and its kubelet picks the devices."""

    def free(self, placement: Placement) -> None:
        """As for `hold`."""

    def launch(self, gang: GangLaunch) -> None:
        tasks = [task for task in gang.tasks if task.key not in self._runs]
        try:
            blueprints = {task.key: self._blueprints.of(gang, task) for task in tasks}
        except Exception as error:  # one job must not take the server down, again at every restart
            if not isinstance(error, Refusal):
                log.exception("Cannot make the pods of job %s", tasks[0].key.job)
            detail = str(error) if isinstance(error, Refusal) else f"the server failed with {type(error).__name__}"
            for task in tasks:
                self._report(TaskEnded(task.key, Exit(time.time(), Cause.NOT_STARTED, detail=detail)))
            return
        for task in tasks:
            self._enter(task.key)
        muster = Muster(self._ground, gang, blueprints, self._provide)
        for task in tasks:
            self._runs[task.key] = Run(self._ground, task.key, _note(gang, task, blueprints[task.key]), muster)

    async def _provide(self, gang: GangLaunch) -> None:
        """What a launch needs before any of its objects."""
        await self._sightings.settled()
        await self.claims.ensure(gang)

    def tell(self, key: TaskKey, order: Order, value: float | None = None) -> None:
        if run := self._runs.get(key):
            run.steward.tell(order, value)

    def hindrance(self, key: TaskKey) -> Hindrance | None:
        return run.hindrance if (run := self._runs.get(key)) else None

    def latest_end(self, key: TaskKey) -> float | None:
        seen = self._sightings.tasks.get(self.names.of_task(key))
        return verdicts.last_moment(seen.pod) if seen and seen.pod else None

    async def visit(self, key: TaskKey, visit: Visit) -> Channel:
        return await channels.visit(self.connection, *self._steward(key).pod, visit)

    async def attach(self, key: TaskKey) -> Console:
        if (line := self._steward(key).line) is None:
            raise Conflict(f"The input of job {key.job} is out of reach.")
        return line.console()

    async def connect(self, key: TaskKey, host: str, port: int) -> Channel:
        return await channels.connect(self.connection, self._steward(key).pod[0], port)

    def forget(self, key: TaskKey) -> None:
        if run := self._runs.pop(key, None):
            run.remove()
        if seen := self._sightings.tasks.pop(self.names.of_task(key), None):
            for kind, name in sorted(seen.present.values()):  # a Job first. One that is not seen yet will be a stray
                self._estate.discard(kind, name)
            self._estate.leave(key)

    def _report(self, event: TaskEvent) -> None:
        self._hearer(event)

    def _enter(self, key: TaskKey) -> None:
        if (name := self.names.of_task(key)) not in self._sightings.tasks:
            self._sightings.tasks[name] = Seen()
            self._estate.enter(key)

    def _steward(self, key: TaskKey) -> Steward:
        if (run := self._runs.get(key)) is None or run.course.done():
            raise Conflict(f"Task {key.label} of job {key.job} has just ended.")
        return run.steward

    def _stray(self, kind: str, state: Json) -> None:
        if state["metadata"].get("deletionGracePeriodSeconds") != 0:
            self._estate.discard(kind, state["metadata"]["name"])

    def _room_changed(self) -> None:
        for seen in self._sightings.tasks.values():
            if seen.pod and (node := seen.pod["spec"].get("nodeName")) and self._room.is_down(node) != seen.is_cut_off:
                seen.is_cut_off = not seen.is_cut_off
                seen.changed.set()
        self._nodes_changed()

    async def _settle(self) -> None:
        """A right that is missing at the start is a refusal. One that shows later may yet be granted."""
        while True:
            try:
                await self._sightings.settled()
                await self._room.settled()
            except Refusal as refusal:
                self._lack = refusal
                await asyncio.sleep(1)
            else:
                self._is_settled = True
                return self._nodes_changed()

    async def _first_look(self, settling: "asyncio.Task[None]") -> None:
        """What ended while no server ran should be known before the first plan."""
        until = time.monotonic() + FIRST_LOOK
        while not (settling.done() or self.connection.fault or self._lack) and time.monotonic() < until:
            await asyncio.wait([settling], timeout=0.1)
        if self._lack:
            raise self._lack
        if over := [run.course for run in self._runs.values() if run.is_over]:
            await asyncio.wait(over, timeout=LAST_WORDS)


def _note(gang: GangLaunch, task: TaskLaunch, blueprint: Blueprint) -> Note:
    return Note(
        kind_of(blueprint.workload),
        blueprint.containers,
        Outlet.of(gang, task),
        blueprint.wrapped,
        gang.is_attended,
        gang.window,
        task.keep,
        gang.stop_grace,
        blueprint.spare,
    )


def _must_not_fail(chore: "asyncio.Task[None]") -> None:
    """Without its watches the server is blind. Ending as a crash does lets the next one recover."""
    if not chore.cancelled() and (error := chore.exception()):
        log.critical("The server has failed", exc_info=error)
        os._exit(1)
