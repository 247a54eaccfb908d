"""Limits, diagnoses and free retries, from real programs."""

import os
import sys
from datetime import datetime

from tests.harness import CLUSTER, gate, need

TRAIN = """
import os, torch, torch.distributed as dist, time
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 1:
    try:
        {}["label"]
    finally:
        dist.destroy_process_group()
        import atexit; atexit.register(time.sleep, 600)
dist.all_reduce(torch.ones(1))
"""


def python(site, code, *flags):
    return site.client.job(site.client.wait(site.out("submit", *flags, "--", sys.executable, "-c", code).strip()))


def test_a_task_over_its_memory_is_killed_with_peak_against_request_and_not_retried(site):
    job = python(site, "import time; x = b'x' * 200 * 2**20; time.sleep(600)", "--memory", "64Mi", "--debug")
    assert (job.state, job.exit_code, job.attempt, job.diagnosis.code) == ("failed", 137, 1, "out_of_memory")
    assert "64Mi" in job.diagnosis.message
    assert 64 < job.attempts[0].peak_memory_mb < 260


def test_children_count_together_and_pages_that_forks_share_count_once(site):
    forks = "import os, time\n{}\nfor _ in 'abc':\n if not os.fork(): {}; time.sleep({}); os._exit(0)\nos.wait()"
    fill = "x = b'x' * 60 * 2**20"
    assert python(site, forks.format(fill, "pass", 2), "--memory", "128Mi").state == "succeeded"
    assert python(site, forks.format("", fill, 600), "--memory", "128Mi").diagnosis.code == "out_of_memory"


def test_a_queue_bounds_the_scratch_disk_and_scratch_goes_with_the_task(make_site, tmp_path):
    deep = tmp_path / ("d" * 80)
    site = make_site(CLUSTER.replace("{default: true}", "{default: true, max_disk: 4Mi}") + f"scratch: {deep}\n")
    assert "over the 4Mi that queue normal allows" in site.refused("submit", "--disk", "1Gi", "--", "true")
    binds = "import socket, tempfile; socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + '/s')"
    assert python(site, binds).state == "succeeded"
    job = site.client.wait(site.submit("cd $TMPDIR; mkdir x; head -c 9000000 /dev/zero >x/y; chmod 500 x; sleep 600"))
    assert (job.diagnosis.code, os.listdir(deep)) == ("disk_full", [])


def test_each_attempt_has_its_node_cause_and_log(site):
    code = "import os\nif os.environ['CORRAL_ATTEMPT'] == '1': import absent_module\nraise KeyError('label')"
    job = python(site, code, "--retries", "1")
    assert [(one.nodes, one.diagnosis.code) for one in job.attempts] == [
        (["a"], "missing_module"),
        (["a"], "user_error"),
    ]
    assert job.diagnosis.evidence == "KeyError: 'label'"
    assert all(one.peak_memory_mb for one in job.attempts)
    assert "could not import" in site.out("show", job.ref)
    assert "absent_module" in site.out("logs", job.ref, "--attempt", "1")


def test_a_missing_module_is_not_retried_for_free(site):
    assert python(site, "import absent_module").attempt == 1


def test_a_gang_blames_the_task_that_failed_and_not_the_peer_that_exited_first(site):
    need("torch", module=True)
    job = python(site, TRAIN, "--replicas", "2")
    assert (job.diagnosis.task, job.diagnosis.code, job.exit_code) == ("main.1", "user_error", 1)
    assert "KeyError: 'label'" in job.diagnosis.evidence


def test_faults_of_the_platform_retry_with_growing_pauses_and_then_stop(site):
    job = python(site, "raise RuntimeError('CUDA error: uncorrectable ECC error encountered')", "--platform-retries=2")
    assert (job.state, job.diagnosis.code) == ("failed", "gpu_fault")
    assert [one.excused for one in job.attempts] == [True, True, False]
    ends, starts = (
        [datetime.fromisoformat(getattr(one, key)) for one in job.attempts] for key in ("ended_at", "started_at")
    )
    assert (starts[1] - ends[0]).total_seconds() >= 2
    assert (starts[2] - ends[1]).total_seconds() >= 6


def test_a_lost_task_runs_again_with_no_retry_of_its_own(site):
    job = site.client.wait(site.submit(f"[ $CORRAL_ATTEMPT = 2 ] || {{ kill -9 $PPID; {gate('never')}; }}"))
    assert (job.state, site.client.job(job).attempts[0].diagnosis.code) == ("succeeded", "lost")


def test_an_admins_rule_comes_first_and_its_finding_outlasts_it(make_site):
    rule = "diagnosis:\n- {code: licence, pattern: 'FlexNet -\\d+', message: got no licence., advice: Wait.}\n"
    site = make_site(CLUSTER + rule)
    job = site.client.wait(site.submit("echo FlexNet -15; echo Permission denied; exit 3"))
    (site.home / "corral.yaml").write_text(CLUSTER)
    site.out("server", "restart")
    found = site.client.job(job).diagnosis
    assert (found.code, found.message, found.evidence) == ("licence", "The command got no licence.", "FlexNet -15")


def test_the_advice_on_cuinit_knows_that_no_gpu_was_asked_for(site):
    job = site.client.wait(
        site.submit("echo 'E cuda_driver.cc:397] failed call to cuInit: CUDA_ERROR_NO_DEVICE'; exit 1")
    )
    assert (job.diagnosis.code, "--gpus" in job.diagnosis.advice) == ("cuda_init", True)


def test_outside_a_gang_only_the_lost_task_runs_again(site):
    script = f"echo $CORRAL_INDEX >>runs; if [ $CORRAL_INDEX = 1 ] && mkdir lost; then kill -9 $PPID; {gate('no')}; fi"
    site.out("run", site.write("job.yaml", f"gang: false\nreplicas: 2\nrun: |\n  {script}"))
    assert sorted(site.lines("runs")) == ["0", "1", "1"]


def test_a_temporary_file_that_has_no_name_counts_as_scratch(site):
    code = "import tempfile, time; file = tempfile.TemporaryFile(); file.write(bytes(9**8)); time.sleep(600)"
    assert python(site, code, "--disk", "5Mi").diagnosis.code == "disk_full"
