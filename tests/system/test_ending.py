"""Stopping, suspending and time limits, on real process trees."""

import os
import signal

import psutil
import pytest

from tests.harness import alive, gate, until

# A child, a daemon in a session of its own with no environment, and one that ignores SIGTERM.
TREE = """
sh -c 'echo $$ >> pids; exec sleep 600' &
(env -i setsid sh -c 'echo $$ >> pids; exec sleep 600' >/dev/null 2>&1 &)
(setsid sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 600' &)
echo $$ >> pids
"""


def test_stop_ends_the_whole_tree_with_its_daemons(site):
    job = site.submit(TREE + "sleep 600")
    pids = site.lines("pids", 4)
    site.out("stop", job)
    assert site.run("wait", job).returncode == 143
    assert site.json("show", job)["state"] == "stopped"
    assert not any(map(alive, pids))


def test_stopping_several_jobs_starts_none_of_them(site):
    file = site.write("job.yaml", "gpus: 4\nreplicas: 2\nrun: echo $CORRAL_JOB_ID >> ran; sleep 600")
    jobs = site.out("submit", *[file] * 12).split()
    site.lines("ran", 2)
    site.out("stop", *jobs)
    site.run("wait", *jobs)
    assert set(site.lines("ran")) == {jobs[0]}


def test_what_a_finished_command_leaves_behind_is_ended(site):
    job = site.submit(TREE + gate("go"))
    pids = site.lines("pids", 4)
    site.write("go")
    site.out("wait", job)
    assert not any(map(alive, pids))


def test_a_tree_that_keeps_forking_is_ended(site):
    site.write("again", 'trap "" TERM; echo $$ >> pids; sleep 0.01; setsid sh again & sleep 0.05')
    job = site.submit("sh again; sleep 600")
    site.lines("pids", 5)
    site.out("stop", job)
    site.run("wait", job)
    assert not any(map(alive, site.lines("pids")))


def test_a_job_that_heeds_the_warning_does_not_wait_out_the_grace(make_site):
    site = make_site("stop_grace: 1d")
    job = site.submit("sleep 600 & echo up > up; wait")
    site.lines("up")
    site.out("stop", job)
    assert site.run("wait", job, "--timeout", "60").returncode == 143


@pytest.mark.parametrize(("on_warning", "code"), [("echo saved; exit 0", 143), ("echo saved", 137)])
def test_a_time_limit_warns_and_then_kills(site, on_warning, code):
    script = f"trap '{on_warning}' TERM; while :; do sleep 0.05; done"
    done = site.run("run", "--time", "1s", "--", "sh", "-c", script)
    assert (done.returncode, done.stdout) == (code, "saved\n")
    job = site.json("ls")[-1]
    assert (job["state"], job["diagnosis"]["code"]) == ("failed", "time_limit")


def test_a_suspended_job_is_frozen_and_keeps_its_gpus(site):
    job = site.submit(TREE + "sleep 600", "--gpus", "4")
    processes = [psutil.Process(int(pid)) for pid in site.lines("pids", 4)]
    site.out("suspend", job)
    until(lambda: all(process.status() == psutil.STATUS_STOPPED for process in processes))
    assert (site.json("show", job)["state"], site.json("node")[0]["free_gpus"]) == ("suspended", 0)
    site.out("resume", job)
    until(lambda: all(process.status() != psutil.STATUS_STOPPED for process in processes))
    site.out("suspend", job)
    site.out("stop", job)
    assert site.run("wait", job).returncode == 143
    assert "already ended" in site.refused("resume", job)


def test_time_spent_suspended_does_not_count(site):
    job = site.client.submit(["sh", "-c", gate("go")], time="3s", folder=site.folder)
    site.client.suspend(job)
    site.run("run", "--time", "4s", "--", "sleep", "600")  # a clock that outlasts the first job's limit
    site.write("go")
    site.client.resume(job)
    assert site.client.wait(job, 60).state == "succeeded"


def test_a_waiting_job_can_be_held_released_and_stopped(site):
    site.submit(gate("go"), "--gpus", "4", "--replicas", "2")
    held, stopped, behind = (site.submit("true", "--gpus", "1") for _ in range(3))
    site.out("suspend", held)
    assert "There is no job 999999." in site.refused("stop", "999999", stopped)
    site.write("go")
    site.out("wait", behind)
    assert (site.json("show", held)["state"], site.run("wait", stopped).returncode) == ("held", 1)
    site.out("resume", held)
    site.out("wait", held)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_task_whose_supervisor_is_killed_is_lost_and_leaves_no_process(site, number):
    job = site.submit(
        "echo $PPID > supervisor; (env -i sleep 600 & echo $! >> pids); setsid sleep 600 & echo $! >> pids; wait",
        "--platform-retries=0",
    )
    pids = site.lines("pids", 2)
    os.kill(int(site.lines("supervisor")[0]), number)
    assert site.run("wait", job).returncode != 0
    assert site.json("show", job)["diagnosis"]["code"] == "lost"
    assert not any(map(alive, pids))


def test_a_command_that_leaves_politely_at_a_shutdown_is_lost_and_has_not_succeeded(site):
    job = site.submit(f"trap 'exit 0' TERM; echo $$ $PPID >pids; {gate('never')}", "--platform-retries=0")
    command, supervisor = map(int, site.lines("pids")[0].split())
    os.kill(supervisor, signal.SIGSTOP)  # so that it hears of both at once
    for pid in (command, supervisor):
        os.kill(pid, signal.SIGTERM)
    until(lambda: not alive(command))
    os.kill(supervisor, signal.SIGCONT)
    assert site.client.wait(job).diagnosis.code == "lost"
