"""Asks NVIDIA's driver how its GPUs fare, and which processes compute on them."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pynvml

from corral.model.gpus import Health

DESKTOP_MEMORY = 2**30  # a program that also draws, and has less, is a browser or the like
_MOST_EVENTS = 1000  # of one look
_GONE = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)


@dataclass(frozen=True, slots=True)
class Device:
    index: int
    health: Health
    processes: dict[int, int | None]  # the memory of each pid
    drawing: dict[int, int | None] = field(default_factory=dict)  # the same, of those that draw
    used: int = 0  # its memory in use, without what the driver has reserved. 0 if that is not known
    minor: int | None = None  # of its file in /dev


class Driver:
    """Its calls block. Xids are heard only while it is open, but an open driver can be neither reset nor reloaded."""

    def __init__(self) -> None:
        self.is_open = False
        self._events: Any = None
        self._heard: set[str] = set()

    def read(self) -> dict[str, Device]:
        """By UUID, without the GPUs that do not answer. Raises `NVMLError` if the driver itself fails."""
        if not self.is_open:
            pynvml.nvmlInit()
            self.is_open = True
            with suppress(pynvml.NVMLError):
                self._events = pynvml.nvmlEventSetCreate()
        devices = {}
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                self._listen(uuid := pynvml.nvmlDeviceGetUUID(handle), handle)
                devices[uuid] = _device(index, handle)
        xids = self._xids()
        return {uuid: replace(one, health=replace(one.health, xids=(*xids[uuid],))) for uuid, one in devices.items()}

    def close(self) -> None:
        if self._events:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlEventSetFree(self._events)
        if self.is_open:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlShutdown()
        self.is_open, self._events, self._heard = False, None, set()

    def _listen(self, uuid: str, handle: Any) -> None:
        if self._events and uuid not in self._heard:
            self._heard.add(uuid)
            with suppress(pynvml.NVMLError):
                pynvml.nvmlDeviceRegisterEvents(handle, pynvml.nvmlEventTypeXidCriticalError, self._events)

    def _xids(self) -> defaultdict[str, list[int]]:
        found = defaultdict[str, list[int]](list)
        with suppress(pynvml.NVMLError):  # a timeout, once there are no more
            for _ in range(_MOST_EVENTS if self._events else 0):
                event = pynvml.nvmlEventSetWait(self._events, 1)
                with suppress(pynvml.NVMLError):
                    found[pynvml.nvmlDeviceGetUUID(event.device)].append(event.eventData)
        return found


def _health(handle: Any) -> Health:
    """A lost GPU may still have its handle and its UUID. Any GPU can tell its memory, also one without ECC."""
    try:
        pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError as error:
        if error.value in _GONE:
            return Health(lost=True)
    try:
        uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        return Health(ecc_errors=pynvml.nvmlDeviceGetTotalEccErrors(handle, uncorrected, pynvml.NVML_VOLATILE_ECC))
    except pynvml.NVMLError as error:
        return Health(lost=error.value in _GONE)


def _device(index: int, handle: Any) -> Device:
    """The clients of an MPS server have a list of their own."""
    found, drawing = _listed(handle, "Compute") | _listed(handle, "MPSCompute"), _listed(handle, "Graphics")
    found = {pid: memory for pid, memory in found.items() if pid not in drawing or (memory or 0) >= DESKTOP_MEMORY}
    device = Device(index, _health(handle), found, drawing)
    with suppress(pynvml.NVMLError):
        used = pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2).used
        device = replace(device, used=used, minor=pynvml.nvmlDeviceGetMinorNumber(handle))
    return device


def _listed(handle: Any, kind: str) -> dict[int, int | None]:
    for version in (3, 2):  # an older driver lacks the one, and an older binding the other
        with suppress(pynvml.NVMLError, AttributeError):
            ask = getattr(pynvml, f"nvmlDeviceGet{kind}RunningProcesses_v{version}")
            return {one.pid: one.usedGpuMemory for one in ask(handle)}
    return {}
