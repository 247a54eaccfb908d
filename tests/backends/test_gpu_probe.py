import asyncio
import os
import signal
import subprocess
from types import SimpleNamespace

import pynvml
import pytest

from corral.backends.local import gpu_probe, heirs
from corral.backends.local.devices import Devices
from corral.backends.local.gpu_probe import GpuProbe
from corral.backends.local.machine import LocalNode
from corral.backends.local.strays import Tenant
from corral.config.alerts import AlertSettings
from corral.model.cluster import Node
from corral.model.events import TaskEnded
from corral.model.gpus import Card
from corral.model.job import Cause, Exit, JobId, TaskKey
from corral.model.resources import Resources
from tests.harness import alive, until


def test_an_exit_that_waits_for_a_check_is_overtaken_by_other_jobs_but_not_by_its_peers():
    nodes = [LocalNode(Node("a", Resources(1, 4000)), (0,), (Card(0, "GPU-0"),), {0: 0})]
    tasks = [(1, "worker", (0,)), (1, "chief", ()), (2, "other", ())]

    async def order():
        probe, heard = GpuProbe(nodes, Devices(nodes), AlertSettings(), "/"), asyncio.Queue()
        probe.follow(lambda: asyncio.sleep(0))
        await probe.open()
        for number, role, gpus in tasks:
            key = TaskKey(JobId(number), 1, role, 0)
            report = probe.admit(key, Tenant(key.job, role, gpus), lambda: None, heard.put_nowait)
            report(TaskEnded(key, Exit(0, Cause.EXITED, 1)))
        return [(await heard.get()).key.role for _ in tasks]

    assert asyncio.run(order()) == ["other", "worker", "chief"]


def test_a_gpu_whose_check_is_late_goes_to_no_job_until_it_is_done(monkeypatch):
    monkeypatch.setattr(gpu_probe, "LONGEST_WAIT", 0.01)
    nodes = [LocalNode(Node("a", Resources(2, 4000)), (0, 1), (Card(0, "GPU-0"), Card(1, "GPU-1")), {0: 0, 1: 1})]
    devices, key = Devices(nodes), TaskKey(JobId(1), 1, "main", 0)

    async def stages():
        probe, heard, answers = GpuProbe(nodes, devices, AlertSettings(), "/"), asyncio.Queue(), asyncio.Event()
        changed = asyncio.Event()
        probe.changed = changed.set

        async def answered():
            changed.clear()
            answers.set()
            answers.clear()
            await changed.wait()

        probe.follow(answers.wait)
        await probe.open()
        assert devices.withheld == {0: "is being checked", 1: "is being checked"}
        await answered()
        assert devices.withheld == {}
        report = probe.admit(key, Tenant(key.job, "main", (1,)), lambda: None, heard.put_nowait)
        report(TaskEnded(key, Exit(0, Cause.EXITED, 0)))
        await heard.get()
        probe.withhold({0: "is drained"})
        assert devices.withheld == {0: "is drained", 1: "is being checked"}
        await answered()
        assert devices.withheld == {0: "is drained"}

    asyncio.run(asyncio.wait_for(stages(), 60))


GIB, DEAD = 2**30, 2**22 + 1


@pytest.fixture
def opener(tmp_path, monkeypatch):
    """Starts a process that has these files of a stand-in /dev open."""
    monkeypatch.setattr(heirs, "DEVICES", str(tmp_path))
    started = []

    def start(*names, program="cat"):
        files = [(tmp_path / name).open("a") for name in names]
        options = {"executable": "cat", "stdin": subprocess.PIPE, "pass_fds": [file.fileno() for file in files]}
        started.append(subprocess.Popen([program], **options))
        for file in files:
            file.close()
        return started[-1].pid

    yield start
    for process in started:
        process.communicate()


def strays_with(monkeypatch, used, listed, held=()):
    """On two GPUs, of which the first is /dev/nvidia7. `used` is of the first, and `listed` has a dict for each."""
    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetUUID": lambda gpu: f"GPU-{gpu}",
        "nvmlDeviceGetMinorNumber": lambda gpu: 7 + gpu,
        "nvmlDeviceGetMemoryInfo": lambda gpu, version=None: SimpleNamespace(used=0 if gpu else used),
        "nvmlDeviceGetComputeRunningProcesses_v3": lambda gpu: [
            SimpleNamespace(pid=pid, usedGpuMemory=memory) for pid, memory in listed[gpu].items()
        ],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    nodes = [LocalNode(Node("a", Resources(2, 4000)), (0, 1), (Card(0, "GPU-0"), Card(1, "GPU-1")), {0: 0, 1: 1})]
    probe = GpuProbe(nodes, Devices(nodes), AlertSettings(ignore_processes=("ollama",)), "/")
    probe.admit(key := TaskKey(JobId(1), 1, "main", 0), Tenant(key.job, "claim", held), lambda: None, print)
    return [(one.gpu, one.pid, one.memory, one.is_heir) for one in asyncio.run(probe.look()).strays]


def test_a_fork_that_keeps_a_dead_programs_memory_is_a_stray(opener, monkeypatch):
    opener("nvidia7")  # it draws or watches
    opener("nvidia8", "nvidia-uvm")
    opener("nvidia7", "nvidia-uvm", program="ollama")
    elsewhere = {opener("nvidia7", "nvidia8", "nvidia-uvm"): GIB}
    assert strays_with(monkeypatch, 40 * GIB, [{}, elsewhere], held=(1,)) == []

    heir = opener("nvidia7", "nvidia-uvm")
    os.kill(zombie := opener(), signal.SIGKILL)
    until(lambda: not alive(zombie))
    for own in ({}, {DEAD: 40 * GIB}, {zombie: 40 * GIB}):  # whether or not the driver still lists the dead one
        assert strays_with(monkeypatch, 40 * GIB, [own, elsewhere], held=(1,)) == [(0, heir, 40 * GIB, True)]
    assert strays_with(monkeypatch, GIB // 2, [{}, elsewhere], held=(1,)) == []
    assert strays_with(monkeypatch, 40 * GIB, [{}, elsewhere], held=(0, 1)) == []
    assert strays_with(monkeypatch, 40 * GIB, [{heir: None}, elsewhere], held=(1,)) == [(0, heir, None, False)]
