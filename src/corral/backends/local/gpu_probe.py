"""Follows this machine's GPUs for the service, and knows what the driver calls each of them now."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pynvml

from corral.backends.local.devices import Devices
from corral.backends.local.gpu_driver import Device, Driver
from corral.backends.local.heirs import heirs, unclaimed
from corral.backends.local.machine import LocalNode
from corral.backends.local.metering import Whereabouts
from corral.backends.local.orphans import runs
from corral.backends.local.strays import Tenant, stray
from corral.backends.protocol import Survey
from corral.config.alerts import AlertSettings
from corral.model.events import TaskEnded, TaskEvent, TaskStarted
from corral.model.gpus import Health, Stray
from corral.model.job import JobId, TaskKey

LINGER = 3.0  # seconds that the driver gets to let go of an ended task's processes
LONGEST_WAIT = 6.0  # for a check, by a task's end or by the server's start
HUNG_AFTER = 120.0

Check = Callable[[], Coroutine[Any, Any, None]]
Report = Callable[[TaskEvent], None]


class GpuProbe:
    def __init__(self, nodes: Sequence[LocalNode], devices: Devices, settings: AlertSettings, home: str) -> None:
        self.nodes = {gpu: local.node.name for local in nodes for gpu in local.devices}
        self._uuids = {card.number: card.uuid for local in nodes for card in local.cards}
        self._indices = {gpu: index for local in nodes for gpu, index in local.indices.items()}
        self.is_watching = settings.watch_gpus and bool(self._uuids)
        self.changed: Callable[[], None] = lambda: None
        self._devices, self._driver = devices, Driver()
        self._ignored, self._home = settings.ignore_processes, home
        self._is_whole = all(local.is_whole for local in nodes)
        self._follower: Check | None = None
        self._check: Check | None = None  # the follower, once the backend is open
        self._checks: set[asyncio.Task[None]] = set()
        self._reading: asyncio.Future[tuple[dict[str, Device], Survey]] | None = None
        self._tenants: dict[TaskKey, tuple[Tenant, Callable[[], Whereabouts | None]]] = {}
        self._leaving: dict[int, float] = {}  # until when each GPU may still show an ended task's processes
        self._reasons: Mapping[int, str] = {}  # the follower's, for withholding GPUs
        self._overdue: dict[asyncio.Task[None], Collection[int]] = {}  # checks, with the GPUs that wait for them
        self._held_up: dict[JobId, asyncio.Task[None]] = {}  # the last of each job's exits that wait

    def names(self, gpus: tuple[int, ...]) -> list[str]:
        """For CUDA and the engines, which may each count otherwise once a GPU has gone. Some programs need numbers."""
        is_plain = self._is_whole and all(self._indices.get(gpu) == gpu for gpu in self._uuids)
        return [str(gpu) if is_plain else self._uuids.get(gpu) or str(gpu) for gpu in gpus]

    def indices(self, gpus: tuple[int, ...]) -> tuple[int, ...]:
        """The driver's numbers. None at all if one of them has gone."""
        if any(gpu in self._uuids and gpu not in self._indices for gpu in gpus):
            return ()
        return tuple(self._indices.get(gpu, gpu) for gpu in gpus)

    def withhold(self, reasons: Mapping[int, str]) -> None:
        self._reasons = reasons
        reasons = {gpu: "is being checked" for gpus in self._overdue.values() for gpu in gpus} | dict(reasons)
        if reasons != self._devices.withheld:
            self._devices.withheld = reasons
            self.changed()

    def follow(self, check: Check) -> None:
        self._follower = check if self.is_watching else None

    async def open(self) -> None:
        """One check serves all the tasks that ended while no server ran."""
        self._check = self._follower
        await self._checked(self._uuids)

    async def _checked(self, gpus: Collection[int]) -> None:
        """A slow driver holds up nothing for long but these GPUs, which go to no job until it has answered."""

        def release(check: asyncio.Task[None]) -> None:
            del self._overdue[check]
            self.withhold(self._reasons)

        if self._check:
            await asyncio.wait([check := self._keep(self._check())], timeout=LONGEST_WAIT)
            if not check.done():
                self._overdue[check] = gpus
                self.withhold(self._reasons)
                check.add_done_callback(release)

    def admit(self, key: TaskKey, tenant: Tenant, where: Callable[[], Whereabouts | None], report: Report) -> Report:
        """The task's end is reported after a check, or the next job would get a GPU that it has left broken or held.

        A job's exits keep their order, since the first decides its outcome.
        """
        if not self.is_watching:
            return report
        self._tenants[key] = tenant, where
        if tenant.gpus and self._check and not self._driver.is_open:
            self._keep(self._check())  # from which on Xids are heard

        async def in_turn(event: TaskEvent, frees_gpus: bool, earlier: asyncio.Task[None] | None) -> None:
            if frees_gpus:
                await self._checked(tenant.gpus)
            if earlier:
                await asyncio.wait([earlier])
            if self._held_up.get(key.job) is asyncio.current_task():
                del self._held_up[key.job]
            report(event)

        def guarded(event: TaskEvent) -> None:
            if isinstance(event, TaskEnded):
                self._tenants.pop(key, None)
            if frees_gpus := isinstance(event, TaskEnded) and bool(tenant.gpus and self._check):
                self._leaving |= dict.fromkeys(tenant.gpus, time.monotonic() + LINGER)
            earlier = None if isinstance(event, TaskStarted) else self._held_up.get(key.job)
            if frees_gpus or earlier:
                self._held_up[key.job] = self._keep(in_turn(event, frees_gpus, earlier))
            else:
                report(event)

        return guarded

    async def look(self) -> Survey:
        tenants = [replace(tenant, where=where()) for tenant, where in self._tenants.values()]
        if self._reading is None or self._reading.done():
            self._reading = asyncio.get_running_loop().run_in_executor(None, self._read, tenants, dict(self._leaving))
        await asyncio.wait([self._reading], timeout=HUNG_AFTER)
        if not self._reading.done():
            return Survey(failure="it does not answer")
        devices, survey = self._reading.result()
        if not survey.failure:
            self._indices = {gpu: devices[uuid].index for gpu, uuid in self._uuids.items() if uuid in devices}
            self._is_whole &= not any(health.lost for health in survey.health.values())
            if not self._driver.is_open and any(tenant.gpus for tenant, _ in self._tenants.values()) and self._check:
                self._keep(self._check())  # a task came while this look let go of the driver
        known = {tenant.claim for tenant in tenants}
        given = {gpu for tenant, _ in self._tenants.values() if tenant.claim not in known for gpu in tenant.gpus}
        return replace(survey, strays=tuple(one for one in survey.strays if one.gpu not in given))

    def _read(self, tenants: list[Tenant], leaving: Mapping[int, float]) -> tuple[dict[str, Device], Survey]:
        began, xids = time.thread_time(), dict.fromkeys(self._uuids, tuple[int, ...]())
        try:
            while True:
                devices = self._driver.read()
                own = {gpu: devices[uuid] for gpu, uuid in self._uuids.items() if uuid in devices}
                xids |= {gpu: xids[gpu] + device.health.xids for gpu, device in own.items()}
                strays = tuple(
                    one for gpu, device in own.items() for one in self._strays(gpu, device, devices, tenants)
                )
                if all(leaving.get(one.gpu, 0) < time.monotonic() for one in strays):
                    break
                time.sleep(0.1)
        except pynvml.NVMLError as error:
            self._driver.close()
            return {}, Survey(failure=str(error), cost=time.thread_time() - began)
        if not any(tenant.gpus for tenant in tenants):
            self._driver.close()
        health = {gpu: replace(own[gpu].health, xids=xids[gpu]) if gpu in own else Health(lost=True) for gpu in xids}
        return devices, Survey(health, strays, cost=time.thread_time() - began)

    def _strays(self, gpu: int, device: Device, devices: dict[str, Device], tenants: list[Tenant]) -> list[Stray]:
        """Memory that no process claims may be that of the GPU's own task, or of no process at all."""

        def among(processes: Mapping[int, int | None]) -> list[Stray]:
            found = (stray(gpu, pid, memory, tenants, self._ignored, self._home) for pid, memory in processes.items())
            return list(filter(None, found))

        listed = among(device.processes)
        if any(gpu in tenant.gpus for tenant in tenants) or not (rest := unclaimed(device)):
            return listed
        keeping = among(dict.fromkeys(heirs(device, devices.values()), rest))
        keeping = [replace(one, is_heir=True) for one in keeping if one.command and (one.outlives_job or not one.job)]
        return [one for one in listed if not keeping or runs(one.pid, if_hidden=True)] + keeping

    def _keep(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._checks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._checks.discard)
        return task
