"""How busy and how full this machine's GPUs are, as NVIDIA's driver tells."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

import pynvml


@dataclass(frozen=True, slots=True)
class Readings:
    """By device. One that does not exist is in neither, and one that is divided by MIG has no percentage."""

    percent: dict[int, int] = field(default_factory=dict)
    memory: dict[int, tuple[int, int]] = field(default_factory=dict)  # used, and all

    def of(self, gpus: tuple[int, ...]) -> tuple[tuple[int, ...] | None, int | None, int | None]:
        """The GPU fields of a `Use`. Each is unknown if it is for any of these devices."""
        percent = tuple(self.percent[gpu] for gpu in gpus) if gpus and self.percent.keys() >= set(gpus) else None
        if not (gpus and self.memory.keys() >= set(gpus)):
            return percent, None, None
        return percent, sum(self.memory[gpu][0] for gpu in gpus), sum(self.memory[gpu][1] for gpu in gpus)


class GpuMeter:
    def __init__(self) -> None:
        self._is_open = False

    def read(self, gpus: Collection[int]) -> Readings:
        """It blocks. With no GPU to read it lets go of the driver, which an admin may want to reload."""
        found = Readings()
        with suppress(pynvml.NVMLError):
            if gpus and not self._is_open:
                pynvml.nvmlInit()
                self._is_open = True
            elif self._is_open and not gpus:
                self._is_open = False
                pynvml.nvmlShutdown()
        for gpu in gpus if self._is_open else ():
            with suppress(pynvml.NVMLError):
                handle = pynvml.nvmlDeviceGetHandleByIndex(gpu)
                with suppress(pynvml.NVMLError):
                    found.percent[gpu] = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
                try:
                    memory = pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
                except pynvml.NVMLError:  # an older driver counts what it has reserved as used
                    memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                found.memory[gpu] = memory.used, memory.total
        return found
