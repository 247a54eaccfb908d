"""Finds the processes that keep a GPU's memory which the driver lists under no living process.

A program's memory stays taken after its death for as long as one of its forks, such as a data loader's worker, has the
GPU's files open.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress

import psutil

from corral.backends.local.gpu_driver import Device
from corral.backends.local.orphans import runs

DEVICES = "/dev"
LEAST = 2**30  # a desktop has some memory too that is no process's


def unclaimed(device: Device) -> int:
    """0 if it is too little to tell."""
    claims = [memory for pid, memory in (device.drawing | device.processes).items() if runs(pid, if_hidden=True)]
    rest = 0 if None in claims else device.used - sum(filter(None, claims))
    return rest if rest >= LEAST else 0


def heirs(device: Device, devices: Iterable[Device]) -> list[int]:
    """CUDA opens every GPU that it sees, so a process that the driver lists on any is none, nor are its forks.

    A program that only draws does not open nvidia-uvm. It blocks.
    """
    files = {f"{DEVICES}/nvidia{device.minor}", f"{DEVICES}/nvidia-uvm"}
    listed = {pid for one in devices for pid in one.processes}
    others = (pid for pid in psutil.pids() if pid != os.getpid())
    return [pid for pid in others if files <= _open_files(pid) and not _descends(pid, listed)]


def _open_files(pid: int) -> set[str]:
    found = set()
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found.add(os.readlink(f"/proc/{pid}/fd/{fd}"))
    return found


def _descends(pid: int, ancestors: Collection[int]) -> bool:
    with suppress(psutil.Error):
        return pid in ancestors or any(parent.pid in ancestors for parent in psutil.Process(pid).parents())
    return True  # it has just ended
