"""What the server does for LSF's options. The commands have tests of their own."""

import os
import re
import shutil
import time

import pytest

from corral import Refused
from tests.harness import CLUSTER, gate, until
from tests.lsf import Lsf


@pytest.fixture
def bsub(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    return lambda *words, script=None: site.client.bsub(words, script and script.encode(), is_command=not script).job


def test_a_script_runs_by_its_own_interpreter_and_goes_on_after_a_failed_line(site, bsub):
    assert (
        site.client.wait(bsub(script="#BSUB -o out\r\nfalse\r\nsource /dev/null && echo on\r\nexit 3\r\n")).exit_code
        == 3
    )
    site.client.wait(bsub(script="#!/usr/bin/env python3\n#BSUB -o out\nprint('appended')"))
    assert site.lines("out") == ["on", "appended"]


def test_output_files_are_named_by_job_and_index_and_the_log_has_it_all(site, bsub):
    site.write("in.2", "given\n")
    site.write("err", "old\n")
    job = bsub("-J", "a[2]", "-i", "in.%I", "-o", "new/%J_%I.out", "-eo", "err", "cat; echo bad >&2")
    site.client.wait(job)
    assert (site.lines(f"new/{job.id}_2.out"), site.lines("err")) == (["given"], ["bad"])
    assert site.out("logs", f"{job.id}[2]") == "given\nbad\n"


def test_an_output_file_that_cannot_be_written_does_not_cost_the_job(site, bsub):
    job = site.client.wait(bsub("-o", site.write("file") + "/out", "echo kept"))
    assert (job.state, site.out("logs", job.ref).splitlines()[-1]) == ("succeeded", "kept")
    assert "cannot be written" in site.out("logs", job.ref)


def test_a_job_of_two_hosts_holds_both_and_runs_on_the_first(site, bsub):
    script = f"echo $LSB_MCPU_HOSTS >>ran; cat $LSB_DJOB_HOSTFILE >hosts; {gate('go')}"
    job = bsub("-n", "3", "-R", "span[ptile=2]", "-gpu", "num=1", script)
    site.lines("hosts", 3)
    assert site.reaches(job, "running").hosts == {"a": 2, "b": 1}
    site.write("go")
    assert (site.client.wait(job).state, site.lines("ran"), site.lines("hosts")) == (
        "succeeded",
        ["a 2 b 1"],
        list("aab"),
    )
    assert site.client.jobs()[-1].hosts == {"a": 2, "b": 1}
    with pytest.raises(Refused, match="needs 3 nodes"):
        bsub("-n", "3", "-R", "span[ptile=1]", "true")


def test_a_job_runs_on_the_host_that_it_names(site, bsub):
    assert site.client.wait(bsub("-m", "b", "true")).hosts == {"b": 1}
    with pytest.raises(Refused, match='no node "c"'):
        bsub("-m", "c", "true")


def test_reserved_memory_is_no_limit_but_m_is(site, bsub):
    hog = "python3 -c \"import time; x = b'x' * 2**27; time.sleep({})\""
    assert site.client.wait(bsub("-R", "rusage[mem=32]", hog.format(1))).state == "succeeded"
    assert site.client.wait(bsub("-M", "32", hog.format(600))).diagnosis.code == "out_of_memory"


def test_the_command_before_the_job_decides_whether_it_runs(site, bsub):
    assert site.client.wait(bsub("-E", "echo 1 >before", "cat before >after")).state == "succeeded"
    assert site.client.wait(bsub("-E", "exit 4", "touch never")).exit_code == 4
    assert (site.lines("after"), (site.folder / "never").exists()) == (["1"], False)


def test_the_environment_is_the_submitters_unless_it_says_otherwise(site, bsub, monkeypatch):
    monkeypatch.setenv("MINE", "yes")
    for flags in ([], ["-env", "all, ~MINE"], ["-env", "none"], ["-L", "/bin/bash"]):
        site.client.wait(bsub(*flags, "echo ${MINE-no} $(grep UNIT $LSF_ENVDIR/lsf.conf) >>seen"))
    assert site.lines("seen") == [f"{word} LSF_UNIT_FOR_LIMITS=MB" for word in ("yes", "no", "no", "no")]


def test_conditions_follow_starts_exits_and_either_of_two(site, bsub):
    first = bsub("-H", "-J", "first", f"{gate('go')}; exit 3")
    conditions = ["started(first)", "exit(first, 3)", "done(first) || ended(fir*)", "done(first)", "exit(first, >3)"]
    early, *others = (bsub("-w", condition, "true") for condition in conditions)
    assert (first.state, first.suspended_by, early.state) == ("held", "user", "held")
    site.client.resume(first)
    assert site.client.wait(early).state == "succeeded"
    site.out("server", "restart")
    assert {site.client.job(job).state for job in others} == {"held"}
    site.write("go")
    assert [site.client.wait(job).state for job in others] == ["succeeded", "succeeded", "stopped", "stopped"]
    with pytest.raises(Refused, match="no job named"):
        bsub("-w", "done(nobody)", "true")


def test_a_job_waits_for_its_start_time_until_that_is_lifted(site, bsub):
    job = bsub("-b", time.strftime("%H:%M", time.localtime(time.time() + 7200)), "true")
    assert (job.state, job.reason.code) == ("held", "start_time")
    assert 7000 < site.client.why(job).starts_in_s <= 7200
    site.client.bmod(job, ["-bn"])
    assert site.client.wait(job).state == "succeeded"


def test_a_waiting_job_is_changed_for_good_and_checked_like_a_new_one(site, bsub):
    job, other = bsub("-H", "-J", "old[1-2]", "echo $LSB_QUEUE $LSB_DJOB_NUMPROC >>seen"), bsub("-H", "true")
    for words, message in (
        (["-q", "short", "-W", "2:00"], "over the 1h"),
        (["-n", "99"], "node"),
        (["-J", "x[1-3]"], "which elements"),
    ):
        with pytest.raises(Refused, match=message):
            site.client.bmod(job, words)
    site.client.bmod(other, ["-w", f"done({job.id})"])
    with pytest.raises(Refused, match="wait for itself"):
        site.client.bmod(job, ["-w", f"ended({other.id})"])
    site.client.bmod(job, ["-q", "short", "-n", "2"])
    site.out("server", "restart")
    site.client.resume(job)
    assert (site.client.wait(job).queue, site.lines("seen")) == ("short", ["short 2"] * 2)


def test_a_running_job_takes_a_new_time_limit_and_signals_but_no_new_size(site, bsub):
    script = "trap 'echo got >>signals' USR1; echo >ready; while :; do sleep 0.05; done"
    job = site.submit(script, "--time", "6s")
    site.lines("ready")
    site.client.bmod(job, ["-W", "5"])
    with pytest.raises(Refused, match="has started"):
        site.client.bmod(job, ["-n", "2"])
    site.client.wait(site.submit("sleep 600", "--time", "6s"))
    site.client.signal(job, "sigusr1")
    assert (site.lines("signals"), site.client.job(job).state) == (["got"], "running")


def test_a_node_short_of_disk_suspends_its_jobs_and_lets_them_go_on(make_site, tmp_path):
    site = make_site()
    job = site.reaches(site.submit("sleep 600", "--gpus", "4"), "running")
    free = shutil.disk_usage("/dev/shm").free >> 20
    limits = f"thresholds: {{disk: /dev/shm, disk_free: {free - 24}Mi, resume_disk_free: {free - 16}Mi, every: 1s}}"
    (site.home / "corral.yaml").write_text(CLUSTER.replace("{name: a,", f"{{name: a, {limits},"))
    site.out("server", "restart")
    with open(os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR), "wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, 40 * 2**20)
        suspended = site.reaches(job, "suspended")
        assert (suspended.suspended_by, "its disk is short" in suspended.reason.message) == ("system", True)
        assert [node.state for node in site.client.nodes()] == ["overloaded", "ready"]
        assert re.search(r"(?s) SSUSP .*its disk is short.* closed_Busy ", Lsf(site).out("bjobs -s; bhosts -w"))
        assert site.client.wait(site.submit("true")).hosts == {"b": 1}
        site.out("server", "restart")
        assert site.client.resume(job).state == "suspended"
    history = site.reaches(job, "running").history
    assert [(one.state, one.note) for one in history][2:] == [("suspended", "system"), ("running", "")]
    until(lambda: site.client.nodes()[0].state == "ready")
