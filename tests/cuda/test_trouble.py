"""Alerts and diagnoses, from what the real driver and real programs say."""

import sys

import pytest

from tests.harness import until

BAD_LABEL = "torch.nn.functional.cross_entropy(torch.zeros(2, 3).cuda(), torch.tensor([1, 7]).cuda()).item()"
FORKS = """
import os, time, torch
held = torch.zeros(2**31, dtype=torch.uint8, device="cuda")
if heir := os.fork():
    print(heir, file=open("heir", "w"), flush=True)
    print("ready", flush=True)
while not (heir or os.path.exists("go")):
    time.sleep(0.1)
os._exit(0)
"""


def failure(site, code, *flags):
    job = site.out("submit", *flags, "--", sys.executable, "-c", f"import torch; {code}").strip()
    return site.client.wait(job, 120)


def test_a_process_outside_any_job_keeps_the_gpu_until_it_ends(gpu_site):
    site = gpu_site()
    outsider = site.outsider(*site.load(0.1, "idle"))
    (alert,) = until(site.client.alerts)
    assert (alert.kind, f"pid {outsider.pid}," in alert.detail, "load.py" in alert.detail) == ("stray", True, True)
    job = site.on_gpu("true")
    assert site.client.job(job).reason.code == "gpu_out"
    outsider.terminate()
    assert site.client.wait(job, 60).state == "succeeded"
    until(lambda: not site.client.alerts())


def test_so_does_a_fork_that_outlives_the_program_whose_memory_it_keeps(gpu_site):
    site = gpu_site()
    parent = site.outsider(sys.executable, "-c", FORKS)
    try:
        assert parent.wait(60) == 0
        assert int(site.smi("memory.used")) > 2048
        (heir,) = site.lines("heir")
        until(lambda: [f"pid {heir}, 2." in alert.detail for alert in site.client.alerts()] == [True])
        job = site.on_gpu("true")
        assert site.client.job(job).reason.code == "gpu_out"
    finally:
        site.write("go")
    assert site.client.wait(job, 60).state == "succeeded"


def test_a_job_that_holds_memory_and_computes_nothing_is_idle(gpu_site):
    site = gpu_site(alerts="{every: 1s, idle_after: 1s}")
    job = site.begin(0.1, "idle")
    (alert,) = until(site.client.alerts)
    assert (alert.kind, alert.job) == ("idle", job)


@pytest.mark.parametrize(("xids", "is_out"), [("", False), (", xids: [13, 43]", True)])
def test_a_programs_own_xid_is_heard_and_by_default_leaves_the_gpu_in_service(gpu_site, xids, is_out):
    site = gpu_site(alerts=f"{{every: 1s{xids}}}")
    found = failure(site, BAD_LABEL, "--gpus", "1").diagnosis
    assert (found.code, "failed in a GPU kernel" in found.message) == ("user_error", True)
    (node,) = site.client.nodes()
    assert ["had Xid" in one.message for one in node.withheld] == [True] * is_out
    site.client.resume_gpu(node.name, 0)
    assert site.out("run", "--gpus", "1", "--", *site.load(0.1, "once")) == "ready\nsum 4096\n"


@pytest.mark.parametrize(
    ("gpus", "code", "cause", "words"),
    [
        (1, "torch.zeros(2**40, dtype=torch.uint8, device='cuda')", "cuda_out_of_memory", "smaller batch"),
        (1, "torch.zeros(1, device='cuda:1')", "cuda_init", "named a GPU that it does not have"),
        (0, "torch.zeros(1).cuda()", "cuda_init", "--gpus"),
    ],
)
def test_a_usual_mistake_gets_its_cause(gpu_site, gpus, code, cause, words):
    found = failure(gpu_site(), code, "--gpus", str(gpus)).diagnosis
    assert (found.code, words in f"{found.message} {found.advice}") == (cause, True)
