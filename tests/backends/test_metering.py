import subprocess
import sys
from types import SimpleNamespace

import pytest

from corral.backends.local import metering
from corral.backends.local.metering import CpuClock, Meter, Whereabouts
from corral.model.job import JobId, TaskKey

KEY, MIB = TaskKey(JobId(1), 1, "main", 0), 2**20
TRAINER = """
import os, time
data = b"x" * 2**26
print(flush=True); input()
if not os.fork():
    while time.process_time() < 0.3: pass
    os._exit(0)
os.wait()
for _ in range(3):
    if not os.fork():
        os.read(0, 1); os._exit(0)
print(flush=True); os.read(0, 1)
"""


def test_a_child_that_has_ended_counts_and_pages_that_forks_share_count_once(monkeypatch):
    clock = SimpleNamespace(monotonic=iter([0, 1]).__next__, thread_time=lambda: 0)
    monkeypatch.setattr(metering, "time", clock)
    command, meter = ["sh", "-c", '"$0" -c "$1"; :', sys.executable, TRAINER], Meter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as parent:
        tasks = {KEY: (Whereabouts(parent.pid), ())}
        parent.stdout.readline()
        assert meter.measure(tasks).uses[KEY].cpus is None
        parent.stdin.write(b"\n")
        parent.stdout.readline()
        use = meter.measure(tasks).uses[KEY]
    assert (0.25 < use.cpus < 0.6, 64 * MIB < use.memory < 90 * MIB, use.gpus) == (True, True, None)


def test_a_task_that_has_gone_and_a_gpu_that_does_not_exist_give_nothing():
    assert Meter().measure({KEY: (Whereabouts(2**22), (999,))}).uses == {}


def test_a_container_with_a_cgroup_is_read_from_that(monkeypatch, tmp_path):
    monkeypatch.setattr(metering.cgroups, "of", lambda process: str(tmp_path))
    monkeypatch.setattr(metering, "time", SimpleNamespace(monotonic=iter([0, 10]).__next__, thread_time=lambda: 0))
    (tmp_path / "memory.stat").write_text("anon 100\nfile 9000\nshmem 20\nanon_thp 50\n")
    meter = Meter()
    for used in (1_000_000, 6_000_000):
        (tmp_path / "cpu.stat").write_text(f"usage_usec {used}\nuser_usec 1\nsystem_usec 1\n")
        use = meter.measure({KEY: (Whereabouts(1, in_container=True, has_cgroup=True), ())}).uses[KEY]
    assert (use.cpus, use.memory) == (0.5, 120)


@pytest.mark.parametrize("totals", [(100, 1, 102, 103), (100, 1, 2, 3)], ids=["missed once", "never waited for"])
def test_the_time_of_a_child_that_drops_out_of_the_total_makes_no_spike_and_no_hole(totals):
    clock = CpuClock()
    rates = [clock.rate(10 * look, total, {"parent": look}) for look, total in enumerate(totals)]
    assert rates == [None, 0.1, 0.1, 0.1]
