"""Jobs on a real GPU. What Corral says of it is held against nvidia-smi."""

import re
import sys

import pytest

from tests.harness import ROOT, until

DONE = "ready\nsum 4096\n"
COUNT = sys.executable, "-c", "import torch; print(torch.cuda.device_count())"


def test_the_gpu_is_detected_and_only_a_job_that_asks_for_it_sees_it(gpu_site):
    site = gpu_site()
    name = site.smi("name")
    (node,) = site.client.nodes()
    assert (node.gpus, node.free_gpus, node.gpu_model) == (1, 1, name)
    assert node.known_labels["nvidia.com/gpu.memory"] == site.smi("memory.total")
    checked = site.run("doctor").stdout
    assert (f"NVIDIA {site.smi('driver_version')}" in checked, name in checked) == (True, True)
    assert site.out("run", "--gpus", "1", "--gpu-model", name, "--", *COUNT) == "1\n"
    assert site.out("run", "--", *COUNT) == "0\n"
    assert "1 GPU" in site.refused("run", "--gpus", "2", "--", "true")


def test_a_bare_torchrun_trains_with_nccl(gpu_site):
    flags = "--replicas", "1", "--gpus", "1", "--env", "NCCL_DEBUG=VERSION"
    done = gpu_site().run("run", "job.yaml", *flags, cwd=ROOT / "examples/pytorch-ddp")
    printed = done.stdout + done.stderr
    assert done.returncode == 0, printed
    assert ("NCCL version" in printed, "Warning" in printed) == (True, False)
    assert float(re.search(r"accuracy ([\d.]+)%", printed)[1]) > 90


def test_a_busy_job_is_measured_and_outlasts_a_pause_and_its_server(gpu_site):
    site = gpu_site()
    job = site.begin(0.5, "busy", "--memory", "6Gi")  # which the GPU's memory is no part of
    until(lambda: (site.client.overview().tasks[0].gpu_percent or [0])[0] > 80)
    site.out("suspend", job)
    until(lambda: site.smi("utilization.gpu") == "0")
    assert int(site.smi("memory.used")) > int(site.smi("memory.total")) / 2
    site.out("resume", job)
    until(lambda: int(site.smi("utilization.gpu")) > 80)
    site.kill_server()
    site.out("server", "start")
    assert site.out("exec", job, "--", *COUNT) == "1\n"
    site.write("go")
    assert (site.client.wait(job, 60).state, site.out("logs", job)) == ("succeeded", DONE)
    assert site.client.alerts(cleared=True) == []
    usage = site.client.usage()
    assert 0 < usage.used_gpu_hours <= usage.measured_gpu_hours <= usage.gpu_hours


@pytest.mark.parametrize("end", ["by itself", "stopped", "leaving a daemon"])
def test_the_next_job_finds_the_gpus_memory_free(gpu_site, end):
    site = gpu_site()
    free = int(site.smi("memory.used"))
    if end == "leaving a daemon":
        script = 'mkdir d; (cd d; setsid "$@" > ../out &); until [ -e go ]; do sleep 0.05; done'
        job = site.on_gpu("sh", "-c", script, "sh", *site.load(0.8, "busy"))
        assert site.lines("out") == ["ready"]
    else:
        job = site.begin(0.8, "busy")
    after = site.on_gpu("nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits")
    assert site.client.job(after).state == "pending"
    site.out("stop", job) if end == "stopped" else site.write("go")
    assert site.client.wait(after, 60).state == "succeeded"
    assert int(site.out("logs", after)) == pytest.approx(free, abs=100)
    assert site.client.alerts(cleared=True) == []
